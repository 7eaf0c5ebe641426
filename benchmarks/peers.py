"""A call's cost with no proxy, and through Pillion and its peers, in one interleaved run."""

import asyncio
import compileall
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import aiohttp

from benchmarks.client import WrongReply, connect
from benchmarks.programs import Bare, Envoy, FastMCP, Nginx, Pillion, Program, Upstream
from benchmarks.protocol import TOOLS
from benchmarks.report import figure, machine, table
from benchmarks.rounds import TURN_SECONDS, Subject, interleave
from benchmarks.targets import Target
from tests.support.processes import ROOT

SMALL, LARGE = 100, 1_000_000
# Result size, connections, rounds and the seconds of a turn. A shared machine's speed drifts
# within a second, so the turns that measure latency are short and many.
LOADS = ((SMALL, 1, 35, 0.1), (SMALL, 32, 9, TURN_SECONDS), (LARGE, 1, 9, 0.2))
REPLIES = {"json": "JSON", "stream": "SSE"}
SERVERS = ("tools", "more")
PODS = 5000
# What each measure may be at most, as a share of a peer's.
BOUNDS = {
    "CPU per call, 100-byte result, 32 connections": {"Envoy": 1, "FastMCP": 1 / 15},
    "Added median latency, one connection": {"Envoy": 1.25, "FastMCP": 1 / 6},
    "CPU per call, 1 MB result": {"Envoy": 1},
    "Idle memory": {"Envoy": 1 / 2},
    "Start to first tool list": {"FastMCP": 1 / 5},
}
UNITS = ("µs", "µs", "µs", "MiB", "ms")

Launchers = dict[str, Callable[[], Program]]
# One measure in one case, by proxy.
Figures = dict[str, float]


class Comparison(NamedTuple):
    """Pillion beside one peer, in the case in which it compares worst."""

    what: str
    unit: str
    peer: str
    ours: float
    theirs: float
    bound: float | None


async def measure(quick: bool, with_envoy: bool = False) -> dict[str, Any]:
    # The image holds bytecode, as pip's FastMCP does. A checkout may have none.
    for package in ("cli", "core", "runtime"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with Upstream() as upstream:
        launchers = proxies(upstream, "modern", "json", with_envoy)
        starts = await cold_starts(launchers, rounds=2 if quick else 7)
        calls = []
        for era, reply in itertools.product(("modern", "legacy"), REPLIES):
            launchers = proxies(upstream, era, reply, with_envoy)
            calls += await call_costs(upstream, launchers, era, reply, quick)
    return {"starts": starts, "calls": calls}


def proxies(upstream: Upstream, era: str, reply: str, with_envoy: bool) -> Launchers:
    """Each has two servers, so that each has to route a call by its tool's name."""
    servers = [upstream.server(name, era, reply) for name in SERVERS]
    kinds = (Pillion, Envoy, FastMCP) if with_envoy else (Pillion, FastMCP)
    return {kind.__name__: partial(kind, servers) for kind in kinds}


async def call_costs(
    upstream: Upstream, launchers: Launchers, era: str, reply: str, quick: bool
) -> list[dict[str, Any]]:
    server = upstream.server("tools", era, reply)
    rows = []
    with Nginx(upstream) as nginx, Bare(server) as bare, contextlib.ExitStack() as running:
        routes = {
            "direct": (None, server.url, "read"),
            "nginx": (nginx, server.url.replace(upstream.origin, nginx.origin), "read"),
            "Bare": (bare, bare.url, "read"),
        }
        for name, launch in launchers.items():
            proxy = running.enter_context(launch())
            routes[name] = (proxy, proxy.url, "tools__read")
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


async def cold_starts(launchers: Launchers, rounds: int) -> dict[str, Any]:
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
        if sorted(names) != sorted(f"{server}__{tool}" for server in SERVERS for tool in TOOLS):
            raise WrongReply(f"the first list was {names}")
        await asyncio.sleep(0.5)
        return seconds, program.mebibytes()


def cases(result: dict[str, Any], size: int, connections: int) -> list[dict[str, Any]]:
    return [r for r in result["calls"] if (r["size"], r["connections"]) == (size, connections)]


def cpu(case: dict[str, Any], name: str) -> float:
    return float(case["figures"][name]["cpu_us"])


def added_latency(case: dict[str, Any], name: str) -> float:
    return float(case["figures"][name]["median_us"] - case["figures"]["direct"]["median_us"])


def measures(result: dict[str, Any]) -> Iterator[tuple[str, str, list[Figures]]]:
    """Each measure of `BOUNDS`, with its unit and its figures in every case."""
    starts = result["starts"]

    def in_calls(measure: Callable[[Any, str], float], *load: int) -> list[Figures]:
        return [{name: measure(case, name) for name in starts} for case in cases(result, *load)]

    def at_start(field: str, scale: int = 1) -> list[Figures]:
        return [{name: figures[field] * scale for name, figures in starts.items()}]

    figures = (
        in_calls(cpu, SMALL, 32),
        in_calls(added_latency, SMALL, 1),
        in_calls(cpu, LARGE, 1),
        at_start("idle_mib"),
        at_start("seconds", 1000),
    )
    return zip(BOUNDS, UNITS, figures, strict=True)


def worst(figures: list[Figures], peer: str) -> Figures:
    return max(figures, key=lambda case: case["Pillion"] / case[peer])


def peers_in(result: dict[str, Any]) -> list[str]:
    return [name for name in result["starts"] if name != "Pillion"]


def comparisons(result: dict[str, Any]) -> Iterator[Comparison]:
    for what, unit, figures in measures(result):
        for peer in peers_in(result):
            case = worst(figures, peer)
            yield Comparison(what, unit, peer, case["Pillion"], case[peer], BOUNDS[what].get(peer))


def chart_groups(result: dict[str, Any]) -> list[tuple[str, str, Figures]]:
    """The cases in which Pillion compares worst with the strongest peer."""
    peer = peers_in(result)[0]
    return [(what, unit, worst(figures, peer)) for what, unit, figures in measures(result)]


def targets(result: dict[str, Any]) -> list[Target]:
    return [
        Target(f"{each.what}, as a share of {each.peer}'s", each.ours / each.theirs, each.bound)
        for each in comparisons(result)
        if each.bound
    ]


def headline_row(each: Comparison) -> tuple[str, ...]:
    ratio = each.ours / each.theirs
    verdict = ("", "")
    if each.bound:
        verdict = (share(each.bound), "yes" if ratio <= each.bound else "**no**")
    ours, theirs = (f"{figure(value)} {each.unit}" for value in (each.ours, each.theirs))
    return each.what, each.peer, ours, theirs, share(ratio), *verdict


def share(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.4 else f"{ratio:.3g}"


def blocks(result: dict[str, Any]) -> dict[str, str]:
    def by_case(title: str, measure: Callable[[Any, str], float], *load: int) -> str:
        names = ("nginx", "Bare", *result["starts"])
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
    head = ("Measure", "Peer", "Pillion's", "The peer's", "Ratio", "Target", "Met")
    headline = map(headline_row, comparisons(result))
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
    return table(head, map(fleet, result["starts"]))
