"""A pinned server's approvals: what they are, how they change, and how a ConfigMap holds them.

The ConfigMap has no owner, so it outlives Tools, status and the MCPServer itself. The controller
writes `approved` once, at first discovery, and `pending` from then on. Only a person moves a
digest from one to the other. Definitions are kept for that person to read, and decide nothing.
"""

import base64
import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from pillion_core.errors import PillionError
from pillion_core.mcp import digest
from pillion_kube.resources.nesting import MAX_VALUES, count_values

VERSION = 1
LABEL = "pillion.dev/pins"
# The state of a Tool whose definition nobody has approved.
PENDING_STATE = "PendingApproval"
PINS_KEY = "pins.json"
DEFINITIONS_KEY = "definitions.json.gz"
# A ConfigMap holds 1 MiB.
MAX_STORED_BYTES = 1000 << 10
MAX_DEFINITIONS_BYTES = 16 << 20
# Why a tool has no digest, and so can never be approved.
NO_DIGEST = (
    "its definition is ambiguous: it has a number or a character with no canonical JSON form, "
    "or a key that differs from a pinned one only in letter case"
)

Definition = dict[str, Any]


class RecordError(PillionError):
    """The approvals cannot be read or stored."""


@dataclass(frozen=True)
class Record:
    """One server's approved and pending definitions."""

    # Tool name to digest. A tool that the server no longer lists stays.
    approved: dict[str, str]
    # What the server lists now and nobody approved. None: it has no digest.
    pending: dict[str, str | None] = field(default_factory=dict)
    # By digest. Some may be missing, for lack of room.
    definitions: dict[str, Definition] = field(default_factory=dict, compare=False)


class _Versioned(msgspec.Struct):
    """The one field of pins.json that every version has."""

    version: int


class _Pins(msgspec.Struct):
    """pins.json, version 1."""

    approved: dict[str, str]
    pending: dict[str, str | None] = {}


def record_name(server: str) -> str:
    name = f"pillion-pins-{server}"
    if len(name) <= 253:
        return name
    return f"{name[:240].rstrip('.')}-{hashlib.sha256(server.encode()).hexdigest()[:12]}"


def observe(record: Record | None, tools: Iterable[Mapping[str, Any]]) -> Record:
    """The record after the server has listed these tools. With no record yet, they are approved."""
    listed: dict[str, str | None] = {}
    definitions = dict(record.definitions) if record else {}
    for tool in tools:
        listed[tool["name"]] = found = digest.digest(tool)
        if found:
            definitions[found] = digest.definition(tool)
    approved = record.approved if record else {name: d for name, d in listed.items() if d}
    pending = {name: d for name, d in listed.items() if d is None or approved.get(name) != d}
    return Record(approved, pending, definitions)


def approve(record: Record, definition: Definition) -> Record:
    """Approves this very definition, whatever the server lists by now."""
    name, accepted = definition["name"], digest.digest(definition)
    if accepted is None:
        raise RecordError(f"{name!r} cannot be approved: {NO_DIGEST}")
    return replace(
        record,
        approved={**record.approved, name: accepted},
        pending={tool: d for tool, d in record.pending.items() if (tool, d) != (name, accepted)},
        definitions={**record.definitions, accepted: definition},
    )


def definition_of(record: Record, wanted: str | None) -> Definition | None:
    """The stored definition, if it really has that digest."""
    stored = record.definitions.get(wanted or "")
    return digest.definition(stored) if stored and digest.digest(stored) == wanted else None


def approved(config_map: Mapping[str, Any]) -> dict[str, str]:
    return _pins(config_map).approved


def load(config_map: Mapping[str, Any]) -> Record:
    pins = _pins(config_map)
    packed = (config_map.get("binaryData") or {}).get(DEFINITIONS_KEY, "")
    try:
        text = zlib.decompressobj(wbits=31).decompress(
            base64.b64decode(packed), MAX_DEFINITIONS_BYTES
        )
        definitions = msgspec.json.decode(text, type=dict[str, Definition]) if _fits(text) else {}
    except (ValueError, zlib.error, RecursionError):
        # The next discovery stores the current ones again.
        definitions = {}
    return Record(pins.approved, pins.pending, definitions)


def content(record: Record) -> dict[str, dict[str, str]]:
    """The ConfigMap's `data` and `binaryData`."""
    stored = {"version": VERSION, "approved": record.approved, "pending": record.pending}
    pins = json.dumps(stored, indent=1, sort_keys=True)
    if len(pins) > MAX_STORED_BYTES - 100:
        raise RecordError("the names and digests of its tools do not fit in a ConfigMap")
    packed = _pack(record, MAX_STORED_BYTES - len(pins))
    return {
        "data": {PINS_KEY: pins},
        "binaryData": {DEFINITIONS_KEY: base64.b64encode(packed).decode()},
    }


def _pack(record: Record, room: int) -> bytes:
    """As many definitions as fit: those that a review needs first, and the small before the big."""
    under_review = {*record.pending.values(), *map(record.approved.get, record.pending)}
    used = under_review | set(record.approved.values())
    texts = {
        key: json.dumps(definition, sort_keys=True, separators=(",", ":"))
        for key, definition in record.definitions.items()
        if key in used
    }
    kept = sorted(texts, key=lambda key: (key not in under_review, len(texts[key]), key))
    while True:
        text = "{" + ",".join(f"{json.dumps(key)}:{texts[key]}" for key in kept) + "}"
        if _fits(data := text.encode()):
            packed = gzip.compress(data, compresslevel=6, mtime=0)
            if len(packed) <= room:
                return packed
        kept = kept[: len(kept) * 3 // 4]


def _fits(definitions: bytes) -> bool:
    return len(definitions) <= MAX_DEFINITIONS_BYTES and count_values(definitions) <= MAX_VALUES


def _pins(config_map: Mapping[str, Any]) -> _Pins:
    metadata = config_map["metadata"]
    label = f"ConfigMap {metadata['name']}"
    if (metadata.get("labels") or {}).get(LABEL) != "true":
        raise RecordError(f"{label} lacks the label {LABEL}=true; label it or delete it")
    text = (config_map.get("data") or {}).get(PINS_KEY, "")
    try:
        version = msgspec.json.decode(text, type=_Versioned, strict=False).version
        if version != VERSION:
            raise RecordError(f"{label} has version {version} and this release reads {VERSION}")
        return msgspec.json.decode(text, type=_Pins)
    except (ValueError, RecursionError) as error:
        raise RecordError(
            f"{label}: {PINS_KEY}: {error}; restore it, or delete it and approve the tools again"
        ) from None
