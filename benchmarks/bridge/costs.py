"""A call's CPU time in each bridge, and the time from a new session to its first result."""

import asyncio
import compileall
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial
from statistics import median
from typing import Any

import aiohttp

from benchmarks.bridge import contenders
from benchmarks.client import Client, WrongReply
from benchmarks.programs import Program
from benchmarks.protocol import expected_text
from benchmarks.report import machine, table
from benchmarks.rounds import Subject, interleave
from benchmarks.targets import Target
from tests.support.processes import ROOT

PEERS = ("supergateway", "mcp-proxy")
# What is measured, by the size of both argument and result and the number of connections.
LOADS = {
    "100 bytes, one connection": (100, 1),
    "100 bytes, 32 connections": (100, 32),
    # supergateway refuses a request of over 100 KiB.
    "100 kB each way": (100_000, 1),
}
# Node compiles hot code only after many calls.
WARM_UP_ROUNDS = 8
# Long enough for a spare process to have started.
REST_SECONDS = 1.5


async def measure(quick: bool) -> dict[str, Any]:
    for package in ("cli", "core", "runtime"):
        compileall.compile_dir(ROOT / package, quiet=1)
    server = contenders.everything()
    with (
        contenders.pillion(server) as pillion,
        contenders.supergateway(server) as supergateway,
        contenders.mcp_proxy(server) as mcp_proxy,
    ):
        programs = {"Pillion": pillion, "supergateway": supergateway, "mcp-proxy": mcp_proxy}
        firsts: dict[str, list[float]] = {name: [] for name in programs}
        for _ in range(3 if quick else 10):
            for name, program in programs.items():
                await asyncio.sleep(REST_SECONDS)
                firsts[name].append(await first_result(program))
        memory = {name: program.mebibytes() for name, program in programs.items()}
        calls = await call_costs(programs, quick)
    # The first round includes each bridge's own start.
    first_ms = {name: median(seconds[1:]) * 1000 for name, seconds in firsts.items()}
    return {"calls": calls, "first_ms": first_ms, "mib": memory}


@contextlib.asynccontextmanager
async def session(program: Program) -> AsyncIterator[Client]:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
    async with aiohttp.ClientSession(connector=connector) as http:
        client = Client(http, program.url, "legacy")
        client.headers["Authorization"] = f"Bearer {contenders.KEY}"
        await client.open()
        yield client
        async with http.delete(program.url, headers=client.headers) as response:
            response.raise_for_status()


async def echo(client: Client, size: int, n: int) -> None:
    text = expected_text(n, size)
    result = await client.request("tools/call", {"name": "echo", "arguments": {"message": text}})
    if [block["text"] for block in result["content"]] != [f"Echo: {text}"]:
        raise WrongReply(f"call {n} got {str(result)[:200]}")


async def first_result(program: Program) -> float:
    start = time.perf_counter()
    async with session(program) as client:
        await echo(client, 100, 0)
        return time.perf_counter() - start


async def call_costs(programs: dict[str, Any], quick: bool) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(session(program))
            for name, program in programs.items()
        }

        def subjects(size: int) -> dict[str, Subject]:
            return {
                name: Subject(program, partial(echo, clients[name], size))
                for name, program in programs.items()
            }

        await interleave(subjects(100), 32, 1 if quick else WARM_UP_ROUNDS)
        return {
            load: await interleave(subjects(size), connections, 1 if quick else 9)
            for load, (size, connections) in LOADS.items()
        }


def targets(result: dict[str, Any]) -> list[Target]:
    shares = [
        Target(
            f"The bridge's CPU per call, {load}, as a share of the better peer's",
            figures["Pillion"]["cpu_us"] / min(figures[peer]["cpu_us"] for peer in PEERS),
            1 / 2,
        )
        for load, figures in result["calls"].items()
    ]
    first = Target("A new session's first result, in ms", result["first_ms"]["Pillion"], 100)
    return [*shares, first]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    names = ("Pillion", *PEERS)
    *shares, first = ("yes" if target.is_met else "**no**" for target in targets(result))
    rows = [
        (f"CPU µs per call: {load}", *(figures[n]["cpu_us"] for n in names), "half", is_met)
        for (load, figures), is_met in zip(result["calls"].items(), shares, strict=True)
    ]
    rows += [
        ("New session to first result, ms", *map(result["first_ms"].get, names), 100, first),
        ("Memory without its servers, MiB", *map(result["mib"].get, names), "", ""),
    ]
    head = ("Measure", *names, "Target", "Met")
    return {"bridge": f"{table(head, rows)}\n\nMeasured on {machine()}."}
