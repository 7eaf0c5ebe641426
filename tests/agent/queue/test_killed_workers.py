"""1,000 tasks across three workers that are killed at random end with exactly one result each."""

import random
import threading

import httpx2
import pytest

from tests.agent.model import search_then_answer
from tests.agent.workers import start_worker
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

TASKS, KILLS = 1000, 20


@pytest.fixture
def proxy(tool_server):
    server = tool_server()
    server.hints["search"] = {"readOnlyHint": True}
    with Proxy([{"name": "docs", "url": server.url}]) as started:
        wait_until(lambda: httpx2.post(f"{started.url}/mcp/tools/list").json()["tools"])
        yield started


@pytest.mark.long
@pytest.mark.timeout(600)
def test_no_task_is_lost_or_answered_twice(spawn, model, store, proxy):
    chance = random.Random(0)
    prompts = {store.add(f"task {number}"): f"task {number}" for number in range(TASKS)}

    def start(name):
        return start_worker(
            *(spawn, model, store),
            POD_NAME=name,
            AGENT_MCP_URL=f"{proxy.url}/mcp",
            AGENT_LEASE_SECONDS="2",
            AGENT_MAX_RETRIES=str(KILLS + 10),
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
    for moment in sorted(chance.sample(range(TASKS - 100), KILLS)):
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
    assert sorted((result["task_id"], result["result"]) for result in store.results()) == sorted(
        (id, f"found {prompt}") for id, prompt in prompts.items()
    )
    assert store.dead() == store.pending() == []
    assert orphans, "no kill interrupted a task"
