"""Which Tools a server's listing calls for, and how the existing ones differ. It does no I/O."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field

from pillion_kube.resources.base import NAME_PATTERN, Metadata
from pillion_kube.resources.kinds import MCP_SERVER, Json
from pillion_kube.resources.parts.approval import is_gate
from pillion_kube.resources.tool import MAX_TOOL_NAME, ToolStatus

SERVER_LABEL = "mcp/server"
# The tool that a Tool was made for, so that an edit of its spec can be undone.
TOOL_ANNOTATION = "pillion.dev/tool"
MAX_TOOLS = 2000
MAX_SCHEMA_BYTES = 256 << 10
READY = ToolStatus(state="Ready")
_NOT_LISTED = ToolStatus(
    state="NotListed",
    message="The server no longer lists this tool. The Tool stays, so that its spec.approval "
    "holds if the tool returns",
)

_MAX_NAME = 253
_MAX_LABEL = 63
_MAX_DESCRIPTION = 32 << 10
_DECLARED = ("http", "builtin")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


@dataclass
class Plan:
    """The writes that would make a server's Tools match its listing."""

    create: list[Json] = field(default_factory=list)
    # Each is a Tool's outline and what it should be.
    update: list[tuple[Json, Json]] = field(default_factory=list)
    delete: list[Json] = field(default_factory=list)
    # Why some tools get no Tool.
    shortfall: str | None = None

    def keep(self, old: Json, new: Json) -> None:
        """Updates a Tool if it differs. Its approval block is the user's, and stays."""
        if "approval" in old["spec"]:
            new["spec"]["approval"] = old["spec"]["approval"]
        if _essence(old) != _essence(outline(new)):
            self.update.append((old, new))


def outline(tool: Json) -> Json:
    """A Tool without what rendering does not read, to keep the mirror of Tools small."""
    metadata, spec = tool["metadata"], tool.get("spec") or {}
    kept = {name: metadata.get(name) for name in ("name", "namespace", "resourceVersion")}
    if metadata.get("deletionTimestamp"):
        kept["deletionTimestamp"] = metadata["deletionTimestamp"]
    for owner in metadata.get("ownerReferences") or []:
        is_server = (owner["apiVersion"], owner["kind"]) == (MCP_SERVER.api_version, "MCPServer")
        if is_server and owner.get("controller") and SERVER_LABEL in (metadata.get("labels") or {}):
            kept |= {"server": owner["name"], "serverUid": owner["uid"], "digest": _digest(spec)}
            # Tools that Ark generated have no such annotation.
            written = spec.get("mcp", {}).get("toolName")
            kept["tool"] = (metadata.get("annotations") or {}).get(TOOL_ANNOTATION, written)
    read = spec if spec.get("type") in _DECLARED else ("type", "mcp", "approval")
    return {
        "metadata": kept,
        "spec": {name: spec[name] for name in read if name in spec},
        "status": tool.get("status") or {},
    }


def generator(outlined: Json | None) -> str | None:
    """The name of the MCPServer that the Tool was generated for. None for a user's own."""
    return outlined["metadata"].get("server") if outlined else None


def is_gated(tool: Json) -> bool:
    return is_gate(tool["spec"].get("approval"))


def is_declared(tool: Json) -> bool:
    """Whether the Tool itself says what the tool is and does, with no MCP server."""
    return tool["spec"].get("type") in _DECLARED


def is_rendered(tool: Json) -> bool:
    """Whether the Tool is part of a config even if no Agent lists it."""
    return is_gated(tool) or is_declared(tool)


def bound_name(tool: Json) -> str:
    """The server's own name for the tool that a Tool stands for."""
    name: str = (tool["spec"].get("mcp") or {}).get("toolName", "")
    # Space around a name is a slip if a user typed it, and part of the name if the server sent it.
    return name if generator(tool) else name.strip()


