"""What a server last listed, under its own names and under the prefixed ones."""

import json
import time
from functools import cached_property
from typing import Any

from pillion_core.client import listing
from pillion_core.client.listing import Kind, Listing
from pillion_core.mcp import digest, names, param_headers, wire
from pillion_core.mcp.wire import Fields

# How long a list is served without asking again, whatever lifetime its server states.
MIN_LIFETIME_SECONDS = 5.0
MAX_LIFETIME_SECONDS = 60.0
_HINTS = ("readOnlyHint", "idempotentHint", "destructiveHint")


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The agent gets the server's own bytes, and might read the twin that was not hashed."""
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a key repeats")
    return fields


class Tool:
    def __init__(self, name: str, fields: Fields, from_modern: bool) -> None:
        self.name = name
        self.fields = fields
        self.mirrored: param_headers.Mirrored = {}
        # Why the protocol forbids offering the tool.
        self.defect: str | None = None
        schema = fields.get("inputSchema", wire.NULL)
        if param_headers.ANNOTATION.encode() in bytes(schema):
            try:
                self.mirrored = param_headers.mirrored(wire.plain(schema))
            except ValueError as error:
                self.defect = str(error) if from_modern else None

    @cached_property
    def digest(self) -> str | None:
        try:
            return digest.digest(
                json.loads(wire.encode(self.fields), object_pairs_hook=_unambiguous)
            )
        except ValueError:
            return None

    @cached_property
    def _hints(self) -> dict[str, bool | None]:
        annotations = wire.read(self.fields, "annotations", Fields) or {}
        return {name: wire.read(annotations, name, bool) for name in _HINTS}

    @property
    def is_read_only(self) -> bool:
        return self._hints.get("readOnlyHint") is True

    @property
    def is_unsafe_write(self) -> bool:
        """Whether the tool says that repeating a call could do harm."""
        read_only, idempotent = self._hints.get("readOnlyHint"), self._hints.get("idempotentHint")
        if read_only is True or idempotent is True:
            return False
        return (
            read_only is False or idempotent is False or self._hints.get("destructiveHint") is True
        )


class Catalog:
    def __init__(self, kind: Kind, found: Listing, server: str, limit: int, modern: bool) -> None:
        self.items = found.items
        self.from_modern = modern
        self.tools: dict[str, Tool] = {}
        if kind is listing.TOOLS:
            self.tools = {name: Tool(name, fields, modern) for name, fields in self.items.items()}
        # Prefixed name to the server's own. If two meet, the one that needed no cleaning stays.
        self.own_names: dict[str, str] = {}
        for name in sorted(self.items) if kind.key == "name" else ():
            prefixed = names.prefixed(server, name, limit)
            if prefixed not in self.own_names or prefixed == f"{server}{names.SEPARATOR}{name}":
                self.own_names[prefixed] = name
        # The items as the last client to list them saw them, and what that view depended on.
        self.view: tuple[object, Fields] = (None, {})
        self.renew(found.ttl_seconds)

    def renew(self, ttl_seconds: float) -> None:
        self.fetched = time.monotonic()
        lifetime = min(max(ttl_seconds, MIN_LIFETIME_SECONDS), MAX_LIFETIME_SECONDS)
        self.expires = self.fetched + lifetime
        # Agents have been told that this list is out of date.
        self.announced = False

    def expire(self) -> None:
        self.fetched = self.expires = float("-inf")

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self.expires
