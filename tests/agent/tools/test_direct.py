"""With no sidecar, the agent talks to the servers of AGENT_MCP_SERVERS itself."""

import asyncio

import mcp_types as types
import pytest
from mcp.shared.exceptions import MCPError

from pillion_core.mcp import wire
from pillion_runtime.agent.errors import PermanentError, TaskError
from pillion_runtime.agent.tools import session
from tests.agent.model import Say, call, search_then_answer, steps
from tests.agent.tool_server import ToolServer
from tests.support.waiting import eventually

# The SDK's server leaves this behind when it is stopped with a stream open.
pytestmark = pytest.mark.filterwarnings("ignore:coroutine 'EventSourceResponse")
every_era = pytest.mark.parametrize("era", ["modern", "legacy", "sse"])


def before_the_call(action):
    """A script that searches, and does `action` between the listing and the call."""

    def script(request):
        if request.turn == 0:
            action()
        return search_then_answer(request)

    return script


async def test_every_transport_is_found_whatever_its_path(model, new_agent, tool_server):
    servers = {
        "a": tool_server("modern"),
        "b": tool_server("legacy"),
        "c": tool_server("sse"),
        "d": tool_server("sse", "/events"),
        "e": tool_server("legacy", "/sse"),
    }
    assert await new_agent(servers).ask("x") == " | ".join(["found x"] * 5)
    assert list(model.requests[0].tools) == [f"{name}__search" for name in servers]


async def test_odd_names_on_several_pages_reach_their_tools(model, new_agent, tool_server):
    names = ["files.read", "files_read", "a__b", "x" * 100]
    server = tool_server(**{name: lambda *_, name=name: name for name in names})
    server.page_size = 1
    model.script = lambda request: steps(call(*[(name, {}) for name in request.tools]))(request)
    assert await new_agent({"my.server": server}).ask() == " | ".join(names)


async def test_each_model_call_gets_the_current_tools(model, new_agent, tool_server):
    server = tool_server()
    model.script = before_the_call(lambda: server.tools.update(added=None))
    await new_agent({"s": server}).ask()
    assert [list(r.tools) for r in model.requests] == [["s__search"], ["s__search", "s__added"]]


async def test_an_unreachable_server_is_logged_and_joins_later(new_agent, tool_server):
    late = ToolServer()
    late.url += "?key=url-secret"
    agent = new_agent({"up": tool_server(), "late": late})

    assert await agent.ask("x") == "found x"
    (warning,) = agent.warnings
    assert warning.startswith("going on without the tools of late: cannot connect to")
    assert "url-secret" not in warning

    late.start()
    try:
        await eventually(lambda: "the tools of late are back" in agent.warnings)
        assert await agent.ask("x") == "found x | found x"
    finally:
        late.stop(wait=False)


async def test_a_silent_server_is_given_up(new_agent, tool_server, monkeypatch):
    monkeypatch.setattr(session, "CONNECT_SECONDS", 2)
    silent, held = ToolServer(), []
    listener = await asyncio.start_server(lambda *s: held.append(s), "127.0.0.1", silent.port)
    agent = new_agent({"silent": silent, "up": tool_server()})
    assert await agent.ask("x") == "found x"
    assert agent.warnings[0].endswith("silent: it did not finish connecting within 2 s")
    listener.close()


@every_era
async def test_a_refused_call_goes_to_the_model(era, model, new_agent, tool_server):
    server = tool_server(era)
    agent = new_agent({"s": server, "other": tool_server()})
    model.script = before_the_call(lambda: setattr(server, "refuse", 503))
    answer = await agent.ask()
    assert answer.startswith("Error: The call failed") and "HTTP 503" in answer


@every_era
async def test_a_server_that_dies_in_a_call_fails_only_that_call(era, new_agent, tool_server):
    async def die(*_):
        server.stop(wait=False)
        await asyncio.Event().wait()

    server = tool_server(era, search=die)
    answer = await new_agent({"dying": server, "other": tool_server()}).ask("x")
    assert answer.startswith("Error: The call failed") and answer.endswith(" | found x")
    assert len(server.calls) == 1


@every_era
async def test_a_restart_before_a_listing_or_a_call_goes_unnoticed(
    era, model, new_agent, tool_server
):
    def restart():
        server.stop()
        server.start()

    server = tool_server(era)
    agent = new_agent({"s": server})
    await agent.solver.connect()
    await asyncio.to_thread(restart)
    model.script = before_the_call(restart)
    assert await agent.ask("x") == "found x"
    assert agent.warnings == []


async def test_an_oversized_reply_fails_that_call(new_agent, tool_server, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 1 << 20)
    agent = new_agent({"s": tool_server(search=lambda arguments, _: "x" * int(arguments["query"]))})
    assert "larger than the limit" in await agent.ask(str(2 << 20))
    assert await agent.ask("2") == "xx"


async def test_overrides_reach_one_server_for_one_task(new_agent, tool_server):
    def whoami(_, headers):
        return f"{headers.get('x-tenant')} {headers.get('authorization')}"

    agent = new_agent({"a": tool_server("legacy", search=whoami), "b": tool_server(search=whoami)})
    mine = {"a": {"X-Tenant": "tenant-one", "Authorization": "Bearer task-secret"}}

    answers = await asyncio.gather(agent.ask(overrides=mine), agent.ask())

    assert answers == ["tenant-one [redacted] | None None", "None None | None None"]
    assert "task-secret" not in str(agent.steps)
    with pytest.raises(PermanentError, match='no server "typo"'):
        await agent.ask(overrides={"typo": mine["a"]})


@every_era
async def test_a_server_that_quotes_an_override_gets_it_into_no_log(era, new_agent, tool_server):
    def refuse(name, headers):
        if token := headers.get("authorization"):
            raise MCPError(-32001, f"{token} has expired")

    server = tool_server(era)
    server.visible = refuse
    agent = new_agent({"s": server})
    with pytest.raises(TaskError, match="no server gives any tools") as caught:
        await agent.ask(overrides={"s": {"Authorization": "Bearer task-secret"}})
    assert agent.warnings[0].startswith("going on without the tools of s")
    assert "task-secret" not in f"{agent.warnings} {caught.value}"


async def test_an_override_that_reaches_the_model_stays_out_of_steps_and_answer(
    new_agent, model, tool_server
):
    server = tool_server()
    model.script = lambda request: (
        Say("it is task-secret") if request.turn else call(("s__search", {"query": "task-secret"}))
    )
    agent = new_agent({"s": server})
    answer = await agent.ask(overrides={"s": {"Authorization": "Bearer task-secret"}})
    assert answer == "it is [redacted]" and "task-secret" not in str(agent.steps)


async def test_a_modern_server_gets_the_arguments_that_it_wants_in_headers(new_agent, tool_server):
    server = tool_server(search=lambda _, headers: headers["mcp-param-query"])
    query = {"type": "string", "x-mcp-header": "Query"}
    server.schemas["search"] = {"type": "object", "properties": {"query": query}}
    assert await new_agent({"s": server}).ask("x") == "x"


async def test_a_modern_server_may_ask_for_another_round_but_not_for_input(new_agent, tool_server):
    def search(arguments, _):
        if arguments["query"] == "ask":
            return types.InputRequiredResult(input_requests={"a": types.ListRootsRequest()})
        return server.calls[-1].request_state or types.InputRequiredResult(request_state="later")

    server = tool_server(search=search)
    agent = new_agent({"s": server})
    assert await agent.ask("x") == "later"
    assert "this agent has no user" in await agent.ask("ask")
