"""Peak memory under concurrent messages of the largest size, beside the chart's limit."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import yaml

from benchmarks.client import CallFailed, Client, WrongReply, connect, drive
from benchmarks.programs import Pillion, Upstream
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from pillion_core.mcp.wire import MAX_MESSAGE_BYTES
from tests.support.processes import ROOT

CONNECTIONS = 32
# Less the envelope.
SIZE = MAX_MESSAGE_BYTES - 1024
# One such character makes Python hold a whole string at four bytes a character.
MARK = "\N{ROCKET}"
REPLIES = {
    "JSON": ("modern", "json"),
    "SSE": ("legacy", "stream"),
    "HTTP+SSE": ("legacy", "sse"),
}

Call = Callable[[Client, int], Awaitable[None]]


async def fetch(client: Client, n: int) -> None:
    await client.call(f"s{n % 4}__read", n, SIZE, MARK)


async def fetch_or_fail(client: Client, n: int) -> None:
    """Every third call has arguments of the largest size, which the server or the proxy refuses."""
    if n % 3:
        await fetch(client, n)
        return
    with contextlib.suppress(CallFailed):
        await client.call(f"s{n % 4}__read", n, 0, "x" * SIZE)
        raise WrongReply("the server was to refuse so large a request")


LOADS: dict[str, tuple[str, str, Call]] = {
    **{name: (era, reply, fetch) for name, (era, reply) in REPLIES.items()},
    "HTTP+SSE, among large requests that fail": (*REPLIES["HTTP+SSE"], fetch_or_fail),
}


async def measure(quick: bool) -> dict[str, Any]:
    values = yaml.safe_load((ROOT / "charts/pillion/values.yaml").read_text())
    limit = int(values["runtime"]["resources"]["limits"]["memory"].removesuffix("Mi"))
    with Upstream() as upstream:
        peaks = {
            name: await peak(upstream, *kind, calls=CONNECTIONS * (1 if quick else 2))
            for name, kind in LOADS.items()
        }
    return {"limit_mib": limit, "replies": peaks}


async def peak(
    upstream: Upstream, era: str, reply: str, call: Call, calls: int
) -> dict[str, float]:
    with Pillion([upstream.server(f"s{i}", era, reply) for i in range(4)]) as proxy:
        async with connect(proxy.url, era) as client:
            await client.tool_names()
            await drive(lambda n: call(client, n), range(calls), CONNECTIONS)
        return {"peak_mib": proxy.mebibytes("VmHWM"), "after_mib": proxy.mebibytes()}


def targets(result: dict[str, Any]) -> list[Target]:
    highest = max(row["peak_mib"] for row in result["replies"].values())
    return [Target("Peak MiB, against the chart's limit", highest, result["limit_mib"])]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    rows = [(name, row["peak_mib"], row["after_mib"]) for name, row in result["replies"].items()]
    figures = table(("Servers' replies", "Peak MiB", "MiB afterwards"), rows)
    return {"large-results": f"{figures}\n\n{target_table(targets(result))}"}
