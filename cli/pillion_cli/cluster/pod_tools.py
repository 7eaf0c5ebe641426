"""What a proxy is asked about its tools, and what its answers mean. It does no I/O."""

from typing import Any

import msgspec

from pillion_core import conventions

Json = dict[str, Any]

_MARKS = ("rules", "approval", "fixed", "filtered")


def search_body(tool_search: str, **params: object) -> bytes:
    """A request with tool search enabled or disabled, whatever the pod's annotation says."""
    return msgspec.json.encode({**params, "_meta": {conventions.TOOL_SEARCH_META: tool_search}})


def call_body(tool: str, arguments: str) -> bytes:
    """Raises ValueError or RecursionError unless `arguments` is a JSON object, or blank."""
    # Raw values keep every digit of a number.
    raw = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, msgspec.Raw])
    return msgspec.json.encode({"name": tool, "arguments": raw})


def summary(status: Json) -> Json:
    """From a proxy's `/status`: the policy on each tool, what is withheld, and what is wrong."""
    servers = status["servers"]
    unmatched = (
        f"\"{pattern}\" in the Agent's spec.pillion.tools matches none of its servers' tools"
        for pattern in status.get("unmatchedPatterns", ())
    )
    return {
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
        "problems": list(
            filter(None, [status["config"].get("error"), *status["problems"], *unmatched])
        ),
    }


def block_text(block: Any) -> str:
    """A result's content block as text, or a note of what it is."""
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"uri": str(uri)}:
            return f"[link to {uri}]"
        case {"mimeType": str(kind)} | {"resource": {"mimeType": str(kind)}} | {"type": str(kind)}:
            return f"[{kind}; -o json has the data]"
    return "[unknown content; -o json has it]"
