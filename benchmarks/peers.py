"""A call's cost with no proxy, and through Pillion and its peers, in one interleaved run."""

import asyncio
import compileall
import contextlib
import itertools
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import aiohttp

from benchmarks.client import WrongReply, connect
from benchmarks.programs import Bare, FastMCP, Nginx, Pillion, Program, Upstream
from benchmarks.protocol import TOOLS
from benchmarks.report import figure, machine, table
from benchmarks.rounds import TURN_SECONDS, Subject, interleave
from benchmarks.targets import Target
from tests.support.processes import ROOT

SMALL, LARGE = 100, 1_000_000
# Result size, connections, rounds and the seconds of a turn. A shared machine's speed drifts
# within a second, so the turns that measure latency are short and many.
LOADS = ((SMALL, 1, 45, 0.1), (SMALL, 32, 9, TURN_SECONDS), (LARGE, 1, 5, TURN_SECONDS))
REPLIES = {"json": "JSON", "stream": "SSE"}
PODS = 5000


async def measure(quick: bool) -> dict[str, Any]:
    # The image holds bytecode, as pip's FastMCP does. A checkout may have none.
    for package in ("cli", "core", "runtime"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with Upstream() as upstream:
        server = upstream.server("tools", "modern", "json")
        launchers: dict[str, Callable[[], Program]] = {
            "Pillion": lambda: Pillion([server]),
            "FastMCP": lambda: FastMCP([server]),
        }
        starts = await cold_starts(launchers, rounds=2 if quick else 7)
        calls = []
        for era, reply in itertools.product(("modern", "legacy"), REPLIES):
            calls += await call_costs(upstream, era, reply, quick)
    return {"starts": starts, "calls": calls}


async def call_costs(upstream: Upstream, era: str, reply: str, quick: bool) -> list[dict[str, Any]]:
    server = upstream.server("tools", era, reply)
    rows = []
    with (
        Nginx(upstream) as nginx,
        Bare(server) as bare,
        Pillion([server]) as pillion,
        FastMCP([server]) as fastmcp,
    ):
        routes = {
            "direct": (None, server.url, "read"),
            "nginx": (nginx, server.url.replace(upstream.origin, nginx.origin), "read"),
            "Bare": (bare, bare.url, "read"),
            "Pillion": (pillion, pillion.url, "tools__read"),
            "FastMCP": (fastmcp, fastmcp.url, "tools__read"),
        }
        async with contextlib.AsyncExitStack() as stack:
            clients = {
                name: await stack.enter_async_context(connect(url, era))
                for name, (_, url, _) in routes.items()
            }
            for client in clients.values():
                await client.tool_names()
            for size, connections, rounds, seconds in LOADS:
                subjects = {
                    name: Subject.calling(program, clients[name], [tool], size)
                    for name, (program, _, tool) in routes.items()
                }
                figures = await interleave(subjects, connections, 1 if quick else rounds, seconds)
                case = {"era": era, "reply": reply, "size": size, "connections": connections}
                rows.append(case | {"figures": figures})
    return rows


async def cold_starts(launchers: dict[str, Callable[[], Program]], rounds: int) -> dict[str, Any]:
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in launchers}
    for _ in range(rounds):
        for name, launch in launchers.items():
            samples[name].append(await cold_start(launch()))
    return {
        name: {"seconds": median(s for s, _ in runs), "idle_mib": median(m for _, m in runs)}
        for name, runs in samples.items()
    }


async def cold_start(program: Program) -> tuple[float, float]:
    """The seconds from a process's start to its first tool list, and its memory after a rest."""
    with contextlib.ExitStack() as stack:
        stack.push(program)
        while True:
            try:
                async with connect(program.url, "modern") as client:
                    names = await client.tool_names()
                break
            except aiohttp.ClientConnectorError:
                if program.popen.poll() is not None or time.perf_counter() > program.started + 60:
                    raise
                await asyncio.sleep(0.002)
        seconds = time.perf_counter() - program.started
        if sorted(names) != sorted(f"tools__{name}" for name in TOOLS):
            raise WrongReply(f"the first list was {names}")
        await asyncio.sleep(0.5)
        return seconds, program.mebibytes()


