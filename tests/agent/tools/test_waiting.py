"""With no tools to be had, tasks wait."""

import json

import pytest

from pillion_runtime.agent.errors import TaskError, ToolsUnavailableError
from tests.agent.model import search_then_answer
from tests.agent.tool_server import ToolServer
from tests.support.processes import pillion
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:coroutine 'EventSourceResponse")
MINE = {"s": {"Authorization": "Bearer task-secret"}}


@pytest.fixture
def server(tool_server):
    return tool_server("legacy")


@pytest.fixture(params=["direct", "sidecar"])
def route(request, server):
    """The variables that lead an agent to `server`. It is down at first."""
    server.refuse = 503
    if request.param == "direct":
        yield {"servers": {"s": server}}
        return
    with Proxy([{"name": "s", "url": server.url}]) as proxy:
        yield {"AGENT_MCP_URL": f"{proxy.url}/mcp"}


def waits(worker):
    return [text for text in worker.warnings if text.startswith("waiting: no server gives")]


async def test_a_worker_takes_no_task_while_every_server_is_down(
    model, store, server, route, new_worker
):
    store.add("x")
    worker = new_worker(**route, AGENT_MAX_RETRIES="0")
    await eventually(lambda: waits(worker))
    assert (worker.why_unready(), model.requests) == ("waiting for the tools", [])

    server.refuse = None
    assert [result["result"] for result in await eventually(store.results)] == ["found x"]


async def test_a_task_that_finds_every_server_gone_waits_at_no_cost(
    model, store, server, route, new_worker
):
    def script(request):
        """Searches until a search works."""
        if request.results and request.results[0].startswith("Error"):
            request.turn = 0
        return search_then_answer(request)

    model.script, server.refuse = script, None
    worker = new_worker(**route, AGENT_MAX_RETRIES="0", AGENT_MAX_TURNS="1000")
    await eventually(lambda: worker.why_unready() is None)
    server.stop()
    store.add("x")
    await eventually(lambda: waits(worker))
    assert store.results() == store.dead() == []

    server.start()
    assert [result["result"] for result in await eventually(store.results)] == ["found x"]
    assert all(request.tools for request in model.requests)


async def test_a_running_task_waits_for_its_server_and_goes_on(
    model, store, tool_server, new_worker
):
    def search(*_):
        server.refuse = 503
        return "found"

    server = tool_server("legacy", search=search)
    store.add("x")
    worker = new_worker({"s": server}, AGENT_MAX_RETRIES="0")
    await eventually(lambda: waits(worker))
    server.refuse = None
    assert [result["result"] for result in await eventually(store.results)] == ["found"]
    assert len(server.calls) == 1


async def test_withheld_servers_and_tools_are_waited_for(server, new_agent):
    with Proxy([]) as proxy:
        agent = new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp")
        assert await agent.ask("x") == "echo x"
        for entry, reason in [
            ({"withheld": "its Secret is missing"}, "s: its Secret is missing"),
            ({"url": server.url, "tools": {"pins": {}}}, "s: all of its tools are withheld"),
        ]:
            await proxy.reconfigure([{"name": "s", **entry}])
            agent.solver.connected = True
            with pytest.raises(ToolsUnavailableError, match=reason):
                await agent.ask()


async def test_a_server_that_is_up_and_has_no_tools_holds_nothing_up(server, route, new_agent):
    server.refuse, server.tools = None, {}
    assert await new_agent(**route).ask("x") == "echo x"


async def test_a_server_that_wants_each_tasks_own_credential_holds_nothing_up(server, new_agent):
    server.refuse, server.key = None, MINE["s"]["Authorization"]
    agent = new_agent({"s": server})
    assert await agent.ask("x", MINE) == "found x"
    for overrides in {}, {"s": {"Authorization": "Bearer expired"}}:
        with pytest.raises(TaskError, match="no server gives any tools") as caught:
            await agent.ask("x", overrides)
        assert not isinstance(caught.value, ToolsUnavailableError)


def test_one_task_fails_if_no_server_comes_in_time(model):
    servers = json.dumps([{"name": "s", "url": ToolServer().url}])
    given = {"AGENT_MCP_SERVERS": servers, "AGENT_TIMEOUT_SECONDS": "1"}
    done = pillion("agent", "--prompt", "x", env=model.variables() | given)
    assert (done.returncode, done.stdout, model.requests) == (1, "", [])
    assert "no tools after 1 s" in done.stderr.splitlines()[-1]
    assert "s: cannot connect" in done.stderr.splitlines()[-1]
