"""How soon a Query starts, and whether each of many ends exactly once while executors are killed.

The API server, the controller, two brokers, and three sidecars and agents are local processes.
"""

import contextlib
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.cluster.fleet import control_plane
from benchmarks.cluster.pods import summary
from benchmarks.cluster.query_parts import Endings, Executor, World
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from tests.apiserver.broker.parts import AUTHORITY, Broker
from tests.apiserver.controller import Controller, wait_for_config
from tests.apiserver.queries.parts import Askers, model, resource
from tests.support.kube.control_plane import ControlPlane
from tests.support.kube.helm import RELEASE, SYSTEM
from tests.support.waiting import wait_until

EXECUTORS = 3
# A sixth of the default, so that the run does not end in a long wait for the last lease.
LEASE_SECONDS = 5
# One Query in this many calls a tool that writes.
WRITING = 4


def measure(quick: bool) -> dict[str, Any]:
    count, kills, samples = (60, 2, 5) if quick else (1000, 20, 30)
    with (
        control_plane({"broker": {"enabled": True}}) as plane,
        tempfile.TemporaryDirectory() as folder,
        World() as world,
        running(plane, Path(folder), world) as (team, executors),
    ):
        # Each agent loads the provider's SDK for its first Query.
        for name in [team.ask(input=f"warm {n}") for n in range(EXECUTORS * 5)]:
            team.reaches(name, "done")
        seconds = [start_seconds(team, world, number) for number in range(samples)]
        starts = summary(seconds) | {"most": max(seconds)}
        return {"start_seconds": starts, **under_kills(team, world, executors, count, kills)}


@contextlib.contextmanager
def running(
    plane: ControlPlane, folder: Path, world: World
) -> Iterator[tuple[Askers, list[Executor]]]:
    (ca_file := folder / "ca.crt").write_text(AUTHORITY.certificate)
    accounts = [plane.kubeconfig_for(SYSTEM, f"{RELEASE}-{n}") for n in ("controller", "broker")]
    lease = f"--query-lease-seconds={LEASE_SECONDS}"
    processes = [Broker(accounts[1], folder, lease) for _ in range(2)]
    processes.append(Controller(accounts[0], f"--broker-ca={ca_file}"))
    with contextlib.ExitStack() as stack:
        for each in processes:
            stack.callback(each.stop)
        space = plane.kubectl.new_namespace()
        schema = {"type": "object", "properties": {"entry": {"type": "string"}}}
        http = {"url": f"{world.url}/ledger/{{entry}}", "method": "POST"}
        space.apply(
            model("default", f"{world.url}/v1"),
            resource("Tool", "book", type="http", http=http, inputSchema=schema),
            resource("Agent", "writer", prompt="Answer.", tools=[{"type": "http", "name": "book"}]),
        )
        for each in processes:
            stack.enter_context(each)
        wait_for_config(space, lambda config: config["agents"].get("writer", {}).get("model"))
        team = Askers(space, stack.enter_context(plane.client()), processes[0])
        executors = [
            stack.enter_context(Executor(team, f"executor-{n}", processes[n % 2], folder))
            for n in range(EXECUTORS)
        ]
        for each in executors:
            wait_until(each.is_ready, "an executor")
        yield team, executors
        assert not any("internal error" in each.output for each in processes)


def start_seconds(team: Askers, world: World, number: int) -> float:
    """From just before the Query is sent to the API server until the model is asked."""
    text, sent = f"start {number}", time.monotonic()
    name = team.ask(input=text)
    wait_until(lambda: text in world.asked_at, "the model to be asked")
    team.reaches(name, "done")
    return world.asked_at[text] - sent


def under_kills(
    team: Askers, world: World, executors: list[Executor], count: int, kills: int
) -> dict[str, Any]:
    texts = [f"{'read' if number % WRITING else 'write'} {number}" for number in range(count)]
    chance, began = random.Random(1), time.monotonic()
    with Endings(team) as endings, ThreadPoolExecutor(2) as pool:
        asked = {text: pool.submit(team.ask, input=text) for text in texts}
        for number in range(kills):
            goal = count * (number + 1) // (kills + 2)
            victims = wait_until(
                lambda goal=goal: (
                    len(endings.of) >= goal
                    and [each for each in executors if each.name in endings.busy(each.started_at)]
                ),
                "a busy executor",
                interval=0.02,
            )
            chance.choice(victims).kill(with_sidecar=number % 2 == 1)
        wait_until(lambda: len(endings.of) == count, "every Query to end", 300)
        seconds = time.monotonic() - began
        # An executor that ended a Query a second time would do so within a lease.
        time.sleep(LEASE_SECONDS)
    outcomes = Counter(
        verdict(text, endings.of[name.result()], world.ledger[text]) for text, name in asked.items()
    )
    return {"queries": count, "kills": kills, "seconds": seconds, "outcomes": dict(outcomes)}


def verdict(text: str, endings: list[dict[str, Any]], writes: int) -> str:
    """`endings` has each status that the API server stored from the first final one on."""
    if len(endings) > 1 or writes > 1:
        return "twice"
    status = endings[0]
    if status["phase"] == "error" and status["pillion"].get("writes"):
        return "stopped"
    is_right = status["response"]["content"] == f"answer to {text}"
    if not is_right or writes != text.startswith("write"):
        return "wrong"
    return "again" if status["pillion"]["attempts"] > 1 else "first"


def targets(result: dict[str, Any]) -> list[Target]:
    outcomes = Counter(result["outcomes"])
    return [
        Target("Seconds until the slowest Query starts", result["start_seconds"]["most"], 1),
        Target("Queries that ended twice, or wrote twice", outcomes["twice"], 0),
        Target("Queries with a wrong answer, or another error", outcomes["wrong"], 0),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    starts, outcomes = result["start_seconds"], Counter(result["outcomes"])
    rows = [
        (f"Median seconds until a Query starts, of {starts['count']}", starts["median"]),
        (
            f"Seconds for {result['queries']:,} Queries with {result['kills']} kills",
            result["seconds"],
        ),
        ("Answered in the first run", outcomes["first"]),
        ("Answered after starting over", outcomes["again"]),
        ("Failed, because the executor died after it began a write", outcomes["stopped"]),
    ]
    tables = [table(("Figure", "Measured"), rows), target_table(targets(result))]
    return {"cluster-queries": "\n\n".join(tables)}
