"""`pillion tools`."""

from typing import TYPE_CHECKING, Any

import click
import msgspec

from pillion_cli import terminal
from pillion_cli.cluster import pod_tools
from pillion_cli.commands import options
from pillion_cli.files import user_file
from pillion_core import conventions
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.cluster.sidecar_client import Json, Sidecar

_SEARCH_SECONDS = 60


@click.command()
@click.option("--search", metavar="TEXT", help="Show what an agent's search would find.")
@click.option(
    "--limit", type=click.IntRange(1, 50), help="How many tools --search shows. Default: 5."
)
@click.option("--all", "is_all", is_flag=True, help="Also list those that only a search finds.")
@user_file.option
@options.proxy
@options.output
def command(
    search: str | None,
    limit: int | None,
    is_all: bool,
    user_jwt: str | None,
    pod: str | None,
    url: str | None,
    output: str,
    **target: str | None,
) -> None:
    """List the tools that a pod or a local proxy sees, and the size of that list.

    It marks those that have rules or need approval, and says why others are missing and which
    limits apply.
    """
    from pillion_cli.cluster import sidecar_client

    if search is None and limit:
        raise click.UsageError("--limit needs --search")
    if search is not None and is_all:
        raise click.UsageError("give --search or --all, not both")
    with sidecar_client.chosen(pod, url, target, user_jwt) as sidecar:
        listed = whole = sidecar.tools()
        if any(tool["name"] == conventions.SEARCH_TOOL for tool in listed):
            whole = sidecar.tools(pod_tools.search_body("disabled"))
        tools = whole if is_all else listed if search is None else _found(sidecar, search, limit)
        status = sidecar.status()
    view: dict[str, Any] = {
        "tools": tools,
        "size": {"listed": _size(listed), "all": _size(whole)},
        **pod_tools.summary(status),
    }
    if output == "json":
        terminal.print_json(view)
    else:
        _print_tools(view, "No tools." if search is None else "No tool matches.")
        if search is None:
            _print_size(view["size"]["listed"], view["size"]["all"])
            _print_withheld(view)
        _print_servers(view, has_user=user_jwt is not None)


def _found(sidecar: "Sidecar", text: str, limit: int | None) -> "list[Json]":
    # A shell can pass bytes that are not text.
    arguments = {"query": text.encode(errors="replace").decode(), "limit": limit}
    body = pod_tools.search_body("enabled", name=conventions.SEARCH_TOOL, arguments=arguments)
    match sidecar.call(body, _SEARCH_SECONDS):
        case {"structuredContent": {"tools": list(tools)}}:
            return tools
        case {"content": [{"text": str(problem)}, *_]} if "Unknown tool" not in problem:
            raise PillionError(f"the search failed: {visible(problem, limit=1000)}")
    raise PillionError("this proxy is too old to search; restart its pod to get a newer one")


def _size(tools: "list[Json]") -> dict[str, int]:
    return {"tools": len(tools), "bytes": len(msgspec.json.encode(tools))}


def _print_size(listed: dict[str, int], whole: dict[str, int]) -> None:
    if listed != whole:
        click.echo(f"\nThe list has {_amount(listed)}. Without search it has {_amount(whole)}.")
    elif listed["tools"]:
        click.echo(f"\nThe list has {_amount(listed)}.")


def _amount(size: dict[str, int]) -> str:
    return f"{size['tools']:,} tool{'s' * (size['tools'] != 1)} in {size['bytes'] / 1000:,.1f} KB"


def _print_tools(view: dict[str, Any], if_none: str) -> None:
    if view["tools"]:
        rows = [[tool["name"], _arguments(tool), _summary(tool)] for tool in view["tools"]]
        heads = ["TOOL", "ARGUMENTS", "DESCRIPTION"]
        if view["policy"]:
            heads.insert(2, "POLICY")
            for row in rows:
                row.insert(2, ",".join(view["policy"].get(row[0], ())))
        terminal.print_table(heads, rows)
    else:
        click.echo(if_none)


def _print_withheld(view: dict[str, Any]) -> None:
    if view["withheld"]:
        click.echo()
        rows = [[entry["tool"], entry["server"], entry["reason"]] for entry in view["withheld"]]
        terminal.print_table(["WITHHELD", "SERVER", "REASON"], rows)


def _print_servers(view: dict[str, Any], *, has_user: bool) -> None:
    # A ready server has a reason if it is called only as a user.
    if notable := [
        each
        for each in view["servers"]
        if each["state"] != "ready" or each["limits"] or (each["reason"] and not has_user)
    ]:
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
