"""Why a pod lacks each tool that its namespace's servers have. It does no I/O.

The sidecar explains every tool that it withholds from a server that it has listed. It knows nothing
of the tools of a server that it was not given or cannot reach, so those are named here.
"""

from collections.abc import Iterator, Mapping, Sequence

from pillion_cli.console import views
from pillion_core import conventions


def missing_tools(
    status: views.Json, known: Mapping[str, Sequence[str]]
) -> list[views.MissingTool]:
    """`status` is the sidecar's page. `known` holds each server's tools, by their own names."""
    own = {server["name"]: server for server in status["servers"]}
    missing = [
        views.MissingTool(server=name, tool=tool, reason=reason)
        for name, server in own.items()
        for tool, reason in _of_own_server(server, known.get(name, ()))
    ]
    reason = _why_not_selected(status)
    missing += (
        views.MissingTool(server=name, tool=tool, reason=reason)
        for name in sorted(known.keys() - own.keys())
        for tool in known[name]
    )
    return missing


def _of_own_server(server: views.Json, known: Sequence[str]) -> Iterator[tuple[str, str]]:
    withheld = {entry["tool"]: entry["reason"] for entry in server.get("withheldTools", ())}
    yield from withheld.items()
    offered = {entry["tool"] for entry in server.get("tools", ())}
    state, cause = server["state"], server.get("reason")
    reason = "the server has not listed it to this pod"
    if state != "ready":
        reason = f"the server is {state}"
    for tool in known:
        if tool not in offered and tool not in withheld:
            yield tool, f"{reason}: {cause}" if cause else reason


def _why_not_selected(status: views.Json) -> str:
    selection = status.get("selection") or {}
    servers, agent = selection.get("servers"), selection.get("agent")
    if not status["servers"] and status.get("problems"):
        return str(status["problems"][0])
    if servers is not None:
        return f"the pod's annotation {conventions.SERVERS_ANNOTATION} does not name the server"
    if agent:
        return f"Agent {agent} has none of this server's tools"
    return "the server is not in this pod's config, or runs only in pods that name it"
