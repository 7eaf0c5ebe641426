"""What a rule on arguments costs a sidecar, in CPU per call and in memory."""

import contextlib
from functools import partial
from typing import Any

from benchmarks.client import connect
from benchmarks.programs import Pillion, Upstream
from benchmarks.report import table, target_table
from benchmarks.rounds import Subject, interleave
from benchmarks.targets import Target
from pillion_core.config import Rule, ToolPolicy

NONE, ONE = "No rule", "One rule"
CONDITIONS = {
    NONE: None,
    ONE: 'args.mark.startsWith("agent/")',
    "One rule with a regular expression": 'args.mark.matches("^agent/[a-z-]+$")',
    "One rule that loads the strings extension": 'args.mark.lowerAscii().startsWith("agent/")',
}


async def measure(quick: bool) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        upstream = stack.enter_context(Upstream())
        proxies, subjects = {}, {}
        for name, condition in CONDITIONS.items():
            policy = ToolPolicy(rules=(Rule(condition, ("read",)),) if condition else ())
            server = upstream.server("tools", "modern", "json", tools=policy)
            proxy = proxies[name] = stack.enter_context(Pillion([server]))
            client = await stack.enter_async_context(connect(proxy.url, "modern"))
            call = partial(client.call, "tools__read", size=100, mark="agent/fix")
            subjects[name] = Subject(proxy, call)
        figures = await interleave(subjects, connections=32, rounds=5 if quick else 40)
        return {name: figures[name] | {"mib": proxies[name].mebibytes()} for name in figures}


def targets(result: dict[str, Any]) -> list[Target]:
    return [
        Target("CPU per call with one rule, over that with none", result[ONE]["cpu_ratio"], 1.1),
        Target("MiB that one rule adds", result[ONE]["mib"] - result[NONE]["mib"], 10),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    rows = [(name, figures["cpu_us"], figures["mib"]) for name, figures in result.items()]
    figures = table(("Sidecar", "CPU µs per call", "Resident MiB"), rows)
    return {"rules": f"{figures}\n\n{target_table(targets(result))}"}
