"""1,000 tasks across three workers that are killed at random end with exactly one result each."""

import json
import random
import threading

import pytest

from tests.agent.model import search_then_answer
from tests.agent.workers import start_worker
from tests.support.waiting import wait_until

TASKS = 1000


@pytest.mark.parametrize(
    ("kills", "with_tools"),
    [(3, False), pytest.param(20, True, marks=[pytest.mark.long, pytest.mark.timeout(600)])],
)
def test_no_task_is_lost_or_answered_twice(kills, with_tools, spawn, model, store, tool_server):
    chance = random.Random(kills)
    servers = [{"name": "docs", "url": tool_server().url}] if with_tools else []
    prompts = {store.add(f"task {number}"): f"task {number}" for number in range(TASKS)}

    def start(name):
        return start_worker(
            *(spawn, model, store),
            POD_NAME=name,
            AGENT_MCP_SERVERS=json.dumps(servers),
            AGENT_LEASE_SECONDS="2",
            AGENT_MAX_RETRIES=str(kills + 10),
        )

    # The queue must not run dry before the last kill, however slow this machine is to deal it.
    last_kill = threading.Event()

    def script(request):
        if int(request.prompt.split()[1]) >= TASKS - 50:
            last_kill.wait()
        return search_then_answer(request)

    model.script = script
    workers = {name: start(name) for name in ("a", "b", "c")}
    orphans = set()
    for moment in sorted(chance.sample(range(TASKS - 100), kills)):
        wait_until(lambda n=moment: store.client.xlen("agent-tasks-results") > n, timeout=120)
        busy = wait_until(lambda: sorted({e["consumer"] for e in store.pending()} & {*workers}))
        victim = chance.choice(busy)
        workers.pop(victim).stop()
        orphans |= {e["message_id"] for e in store.pending() if e["consumer"] == victim}
        # A restarted container keeps its pod's name, and a replaced pod does not.
        successor = chance.choice([victim, f"{victim}+"])
        workers[successor] = start(successor)
    last_kill.set()

    wait_until(lambda: store.client.xlen("agent-tasks") == 0, "an empty queue", timeout=120)
    word = "found" if with_tools else "echo"
    assert sorted((result["task_id"], result["result"]) for result in store.results()) == sorted(
        (id, f"{word} {prompt}") for id, prompt in prompts.items()
    )
    assert store.dead() == store.pending() == []
    assert orphans, "no kill interrupted a task"