def cases(result: dict[str, Any], size: int, connections: int) -> list[dict[str, Any]]:
    return [r for r in result["calls"] if (r["size"], r["connections"]) == (size, connections)]


def cpu(case: dict[str, Any], name: str) -> float:
    return float(case["figures"][name]["cpu_us"])


def added_latency(case: dict[str, Any], name: str) -> float:
    return float(case["figures"][name]["median_us"] - case["figures"]["direct"]["median_us"])


def comparisons(result: dict[str, Any]) -> list[tuple[str, str, float, float, float]]:
    """Measure, unit, Pillion's figure, FastMCP's and the target ratio, in Pillion's worst case."""

    def worst(measure: Callable[[Any, str], float], *load: int) -> tuple[float, float]:
        pairs = [(measure(c, "Pillion"), measure(c, "FastMCP")) for c in cases(result, *load)]
        return max(pairs, key=lambda pair: pair[0] / pair[1])

    def at_start(field: str, scale: int = 1) -> tuple[float, float]:
        starts = result["starts"]
        return starts["Pillion"][field] * scale, starts["FastMCP"][field] * scale

    return [
        ("CPU per call, 100-byte result, 32 connections", "µs", *worst(cpu, SMALL, 32), 1 / 10),
        ("Added median latency, one connection", "µs", *worst(added_latency, SMALL, 1), 1 / 5),
        ("CPU per call, 1 MB result", "µs", *worst(cpu, LARGE, 1), 1 / 2),
        ("Idle memory", "MiB", *at_start("idle_mib"), 1 / 2),
        ("Start to first tool list", "ms", *at_start("seconds", 1000), 1 / 3),
    ]


def targets(result: dict[str, Any]) -> list[Target]:
    return [
        Target(f"{what}, as a share of FastMCP's", ours / theirs, bound)
        for what, _, ours, theirs, bound in comparisons(result)
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    headline = [
        (
            *(what, f"{figure(ours)} {unit}", f"{figure(theirs)} {unit}"),
            *(f"1/{theirs / ours:.1f}", f"1/{1 / bound:.0f}"),
            "yes" if ours / theirs <= bound else "**no**",
        )
        for what, unit, ours, theirs, bound in comparisons(result)
    ]

    def by_case(title: str, measure: Callable[[Any, str], float], *load: int) -> str:
        names = ("nginx", "Bare", "Pillion", "FastMCP")
        rows = [
            (f"{case['era']}, {REPLIES[case['reply']]}", *(measure(case, name) for name in names))
            for case in cases(result, *load)
        ]
        return table((title, *names), rows)

    details = [
        by_case("CPU µs per call: 100 bytes, 32 connections", cpu, SMALL, 32),
        by_case("CPU µs per call: 100 bytes, one connection", cpu, SMALL, 1),
        by_case("Added median µs: 100 bytes, one connection", added_latency, SMALL, 1),
        by_case("CPU µs per call: 1 MB, one connection", cpu, LARGE, 1),
    ]
    head = ("Measure", "Pillion", "FastMCP", "Ratio", "Target", "Met")
    return {
        "headline": f"{table(head, headline)}\n\nMeasured on {machine()}.",
        "peers": "\n\n".join(details),
        "sizing": sizing(result),
    }


def sizing(result: dict[str, Any]) -> str:
    def fleet(name: str) -> tuple[str, float, float]:
        # A pod's calls are sparse, so they cost what they do on one connection.
        call_seconds = max(cpu(case, name) for case in cases(result, SMALL, 1)) / 1e6
        return name, PODS * result["starts"][name]["idle_mib"] / 1024, PODS * call_seconds

    head = (f"{PODS:,} sidecars", "Idle memory, GiB", "Cores, at one call a second each")
    return table(head, map(fleet, ("Pillion", "FastMCP")))