def plan(
    server: Metadata,
    listing: Sequence[Json],
    states: Mapping[str, ToolStatus],
    owned: Sequence[Json],
    taken: Container[str],
) -> Plan:
    """`owned` are the outlines of the server's Tools, and `taken` the names of all Tools."""
    result, existing = Plan(), {}
    fitting = [tool for tool in listing if len(tool["name"]) <= MAX_TOOL_NAME]
    if len(fitting) < len(listing):
        result.shortfall = f"a tool with a name of over {MAX_TOOL_NAME} characters gets no Tool"
    if len(fitting) > MAX_TOOLS:
        result.shortfall = f"only {MAX_TOOLS} tools of a server get a Tool"
        # A newcomer must not push out a Tool that an Agent may list.
        served = {old["metadata"]["tool"] for old in owned}
        fitting = sorted(fitting, key=lambda tool: tool["name"] not in served)[:MAX_TOOLS]
    listed = {tool["name"]: tool for tool in map(_storable, fitting)}
    for old in sorted(owned, key=lambda old: old["metadata"]["name"]):
        bound = old["metadata"]["tool"]
        if bound in listed and bound not in existing:
            existing[bound] = old
        elif is_gated(old):
            state = states.get(bound, READY) if bound in listed else _NOT_LISTED
            result.keep(old, _manifest(server, old["metadata"]["name"], {"name": bound}, state))
        else:
            result.delete.append(old)
    fresh = names(server.name, listed.keys() - existing.keys(), taken)
    for bound, tool in listed.items():
        current = existing.get(bound)
        name = current["metadata"]["name"] if current else fresh[bound]
        new = _manifest(server, name, tool, states.get(bound, READY))
        if current is None:
            result.create.append(new)
        else:
            result.keep(current, new)
    return result


def names(server: str, tools: Collection[str], taken: Container[str]) -> dict[str, str]:
    """Ark's name for each tool or, where that is invalid or not its alone, one with a hash."""
    plain = {tool: f"{server}-{tool}".lower().replace("_", "-") for tool in tools}
    claims = Counter(plain.values())
    chosen = {}
    for tool, name in plain.items():
        is_valid = len(name) <= _MAX_NAME and re.fullmatch(NAME_PATTERN, name)
        # If `a-b` and `a_b` both want the name, `a-b` gets it, as it needed no change.
        is_own = claims[name] == 1 or name == f"{server}-{tool}"
        if is_valid and is_own and name not in taken:
            chosen[tool] = name
    used = set(chosen.values())
    for tool in sorted(plain.keys() - chosen.keys()):
        name, seed = "", f"{server}/{tool}"
        while not name or name in taken or name in used:
            name, seed = _with_hash(plain[tool], seed, _MAX_NAME), f"{seed}/"
        chosen[tool] = name
        used.add(name)
    return chosen


def _storable(tool: Json) -> Json:
    """The tool without lone surrogates and infinite numbers, which the API server would change."""
    text = json.dumps(tool, ensure_ascii=False).encode(errors="replace")
    storable: Json = json.loads(text, parse_constant=lambda _: None)
    return storable


def _with_hash(name: str, seed: str, limit: int) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", name)[: limit - 9].strip("-")
    return f"{stem}-{hashlib.sha256(seed.encode()).hexdigest()[:8]}"


def _manifest(server: Metadata, name: str, tool: Json, status: ToolStatus) -> Json:
    reference = {"name": server.name, "namespace": server.namespace}
    spec: Json = {"type": "mcp", "mcp": {"mcpServerRef": reference, "toolName": tool["name"]}}
    # A server may send anything. These fields only inform, so one that is unfit is left out.
    description, schema, hints = map(tool.get, ("description", "inputSchema", "annotations"))
    if isinstance(description, str) and description:
        spec["description"] = description[:_MAX_DESCRIPTION]
    if isinstance(schema, dict) and len(json.dumps(schema)) <= MAX_SCHEMA_BYTES:
        spec["inputSchema"] = schema
    hints = hints if isinstance(hints, dict) else {}
    annotations: Json = {hint: hints[hint] for hint in _HINTS if isinstance(hints.get(hint), bool)}
    if isinstance(title := hints.get("title") or tool.get("title"), str):
        annotations["title"] = title[:_MAX_NAME]
    if annotations:
        spec["annotations"] = annotations
    fits = len(server.name) <= _MAX_LABEL
    label = server.name if fits else _with_hash(server.name, server.name, _MAX_LABEL)
    owner = {
        "apiVersion": MCP_SERVER.api_version,
        "kind": MCP_SERVER.name,
        "name": server.name,
        "uid": server.uid,
        "controller": True,
    }
    return {
        "metadata": {
            "name": name,
            "namespace": server.namespace,
            "labels": {SERVER_LABEL: label},
            "annotations": {TOOL_ANNOTATION: tool["name"]},
            "ownerReferences": [owner],
        },
        "spec": spec,
        "status": status.to_json(),
    }


def _essence(outlined: Json) -> tuple[object, ...]:
    return outlined["metadata"]["digest"], outlined["metadata"]["serverUid"], outlined["status"]


def _digest(spec: Json) -> str:
    # The API server stores 1.0 as 1, -0.0 as 0, and an integer past 64 bits as a double.
    doubles = json.loads(json.dumps(spec), parse_int=float, parse_float=lambda n: float(n) + 0.0)
    return hashlib.sha256(json.dumps(doubles, sort_keys=True).encode()).hexdigest()[:20]
