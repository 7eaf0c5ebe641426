"""The agent behind the real proxy."""

import asyncio

import pytest

from pillion_runtime.agent.errors import PermanentError, ToolsUnavailableError
from tests.agent.model import call, steps
from tests.agent.tool_server import ToolServer
from tests.agent.workers import start_worker
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, wait_until

LONG_NAME = "long_" * 20


def whoami(_, headers):
    return headers["authorization"].removeprefix("Bearer token-of-")


@pytest.fixture(scope="module")
def docs():
    server = ToolServer(search=whoami, private=whoami, **{LONG_NAME: lambda *_: "long"})
    server.visible = lambda name, headers: name != "private" or whoami(None, headers) != "team"
    yield server.start()
    server.stop(wait=False)


def entry(server):
    return {"name": "docs", "url": server.url, "headers": {"Authorization": "Bearer token-of-team"}}


def as_user(name, server="docs", header="Authorization"):
    return {server: {header: f"Bearer token-of-{name}"}}


@pytest.fixture(scope="module")
def proxy(docs):
    servers = [entry(docs), {"name": "down", "url": ToolServer().url}]
    with Proxy(servers, "--max-name-length=128", "--wait-for=docs") as started:
        yield started


@pytest.fixture
async def agent(new_agent, proxy):
    injected = f'[{{"name": "mcp", "url": "{proxy.url}/sse"}}]'
    return new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_MCP_SERVERS=injected)


async def test_names_are_prefixed_once_and_fit_the_provider(agent, model):
    model.script = lambda request: steps(call(*[(name, {}) for name in request.tools]))(request)
    assert await agent.ask() == "long | team"
    long, search = model.requests[0].tools
    assert (long[:10], len(long), search) == ("docs__long", 64, "docs__search")
    assert any("without the tools of down" in warning for warning in agent.warnings)


async def test_overrides_decide_the_tools_and_the_credential_of_their_task_alone(
    agent, model, docs
):
    answers = await asyncio.gather(
        agent.ask("a", as_user("one")), agent.ask("b", as_user("two")), agent.ask("c")
    )
    assert answers == ["one", "two", "team"]
    assert {(r.prompt, "docs__private" in r.tools) for r in model.requests} == {
        ("a", True),
        ("b", True),
        ("c", False),
    }
    assert "token-of" not in str([request.body for request in model.requests] + docs.calls)


@pytest.mark.parametrize(
    ("overrides", "named"),
    [(as_user("one", server="typo"), "typo"), (as_user("one", header="X-Other"), "x-other")],
)
async def test_an_override_that_the_sidecar_refuses_fails_the_task(agent, model, overrides, named):
    with pytest.raises(PermanentError, match=named) as caught:
        await agent.ask(overrides=overrides)
    assert "token-of" not in str(caught.value)
    assert model.requests == []


async def test_overrides_go_to_no_other_kind_of_endpoint(new_agent, tool_server):
    agent = new_agent(AGENT_MCP_URL=tool_server().url)
    with pytest.raises(PermanentError, match="not a Pillion sidecar"):
        await agent.ask(overrides=as_user("one"))


async def test_with_no_agent_bound_the_prompt_must_be_given(new_agent, proxy):
    agent = new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_SYSTEM_PROMPT="")
    with pytest.raises(PermanentError, match="AGENT_SYSTEM_PROMPT is not set"):
        await agent.ask()


async def test_a_worker_waits_for_its_agent_and_follows_its_prompt(spawn, model, store, docs):
    bound = {"name": "a", "prompt": "First.", "tools": [{"server": "docs", "tool": "search"}]}
    store.add("x")
    with Proxy([], "--agent=a") as proxy:
        variables = {"AGENT_MCP_URL": f"{proxy.url}/mcp", "AGENT_SYSTEM_PROMPT": ""}
        worker = start_worker(spawn, model, store, **variables)
        wait_until(lambda: "does not have the pod's Agent yet" in worker.output)
        assert worker.get("/readyz") == (503, "waiting for the tools")
        assert store.client.xinfo_groups("agent-tasks") == []

        await proxy.reconfigure([entry(docs)], [bound])
        await eventually(store.results)
        await proxy.reconfigure([entry(docs)], [bound | {"prompt": "Second."}])
        header = '{"name": "Authorization", "value": {"value": "Bearer token-of-one"}}'
        store.add("y", overrides=f'[{{"server": "docs", "headers": [{header}]}}]')
        await eventually(lambda: len(store.results()) == 2)

        assert [result["result"] for result in store.results()] == ["team", "one"]
        assert [request.system for request in model.requests] == ["First."] * 2 + ["Second."] * 2
        assert "token-of" not in worker.output + proxy.output


async def test_a_task_outlasts_a_restart_of_the_sidecar(spawn, new_agent, model, docs):
    with Proxy([entry(docs)]) as proxy:

        def script(request):
            if request.turn == 0:
                proxy.stop()
                spawn(*proxy.popen.args)
            return steps(call(("docs__search", {})))(request)

        model.script = script
        assert await new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp").ask() == "team"


async def test_a_fault_that_any_task_would_meet_is_not_held_against_one(new_agent, model):
    with Proxy([], "--agent=a") as proxy:
        await proxy.reconfigure([], [{"name": "a", "prompt": "First."}])
        bound = new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_SYSTEM_PROMPT="")
        plain = new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp")
        await asyncio.gather(bound.solver.connect(), plain.solver.connect())

        await proxy.reconfigure([], [{"name": "a", "prompt": ""}])
        with pytest.raises(ToolsUnavailableError, match="Agent has no prompt"):
            await bound.ask()
    with pytest.raises(ToolsUnavailableError, match="no answer from /agent"):
        await plain.ask()
    assert not (bound.solver.connected or plain.solver.connected or model.requests)
