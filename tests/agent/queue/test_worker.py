"""Workers in this process, on a real Redis, with a stand-in for the model's part."""

import asyncio
import contextlib
import json

import pytest

from pillion_core.errors import PillionError
from pillion_runtime.agent import settings
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.queue import submission
from pillion_runtime.agent.queue.client import connect
from pillion_runtime.agent.queue.source import Outcome
from pillion_runtime.agent.queue.streams import GROUP, RedisSource
from pillion_runtime.agent.queue.worker import Worker
from pillion_runtime.agent.task import Answer
from tests.support.waiting import eventually

ANSWER = Answer("done", 2, 1)
COMPLETED = Outcome("completed", 1, ANSWER)
OVERRIDES = json.dumps([{"server": "s", "headers": [{"name": "X-Key", "value": "task-secret"}]}])


class Solver:
    """Answers a task once `gate` is open, after raising each of `errors` in turn."""

    connected = True
    has_progress = False

    def __init__(self, *errors, held=False):
        self.errors, self.started, self.running = list(errors), [], 0
        self.gate = asyncio.Event()
        if not held:
            self.gate.set()

    @contextlib.asynccontextmanager
    async def start(self, task, report, announce):
        self.started.append(task)
        yield self

    async def attempt(self):
        self.running += 1
        try:
            await self.gate.wait()
        finally:
            self.running -= 1
        if self.errors:
            raise self.errors.pop(0)
        return ANSWER


def worker_settings(store, name, **variables):
    given = {
        "AGENT_MODEL": "m",
        "AGENT_SYSTEM_PROMPT": "p",
        "ANTHROPIC_API_KEY": "unused",
        "TASK_QUEUE_URL": store.url,
        "POD_NAME": name,
        "AGENT_LEASE_SECONDS": "1",
        "AGENT_RETRY_DELAY_SECONDS": "0",
    }
    return settings.for_worker(given | variables)[1]


@pytest.fixture
async def client(store):
    client = connect(store.url)
    yield client
    await client.aclose()


@pytest.fixture
async def start(store, client):
    workers = []

    def start(solver, **variables):
        own = worker_settings(store, f"worker-{len(workers)}", **variables)
        worker = Worker(RedisSource(client, own), solver, own)
        worker.finished = asyncio.create_task(worker.run())
        workers.append(worker)
        return worker

    yield start
    for worker in workers:
        worker.stop()
        worker.stop()
    await asyncio.gather(*(worker.finished for worker in workers))


async def take_and_die(store, client):
    """A worker that takes the next task, and whose lease has since run out."""
    dead = RedisSource(client, worker_settings(store, "gone"))
    (delivery,) = await dead.take(1)
    store.client.xclaim("agent-tasks", GROUP, "gone", 0, [delivery.id], 10**6, justid=True)
    return dead, delivery


async def test_a_task_from_before_the_first_worker_is_answered_and_removed(store, start):
    id = store.add("early", overrides=OVERRIDES, producer="its own field")
    solver = Solver()
    start(solver)
    assert await eventually(store.results) == [
        {"task_id": id, "result": "done", "input_tokens": "2", "output_tokens": "1"}
    ]
    assert solver.started[0].overrides == {"s": {"X-Key": "task-secret"}}
    assert store.pending() == store.entries("agent-tasks") == []


async def test_replicas_share_their_own_stream_and_take_only_what_they_can_run(store, start):
    for number in range(5):
        store.add(str(number), stream="mine")
    store.add("another agent's")
    solvers = [Solver(held=True), Solver(held=True)]
    for solver in solvers:
        start(solver, TASK_QUEUE_STREAM="mine", AGENT_MAX_CONCURRENT_TASKS="2")

    await eventually(lambda: [solver.running for solver in solvers] == [2, 2])
    assert store.client.xpending("mine", GROUP)["pending"] == 4

    solvers[0].gate.set()
    await eventually(lambda: len(store.entries("mine-results")) == 3)
    assert len(store.entries("agent-tasks")) == 1


async def test_a_result_that_cannot_be_written_is_not_acknowledged(store, start):
    store.client.set("agent-tasks-results", "not a stream")
    id, solver = store.add("x"), Solver()
    start(solver)
    await eventually(lambda: "WRONGTYPE" in str(store.client.info("errorstats")))
    assert [entry["message_id"] for entry in store.pending()] == [id]

    store.client.delete("agent-tasks-results")
    assert len(await eventually(store.results)) == len(solver.started) == 1


