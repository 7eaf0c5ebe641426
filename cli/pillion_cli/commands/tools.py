"""`pillion tools`."""

from typing import Any

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.text import visible

_MARKS = ("rules", "approval", "fixed", "filtered")


@click.command()
@options.proxy
@options.output
def command(pod: str | None, url: str | None, output: str, **target: str | None) -> None:
    """List the tools that a pod or a local proxy sees.

    It marks those that have rules or need approval, and says why others are missing and which
    limits apply.
    """
    from pillion_cli.cluster import sidecar_client

    with sidecar_client.chosen(pod, url, target) as sidecar:
        tools = sidecar.tools()
        status = sidecar.status()
    servers = status["servers"]
    view: dict[str, Any] = {
        "tools": tools,
        "policy": {
            entry["name"]: marks
            for server in servers
            for entry in server.get("tools", [])
            if (marks := [mark for mark in _MARKS if entry.get(mark)])
        },
        "withheld": [
            {"server": server["name"], "tool": entry["tool"], "reason": entry["reason"]}
            for server in servers
            for entry in server.get("withheldTools", [])
        ],
        "servers": [
            {key: server.get(key) for key in ("name", "state", "reason", "limits")}
            for server in servers
        ],
        "problems": list(filter(None, [status["config"].get("error"), *status["problems"]])),
    }
    view["problems"] += (
        f"\"{pattern}\" in the Agent's spec.pillion.tools matches none of its servers' tools"
        for pattern in status.get("unmatchedPatterns", ())
    )
    if output == "json":
        terminal.print_json(view)
    else:
        _print(view)


def _print(view: dict[str, Any]) -> None:
    if view["tools"]:
        rows = [[tool["name"], _arguments(tool), _summary(tool)] for tool in view["tools"]]
        heads = ["TOOL", "ARGUMENTS", "DESCRIPTION"]
        if view["policy"]:
            heads.insert(2, "POLICY")
            for row in rows:
                row.insert(2, ",".join(view["policy"].get(row[0], ())))
        terminal.print_table(heads, rows)
    else:
        click.echo("No tools.")
    if view["withheld"]:
        click.echo()
        rows = [[entry["tool"], entry["server"], entry["reason"]] for entry in view["withheld"]]
        terminal.print_table(["WITHHELD", "SERVER", "REASON"], rows)
    if notable := [each for each in view["servers"] if each["state"] != "ready" or each["limits"]]:
        click.echo()
        rows = [[each["name"], each["state"], _limits(each), each["reason"]] for each in notable]
        terminal.print_table(["SERVER", "STATE", "LIMITS", "REASON"], rows)
    for problem in view["problems"]:
        click.secho(f"Warning: {visible(problem)}", fg="yellow", err=True)


def _arguments(tool: dict[str, Any]) -> str:
    match tool.get("inputSchema"):
        case {"properties": dict(properties), **schema}:
            required = schema.get("required")
            needed = required if isinstance(required, list) else []
            names = (name if name in needed else f"[{name}]" for name in properties)
            return visible(" ".join(names), limit=40)
    return ""


def _summary(tool: dict[str, Any]) -> str:
    return visible(str(tool.get("description") or "").strip().partition("\n")[0], limit=70)


def _limits(server: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in (server["limits"] or {}).items())
