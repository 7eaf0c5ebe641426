"""What a server listed, under its own names and under the prefixed ones."""

import hashlib
from collections.abc import Callable, Iterator
from weakref import WeakValueDictionary

from pillion_core import conventions
from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import definitions, names, wire
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.policy.terms import PLAIN, Terms

_in_use: WeakValueDictionary[object, "Catalog"] = WeakValueDictionary()


def bytes_in_use() -> int:
    return sum(catalog.size for catalog in _in_use.values())


class Catalog:
    """Owns one list's items. Sessions and accounts that were given the same list share it."""

    # It is the proxy's own, for a user who has yet to log in.
    is_stand_in = False

    def __init__(
        self, kind: Kind, items: dict[str, Fields], server: str, limit: int, from_modern: bool
    ) -> None:
        self.items = items
        self.size = sum(len(value) for fields in items.values() for value in fields.values())
        self.tools: dict[str, Tool] = {}
        # Why each prompt or resource that is left out of `items` cannot be offered.
        self.defects: dict[str, str] = {}
        if kind is listing.TOOLS:
            self.tools = {name: Tool(name, fields, from_modern) for name, fields in items.items()}
        else:
            self._repair(definitions.prompt if kind is listing.PROMPTS else definitions.resource)
        # Prefixed name to the server's own. If two meet, the one that needed no cleaning stays.
        self.own_names: dict[str, str] = {}
        for name in sorted(self.items) if kind.key == "name" else ():
            prefixed = names.prefixed(server, name, limit)
            if prefixed not in self.own_names or prefixed == f"{server}{names.SEPARATOR}{name}":
                self.own_names[prefixed] = name
        # The items as the last caller to list them saw them, and what that view depended on.
        self.view: tuple[object, Fields] = (None, {})

    @classmethod
    def of(
        cls, kind: Kind, items: dict[str, Fields], server: str, limit: int, from_modern: bool
    ) -> "Catalog":
        key = kind, server, limit, from_modern, hashlib.sha256(wire.encode(items)).digest()
        return _in_use.get(key) or _in_use.setdefault(
            key, cls(kind, items, server, limit, from_modern)
        )

    @classmethod
    def stand_in(cls, kind: Kind, server: str, limit: int) -> "Catalog":
        """What a user sees of a server before logging in: a tool that gives the link."""
        if known := _in_use.get((kind, server, limit)):
            return known
        tool = {
            "name": conventions.LOGIN_TOOL,
            "description": f"Gives the link at which the user logs in to {server}. "
            "Its tools are listed once they have.",
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": True},
        }
        fields = {key: wire.raw(value) for key, value in tool.items()}
        items = {conventions.LOGIN_TOOL: fields} if kind is listing.TOOLS else {}
        made = _in_use[kind, server, limit] = cls(kind, items, server, limit, True)
        made.is_stand_in = True
        return made

    def offered(self, grant: Grant, *, is_prefixed: bool) -> Iterator[tuple[str, Tool, Terms]]:
        """Each name that the pod may call, with its tool and its terms."""
        usual = self.own_names.items() if is_prefixed else ((name, name) for name in self.tools)
        if self.is_stand_in:
            yield from ((name, self.tools[own], PLAIN) for name, own in usual)
            return
        for name, own in usual:
            # An alias takes the place of a tool that has the same name.
            if name not in grant.aliases and (terms := grant.terms(self.tools[own])):
                yield name, self.tools[own], terms
        for alias, entry in grant.aliases.items():
            if (tool := self.tools.get(entry.tool)) and (terms := grant.terms(tool, alias)):
                yield alias, tool, terms

    def _repair(self, repaired: Callable[[Fields], Fields]) -> None:
        listed, self.items = self.items, {}
        for name, fields in listed.items():
            try:
                self.items[name] = repaired(fields)
            except definitions.Defect as defect:
                self.defects[name] = f"its {defect}, so clients would reject the whole list"
