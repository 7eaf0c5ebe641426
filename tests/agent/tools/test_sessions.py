"""Each task has its own sessions, and the model is told when one loses its state."""

import asyncio
import threading

import pytest

from tests.agent.model import call, fail, steps
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:coroutine 'EventSourceResponse")
USE, QUERY, DROP = ("db__use", {"name": "staging"}), ("db__query", {}), ("db__drop", {})


@pytest.fixture
def db(tool_server):
    """A server that remembers a database for each session."""
    chosen, dropped = {}, []

    def use(arguments, headers):
        chosen[headers["mcp-session-id"]] = arguments["name"]
        return "chosen"

    def query(_, headers):
        return chosen.get(headers["mcp-session-id"], "default")

    def drop(_, headers):
        dropped.append(query(None, headers))
        return f"dropped {dropped[-1]}"

    server = tool_server("legacy", use=use, query=query, drop=drop)
    server.hints["query"] = {"readOnlyHint": True}
    server.chosen, server.dropped = chosen, dropped
    return server


@pytest.fixture(params=["direct", "sidecar"])
def route(request, db, spawn):
    """The variables that lead an agent to `db`, and a function that restarts the agent's peer."""

    def restart_server():
        db.stop()
        db.start()

    def restart_sidecar():
        proxy.stop()
        spawn(*proxy.popen.args, port=proxy.port)

    if request.param == "direct":
        yield {"servers": {"db": db}}, restart_server
        return
    with Proxy([{"name": "db", "url": db.url}], "--wait-for=db") as proxy:
        yield {"AGENT_MCP_URL": f"{proxy.url}/mcp"}, restart_sidecar


def restarting(restart, turn, *replies):
    def script(request):
        if request.turn == turn:
            restart()
        return steps(*replies)(request)

    return script


@pytest.mark.parametrize("route", ["direct"], indirect=True)
@pytest.mark.long
async def test_256_tasks_at_once_keep_their_own_state_and_end_their_sessions(
    model, db, route, new_agent
):
    names = [f"db-{number}" for number in range(256)]
    all_have_chosen = threading.Barrier(len(names), timeout=100)

    def script(request):
        if request.turn == 1:
            all_have_chosen.wait()
        return steps(call(("db__use", {"name": request.prompt})), call(QUERY))(request)

    model.script = script
    agent = new_agent(**route[0])
    await agent.solver.connect()
    assert await asyncio.gather(*map(agent.ask, names)) == names
    await eventually(lambda: db.chosen.keys() <= set(db.ended), "every session's end")


async def test_a_retry_keeps_the_session(model, store, db, route, new_worker):
    failures = [fail(404)]
    script = steps(call(USE), call(DROP))
    model.script = lambda r: failures.pop() if r.turn and failures else script(r)
    store.add("x")
    new_worker(**route[0])
    await eventually(store.results)
    assert db.dropped == ["staging"]


async def test_after_a_loss_of_state_writes_fail_once_and_reads_carry_a_note(
    model, db, route, new_agent
):
    replies = call(USE), call(QUERY), call(DROP, DROP), call(USE), call(DROP)
    model.script = restarting(route[1], 1, *replies)
    assert await new_agent(**route[0]).ask() == "dropped staging"

    (read,), refused = model.requests[2].results, model.requests[3].results
    assert read.startswith("default\n") and "session was lost" in read
    assert [text.startswith("Error: This call was not sent") for text in refused] == [True] * 2
    assert db.dropped == ["staging"]


async def test_the_call_that_finds_the_session_lost_is_not_sent(model, db, route, new_agent):
    model.script = restarting(route[1], 1, call(USE), call(DROP))
    assert "session was lost" in await new_agent(**route[0]).ask()
    assert db.dropped == []


async def test_a_loss_after_only_reads_goes_unnoticed(model, route, new_agent):
    model.script = restarting(route[1], 1, call(QUERY), call(DROP))
    assert await new_agent(**route[0]).ask() == "dropped default"


async def test_a_write_is_not_resent_when_the_sidecar_dies_under_it(
    spawn, model, store, tool_server, new_worker
):
    async def drop(*_):
        proxy.stop()
        spawn(*proxy.popen.args)
        await asyncio.Event().wait()

    server = tool_server("legacy", drop=drop)
    model.script = steps(call(DROP))
    with Proxy([{"name": "db", "url": server.url}]) as proxy:
        store.add("x")
        new_worker(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_MAX_RETRIES="0")
        (result,) = await eventually(store.results)
    assert "outcome is unknown" in result["result"] and len(server.calls) == 1
