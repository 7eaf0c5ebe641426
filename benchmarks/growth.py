"""How the proxy's costs grow from 15 servers with 300 tools to 150 with 3,000."""

import asyncio
import contextlib
import time
from typing import Any

from benchmarks.client import Client, WrongReply, connect
from benchmarks.programs import Pillion, Upstream
from benchmarks.protocol import TOOLS
from benchmarks.report import table, target_table
from benchmarks.rounds import Subject, interleave
from benchmarks.targets import Target

# The single server gives the fixed cost, which would otherwise hide the growth of memory.
SERVER_COUNTS = (1, 15, 150)
# Room for the noise between two processes that do the same work.
TOLERANCE = 1.15


async def measure(quick: bool) -> dict[str, Any]:
    rows: dict[str, dict[str, float]] = {}
    calling, listing = {}, {}
    async with contextlib.AsyncExitStack() as stack:
        upstream = stack.enter_context(Upstream())
        for count in SERVER_COUNTS:
            eras = ("modern", "legacy")
            servers = [upstream.server(f"s{i}", eras[i % 2], "json") for i in range(count)]
            proxy = stack.enter_context(Pillion(servers))
            client = await stack.enter_async_context(connect(proxy.url, "modern"))
            names = await all_tools(client, count * len(TOOLS))
            rows[str(count)] = {
                "tools": len(names),
                "start_seconds": time.perf_counter() - proxy.started,
                "idle_mib": proxy.mebibytes(),
            }
            # A stride that visits every server and tool in turn.
            order = [names[i * 41 % len(names)] for i in range(len(names))]
            calling[str(count)] = Subject.calling(proxy, client, order, size=100)
            listing[str(count)] = lister(proxy, client, len(names))
        calls = await interleave(calling, connections=32, rounds=2 if quick else 11)
        lists = await interleave(listing, connections=1, rounds=2 if quick else 7)
    return {
        count: row
        | {f"call_{key}": value for key, value in calls[count].items()}
        | {f"list_{key}": value for key, value in lists[count].items()}
        for count, row in rows.items()
    }


async def all_tools(client: Client, count: int) -> list[str]:
    async with asyncio.timeout(60):
        while len(names := await client.tool_names()) < count:
            await asyncio.sleep(0.05)
    return names


def lister(proxy: Pillion, client: Client, count: int) -> Subject:
    async def list_tools(_: int) -> None:
        if (found := len(set(await client.tool_names()))) != count:
            raise WrongReply(f"a list had {found} of {count} tools")

    return Subject(proxy, list_tools)


def targets(result: dict[str, Any]) -> list[Target]:
    base, small, large = (result[str(count)] for count in SERVER_COUNTS)

    def memory_per_tool(row: dict[str, float]) -> float:
        return float((row["idle_mib"] - base["idle_mib"]) / (row["tools"] - base["tools"]))

    return [
        Target(
            "CPU per call with 3,000 tools, over that with 300",
            large["call_cpu_ratio"],
            TOLERANCE,
        ),
        Target(
            "CPU per list with 3,000 tools, over that with 300",
            large["list_cpu_ratio"],
            large["tools"] / small["tools"],
        ),
        Target(
            "Added memory per tool with 3,000 tools, over that with 300",
            memory_per_tool(large) / memory_per_tool(small),
            TOLERANCE,
        ),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    columns = {
        "Tools": "tools",
        "CPU µs per call": "call_cpu_us",
        "CPU µs per list": "list_cpu_us",
        "Idle MiB": "idle_mib",
        "Start to full list, s": "start_seconds",
    }
    rows = [(count, *(row[field] for field in columns.values())) for count, row in result.items()]
    return {"growth": f"{table(('Servers', *columns), rows)}\n\n{target_table(targets(result))}"}
