"""What tool policy, pins and limits cost a pod that uses them, and one that does not."""

import contextlib
import sys
from typing import Any

from benchmarks.client import connect
from benchmarks.programs import Pillion, Upstream
from benchmarks.report import table, target_table
from benchmarks.rounds import Subject, interleave
from benchmarks.targets import Target
from benchmarks.upstream import DEFINITIONS
from pillion_core.config import Limits, ToolPolicy
from pillion_core.mcp.digest import digest

CONTROL, UNUSED, USED = "Checks removed from the code", "No guardrail set", "Every guardrail set"
# Two processes that do the same work differ by a few percent.
TOLERANCE = 1.05


async def measure(quick: bool) -> dict[str, Any]:
    pins = {tool["name"]: digest(tool) or "" for tool in DEFINITIONS}
    policy = ToolPolicy(allow=("read", "spare_*"), deny=("spare_1*",), read_only=True, pins=pins)
    limits = Limits(max_concurrent_calls=64, calls_per_minute=10_000_000)
    async with contextlib.AsyncExitStack() as stack:
        upstream = stack.enter_context(Upstream())
        plain = upstream.server("tools", "modern", "json")
        guarded = upstream.server("tools", "modern", "json", tools=policy, limits=limits)
        proxies = {
            CONTROL: stack.enter_context(
                Pillion([plain], launcher=(sys.executable, "-m", "benchmarks.unguarded"))
            ),
            UNUSED: stack.enter_context(Pillion([plain])),
            USED: stack.enter_context(Pillion([guarded])),
        }
        subjects = {}
        for name, proxy in proxies.items():
            client = await stack.enter_async_context(connect(proxy.url, "modern"))
            subjects[name] = Subject.calling(proxy, client, ["tools__read"], size=100)
        return await interleave(subjects, connections=32, rounds=3 if quick else 25)


def targets(result: dict[str, Any]) -> list[Target]:
    ratio = result[UNUSED]["cpu_ratio"]
    return [Target("CPU per call with no guardrail set, over the control's", ratio, TOLERANCE)]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    figures = table(("Proxy", "CPU µs per call"), [(k, v["cpu_us"]) for k, v in result.items()])
    return {"guardrails": f"{figures}\n\n{target_table(targets(result))}"}
