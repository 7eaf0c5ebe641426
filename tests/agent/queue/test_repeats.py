"""However a task is interrupted, a call that is unsafe to repeat runs once."""

import asyncio
import json
import threading

import pytest

from tests.agent.model import Say, call, fail, steps
from tests.agent.workers import start_worker
from tests.support.waiting import eventually

DROP = call(("s__drop", {"table": "users"}))


@pytest.fixture
def server(tool_server):
    return tool_server("legacy", drop=lambda *_: "dropped")


@pytest.fixture
def gate():
    """Holds a script's reply until it is set, or the test ends."""
    event = threading.Event()
    yield event
    event.set()


async def never(*_):
    await asyncio.Event().wait()


def asked(model, turn):
    return lambda: any(request.turn == turn for request in model.requests)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_a_retry_continues_from_the_failed_model_call(
    provider, model, store, server, new_worker
):
    failures = [fail(404), Say("")]
    model.script = lambda r: failures.pop() if r.turn and failures else steps(DROP)(r)
    store.add("x")
    new_worker({"s": server}, provider)

    (result,) = await eventually(store.results)
    assert (result["result"], result["input_tokens"], len(server.calls)) == ("dropped", "30", 1)
    assert [request.turn for request in model.requests] == [0, 1, 1, 1]
    assert not store.client.exists("agent-tasks-writes")


async def test_a_task_that_runs_out_of_retries_names_its_calls(model, store, server, new_worker):
    model.script = steps(DROP, fail(404))
    store.add("x")
    new_worker({"s": server}, AGENT_MAX_RETRIES="2")

    (dead,) = await eventually(store.dead)
    assert dead["error"].endswith("the task had called s__drop")
    assert (dead["calls"], dead["attempt"]) == ('s__drop {"table": "users"}', "3")
    assert len(server.calls) == 1


async def test_a_timeout_repeats_a_read_and_tells_the_model_of_a_write(
    model, store, tool_server, new_worker
):
    reads = [lambda: "read", never]
    server = tool_server("legacy", drop=never, read=lambda *_: reads.pop()(), add=lambda *_: "ok")
    server.hints["read"] = {"readOnlyHint": True}
    model.script = steps(call(("s__add", {}), ("s__read", {}), ("s__drop", {})))
    store.add("x")
    new_worker({"s": server}, AGENT_TIMEOUT_SECONDS="2")

    (result,) = await eventually(store.results)
    added, read, dropped = result["result"].split(" | ")
    assert (added, read) == ("ok", "read") and "outcome is unknown" in dropped
    assert sorted(made.name for made in server.calls) == ["add", "drop", "read", "read"]


async def test_a_worker_killed_in_the_middle_of_a_write_leaves_a_dead_task(
    spawn, model, store, tool_server, new_worker
):
    server = tool_server("legacy", drop=never)
    model.script = steps(DROP)
    id = store.add("x")
    servers = json.dumps([{"name": "s", "url": server.url}])
    doomed = start_worker(spawn, model, store, AGENT_MCP_SERVERS=servers)
    await eventually(lambda: server.calls)
    doomed.stop()
    new_worker({"s": server}, AGENT_LEASE_SECONDS="1")

    (dead,) = await eventually(store.dead)
    assert (dead["task_id"], dead["attempt"], len(server.calls)) == (id, "1", 1)
    assert "stopped responding; the task had called s__drop" in dead["error"]
    assert not store.client.exists("agent-tasks-writes")


@pytest.mark.parametrize("way", ["drain", "lost lease"])
@pytest.mark.parametrize(
    ("hints", "allowed", "starts_over"),
    [
        (None, "", False),
        ({"destructiveHint": False}, "", False),
        ({"readOnlyHint": True}, "", True),
        ({"idempotentHint": True}, "", True),
        (None, "True", True),
    ],
)
async def test_a_task_starts_over_only_if_its_calls_may_be_repeated(
    way, hints, allowed, starts_over, model, store, server, gate, new_worker
):
    server.hints["drop"] = hints
    model.script = lambda r: (not r.turn or server.calls[1:] or gate.wait()) and steps(DROP)(r)
    id = store.add("x")
    variables = {"AGENT_REPEAT_WRITES": allowed, "AGENT_DRAIN_SECONDS": "0"}
    first = new_worker({"s": server}, AGENT_MAX_CONCURRENT_TASKS="1", **variables)
    await eventually(asked(model, 1))
    if way == "drain":
        first.stop()
    else:
        store.client.xclaim("agent-tasks", "agent-workers", "gone", 0, [id], 10**6, justid=True)
    new_worker({"s": server}, **variables)

    (ended,) = await eventually(lambda: store.results() + store.dead())
    if starts_over:
        assert (ended["result"], len(server.calls)) == ("dropped", 2)
    else:
        assert "had called s__drop" in ended["error"] and len(server.calls) == 1


async def test_a_worker_that_lost_its_lease_sends_no_write(model, store, server, new_worker):
    def script(request):
        store.client.xclaim("agent-tasks", "agent-workers", "another", 0, [id])
        return DROP

    model.script = script
    id = store.add("x")
    worker = new_worker({"s": server})
    await eventually(asked(model, 0))
    worker.stop()
    await worker.finished
    assert server.calls == store.dead() == []


async def test_a_write_waits_until_redis_can_record_it(model, store, server, gate, new_worker):
    model.script = lambda request: gate.wait() and steps(DROP)(request)
    store.add("x")
    new_worker({"s": server}, AGENT_TIMEOUT_SECONDS="2", AGENT_MAX_RETRIES="100")
    await eventually(asked(model, 0))
    store.client.set("agent-tasks-writes", "not a hash")
    gate.set()
    # The worker tries once a second, so these refusals outlast an attempt.
    await eventually(
        lambda: store.client.info("commandstats").get("cmdstat_hset", {}).get("failed_calls", 0) > 3
    )
    assert server.calls == []

    store.client.delete("agent-tasks-writes")
    (result,) = await eventually(store.results)
    assert (result["result"], len(server.calls)) == ("dropped", 1)


async def test_a_task_outlasts_a_restart_of_redis_after_its_write(
    model, store, server, gate, new_worker
):
    model.script = lambda request: (not request.turn or gate.wait()) and steps(DROP)(request)
    store.add("x")
    worker = new_worker({"s": server})
    await eventually(asked(model, 1))
    store.kill()
    gate.set()
    await eventually(lambda: worker.why_unready() == "waiting for Redis")
    store.start()

    (result,) = await eventually(store.results)
    assert (result["result"], len(server.calls)) == ("dropped", 1)
