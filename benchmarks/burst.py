"""A sidecar's memory before, during and after 1,000 calls that are all in flight at once."""

import asyncio
from typing import Any

from benchmarks.client import WrongReply, connect, drive
from benchmarks.programs import Pillion
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from pillion_core.config import ServerConfig
from tests.support import scripted

CALLS = 1000
# No server gets more slots than it leaves free, so it takes many to hold nearly all 1,024.
SERVERS = 50
# Long enough for idle sockets to close, and for the sweep after that.
REST_SECONDS = 12
# The era and the size of each call's arguments.
LOADS = {
    "Modern, small arguments": ("modern", 0),
    "Legacy, small arguments": ("legacy", 0),
    "Modern, 30 KB of arguments": ("modern", 30_000),
}


async def measure(quick: bool) -> dict[str, Any]:
    return {name: await _burst(*load) for name, load in LOADS.items()}


async def _burst(era: str, size: int) -> dict[str, float]:
    server, everyone = await scripted.Scripted(era).start(), asyncio.Barrier(CALLS)

    async def echo(call: scripted.Call) -> object:
        if (n := call.params["arguments"]["n"]) >= 0:
            await everyone.wait()
        return scripted.text(str(n))

    server.always["tools/call"] = echo
    try:
        with Pillion([ServerConfig(f"s{n}", url=server.url) for n in range(SERVERS)]) as proxy:
            async with connect(proxy.url, era) as client:

                async def call(n: int) -> None:
                    arguments = {"n": n, "text": "x" * size}
                    params = {"name": f"s{n % SERVERS}__echo", "arguments": arguments}
                    result = await client.request("tools/call", params)
                    if result["content"][0]["text"] != str(n):
                        raise WrongReply(f"call {n} got {str(result)[:200]}")

                await drive(call, range(-SERVERS, 0), 1)
                idle = proxy.mebibytes()
                await drive(call, range(CALLS), CALLS)
                await asyncio.sleep(REST_SECONDS)
                return {"idle": idle, "peak": proxy.mebibytes("VmHWM"), "after": proxy.mebibytes()}
    finally:
        await server.stop()


def targets(result: dict[str, Any]) -> list[Target]:
    worst = max(row["after"] / row["idle"] for row in result.values())
    return [Target("Memory after the burst, over that before it", worst, 1.2)]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    head = ("Calls", "MiB before", "Peak MiB", f"MiB after {REST_SECONDS} s")
    rows = [(name, *row.values()) for name, row in result.items()]
    return {"burst": f"{table(head, rows)}\n\n{target_table(targets(result))}"}
