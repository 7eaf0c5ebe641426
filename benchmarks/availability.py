"""How many calls succeed, beside FastMCP, while servers fail, stall, cut and restart."""

import asyncio
import contextlib
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
from msgspec.structs import replace

from benchmarks.client import CallFailed, Client, WrongReply, connect, drive
from benchmarks.faults import GENERATION_HEADER, read_ledger
from benchmarks.programs import FastMCP, Pillion, Program, Upstream
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from pillion_core.config import ServerConfig
from tests.support.processes import is_listening

SEED = "1"
CONNECTIONS = 32
# Name, era and kind of reply.
SERVERS = (
    ("a", "modern", "json"),
    ("b", "modern", "stream"),
    ("c", "legacy", "stream"),
    ("d", "legacy", "sse"),
)


@dataclass(frozen=True)
class Plan:
    calls: int
    restart_every: int = 2500
    reload_every: int = 2000
    call_timeout: float = 5


class Fleet(contextlib.AbstractContextManager["Fleet"]):
    """One process for each server, which can be killed and started again."""

    def __init__(self, plan: Plan, ledger: Path) -> None:
        ledger.touch()
        self.options = "--faults", SEED, ledger
        self.processes = [Upstream(*self.options) for _ in SERVERS]
        self.servers = [
            process.server(*server, tool_call_timeout=plan.call_timeout)
            for process, server in zip(self.processes, SERVERS, strict=True)
        ]
        self.restarts = 0

    def restart_next(self) -> None:
        index = self.restarts % len(SERVERS)
        self.processes[index].stop()
        self.processes[index] = Upstream(*self.options, port=self.processes[index].port)
        self.restarts += 1

    async def until_up(self) -> None:
        async with asyncio.timeout(60):
            while not all(is_listening(process.port) for process in self.processes):
                await asyncio.sleep(0.05)

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.stop()


class Run:
    def __init__(self, plan: Plan, fleet: Fleet, proxy: Program, clients: list[Client]) -> None:
        self.plan, self.fleet, self.proxy, self.clients = plan, fleet, proxy, clients
        self.outcomes = Counter[str]()
        self.complaints: list[str] = []
        self.confirmed_writes: set[int] = set()

    async def call(self, n: int) -> None:
        self.disturb(n)
        chance = random.Random(f"{SEED}/{n}")
        server, client = chance.choice(SERVERS)[0], chance.choice(self.clients)
        tool = "write" if chance.random() < 0.3 else "read"
        try:
            await client.call(f"{server}__{tool}", n, size=chance.choice((100, 2000, 20_000)))
        except CallFailed:
            self.outcomes["failed"] += 1
        except (WrongReply, aiohttp.ClientError) as error:
            self.outcomes["misanswered"] += 1
            self.complaints.append(f"call {n} to {server}: {error!r}")
        else:
            self.outcomes["succeeded"] += 1
            if tool == "write":
                self.confirmed_writes.add(n)

    def disturb(self, n: int) -> None:
        if n % self.plan.restart_every == self.plan.restart_every // 2:
            self.fleet.restart_next()
        if n % self.plan.reload_every == 0 and isinstance(self.proxy, Pillion):
            headers = {GENERATION_HEADER: str(n // self.plan.reload_every + 1)}
            self.proxy.configure([replace(s, headers=headers) for s in self.fleet.servers])


async def through(
    launch: Callable[[Sequence[ServerConfig]], Program], plan: Plan
) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        ledger = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger")
        fleet = stack.enter_context(Fleet(plan, ledger))
        await fleet.until_up()
        proxy = stack.enter_context(launch(fleet.servers))
        clients = [
            await stack.enter_async_context(connect(proxy.url, era, plan.call_timeout + 25))
            for era in ("modern", "legacy")
        ]
        await clients[0].tool_names()
        run = Run(plan, fleet, proxy, clients)
        await drive(run.call, range(plan.calls), CONNECTIONS)
        writes = read_ledger(ledger)
    counts = Counter(n for n, _ in writes)
    return {
        "calls": plan.calls,
        **{outcome: run.outcomes[outcome] for outcome in ("succeeded", "failed", "misanswered")},
        "complaints": run.complaints[:5],
        "writes": len(writes),
        "repeated_writes": len(writes) - len(counts),
        "phantom_writes": len(run.confirmed_writes - set(counts)),
        "restarts": fleet.restarts,
    }


async def measure(quick: bool) -> dict[str, Any]:
    whole, shared, per_call = map(Plan, (5000, 1500, 500) if quick else (100_000, 10_000, 2500))
    return {
        "Pillion": await through(Pillion, whole),
        "FastMCP, one client per server": await through(FastMCP, shared),
        "FastMCP, one client per call": await through(lambda s: FastMCP(s, shared=False), per_call),
    }


def targets(result: dict[str, Any]) -> list[Target]:
    ours = result["Pillion"]
    return [
        Target("Calls without exactly one answer, their own", ours["misanswered"], 0),
        Target("Unsafe writes repeated", ours["repeated_writes"], 0),
        Target("Writes confirmed but never made", ours["phantom_writes"], 0),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    head = ("Proxy", "Calls", "Restarts", "Succeeded", "Wrong or no answer", "Writes repeated")
    rows = [
        (
            *(name, run["calls"], run["restarts"], f"{run['succeeded'] / run['calls']:.2%}"),
            *(run["misanswered"], run["repeated_writes"]),
        )
        for name, run in result.items()
    ]
    ours = result["Pillion"]
    parts = [table(head, rows), target_table(targets(result)), *ours["complaints"]]
    return {"availability": "\n\n".join(parts)}