async def test_a_dead_workers_task_is_reclaimed_and_its_late_word_is_ignored(store, client, start):
    id, solver = store.add("x"), Solver(held=True)
    zombie, delivery = await take_and_die(store, client)
    start(solver, AGENT_LEASE_SECONDS="5")
    await eventually(lambda: solver.running)

    assert await zombie.renew([delivery]) == [delivery]
    assert not await zombie.record(delivery, ["s__drop {}"])
    assert not await zombie.settle(delivery, Outcome("retried", 1))
    assert not await zombie.settle(delivery, Outcome("dead", 1, error="late"))
    solver.gate.set()
    await eventually(store.results)
    assert not await zombie.settle(delivery, COMPLETED)
    assert [result["task_id"] for result in store.results()] == [id]


async def test_a_slow_worker_keeps_its_task(store, start):
    id, slow, idle = store.add("x"), Solver(held=True), Solver()
    start(slow, AGENT_LEASE_SECONDS="2")
    await eventually(lambda: slow.running)
    start(idle, AGENT_LEASE_SECONDS="2")

    await eventually(lambda: store.client.time()[0] * 1000 > int(id.split("-")[0]) + 2500)
    assert [(e["consumer"], e["times_delivered"]) for e in store.pending()] == [("worker-0", 1)]
    assert idle.started == []


async def test_deleting_a_running_task_stops_it(store, start):
    id, solver = store.add("x"), Solver(held=True)
    start(solver)
    await eventually(lambda: solver.running)
    store.client.xdel("agent-tasks", id)
    await eventually(lambda: not solver.running)
    assert store.results() == store.dead() == []


async def test_a_retry_waits_and_keeps_the_id_and_the_overrides(store, start):
    id, solver = store.add("x", overrides=OVERRIDES), Solver(TaskError("1"), TaskError("2"))
    start(solver, AGENT_RETRY_DELAY_SECONDS="0.3")
    ((written, result),) = await eventually(lambda: store.client.xrange("agent-tasks-results"))
    assert result["task_id"] == id
    assert int(written.split("-")[0]) - int(id.split("-")[0]) >= 300 + 600
    assert [task.overrides["s"] for task in solver.started] == [{"X-Key": "task-secret"}] * 3


async def test_failed_and_malformed_tasks_go_to_the_dead_stream(store, start, capfd):
    solver = Solver(PermanentError("hopeless"), *[TaskError("down")] * 3)
    ids = [
        store.add("once", overrides=OVERRIDES),
        store.client.xadd("agent-tasks", {"text": "no prompt"}),
        store.add("cut", overrides=OVERRIDES[:-1]),
        store.add("thrice", overrides=OVERRIDES),
    ]
    start(solver, AGENT_MAX_RETRIES="2", AGENT_MAX_CONCURRENT_TASKS="1")
    await eventually(lambda: len(store.dead()) == 4)

    assert [(d["task_id"], d["prompt"], d["error"][:9], d["attempt"]) for d in store.dead()] == [
        (ids[0], "once", "hopeless", "1"),
        (ids[1], "", "the promp", "1"),
        (ids[2], "cut", "overrides", "1"),
        (ids[3], "thrice", "down", "3"),
    ]
    assert "task-secret" not in str(store.dead()) + capfd.readouterr().err
    assert store.pending() == store.entries("agent-tasks") == store.results() == []


async def test_a_task_that_kills_its_workers_is_not_run_for_ever(store, client, start):
    store.add("poison")
    await take_and_die(store, client)
    solver = Solver()
    start(solver, AGENT_MAX_RETRIES="0")
    (dead,) = await eventually(store.dead)
    assert "stopped responding" in dead["error"] and dead["attempt"] == "1"
    assert solver.started == []


async def test_what_a_drain_cannot_finish_is_handed_back_at_no_cost(store, start):
    id, stuck = store.add("x"), Solver(held=True)
    variables = {"AGENT_MAX_RETRIES": "0", "AGENT_MAX_CONCURRENT_TASKS": "1"}
    worker = start(stuck, AGENT_DRAIN_SECONDS="0", AGENT_LEASE_SECONDS="3600", **variables)
    await eventually(lambda: stuck.running)
    worker.stop()
    await worker.finished

    successor = start(Solver(), AGENT_LEASE_SECONDS="3600", **variables)
    assert [result["task_id"] for result in await eventually(store.results)] == [id]
    assert successor.why_unready() is None


async def test_workers_and_a_waiting_producer_ride_out_a_restart(store, start):
    solver = Solver(held=True)
    worker = start(solver)
    async with submission.submit(store.url, "agent-tasks", {b"prompt": b"x"}) as (_, answer):
        waiting = asyncio.create_task(answer())
        await eventually(lambda: solver.running)

        store.kill()
        solver.gate.set()
        await eventually(lambda: worker.why_unready() == "waiting for Redis")
        store.start()

        assert await waiting == ANSWER
    store.add("after")
    await eventually(lambda: len(store.results()) == 2)
    assert [task.prompt for task in solver.started] == ["x", "after"]


async def test_a_worker_carries_on_when_redis_loses_its_data(store, start):
    store.add("lost")
    solver = Solver(held=True)
    start(solver, AGENT_MAX_CONCURRENT_TASKS="1")
    await eventually(lambda: solver.running)
    store.client.flushall()
    solver.gate.set()
    id = store.add("after")
    assert [result["task_id"] for result in await eventually(store.results)] == [id]


async def test_a_deleted_task_gets_no_outcome_even_if_it_has_just_ended(store, client):
    id = store.add("x")
    worker, delivery = await take_and_die(store, client)
    store.client.xdel("agent-tasks", id)
    assert not await worker.settle(delivery, COMPLETED)
    assert store.results() == store.pending() == []


async def test_a_task_that_could_not_start_keeps_its_attempts(store, start):
    id, solver = store.add("x"), Solver(ToolsUnavailableError("no sidecar"))
    start(solver, AGENT_MAX_RETRIES="0")
    await eventually(lambda: store.results() or store.dead())
    assert [result["task_id"] for result in store.results()] == [id]


async def test_options_in_the_url_cannot_change_how_replies_are_read(store):
    id = store.add("x")
    client = connect(f"{store.url}?decode_responses=True&protocol=3")
    _, delivery = await take_and_die(store, client)
    await client.aclose()
    assert (delivery.id, delivery.fields) == (id, {b"prompt": b"x"})


@pytest.mark.parametrize(
    "url",
    ["redis://", "redis://:12#34@redis", "redis://me:12/34@redis", "redis://redis/tasks", ":6379"],
)
def test_an_address_that_would_be_misread_is_refused(url):
    with pytest.raises(PillionError, match="TASK_QUEUE_URL must be"):
        connect(url)


async def test_entries_that_were_left_with_no_record_of_calls_are_run(store, start):
    """The states in which the first release's workers leave a task: held, waiting, handed back."""
    store.client.xgroup_create("agent-tasks", "agent-workers", id="0", mkstream=True)
    ids = []
    for consumer, attempts in [("gone", 1), ("(waiting)", 2), ("(waiting)", 0)]:
        ids.append(store.add("x", overrides=OVERRIDES))
        store.client.xreadgroup("agent-workers", "gone", {"agent-tasks": ">"})
        store.client.xclaim(
            *("agent-tasks", "agent-workers", consumer, 0, ids[-1:]),
            idle=10**6,
            retrycount=attempts,
            justid=True,
        )
    solver = Solver()
    start(solver)
    await eventually(lambda: sorted(result["task_id"] for result in store.results()) == sorted(ids))
    assert [task.overrides["s"] for task in solver.started] == [{"X-Key": "task-secret"}] * 3


async def test_a_new_consumer_group_does_not_start_a_task_over_after_a_write(store, client, start):
    store.add("x")
    gone, delivery = await take_and_die(store, client)
    await gone.record(delivery, ["s__drop {}"])
    store.client.xgroup_destroy("agent-tasks", GROUP)
    solver = Solver()
    start(solver)
    (dead,) = await eventually(store.dead)
    assert (dead["calls"], solver.started) == ("s__drop {}", [])


async def test_a_deleted_task_leaves_no_record_of_its_calls(store, client, start):
    id = store.add("x")
    gone, delivery = await take_and_die(store, client)
    await gone.record(delivery, ["s__drop {}"])
    store.client.xdel("agent-tasks", id)
    start(Solver())
    await eventually(lambda: not store.client.exists("agent-tasks-writes"))
