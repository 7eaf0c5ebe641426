"""Typed reading of a mapping that a person typed, in whichever spelling their client uses."""

import re
from decimal import Decimal
from typing import Any

from pillion_cli.files.clients.entry import EntryError
from pillion_core.text import visible

MAX_TEXT = 64 << 10
MAX_ITEMS = 2000
_MAX_SECONDS = 10**9
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def folded(key: str) -> str:
    """The same for mcpServers, mcp_servers and "MCP Servers"."""
    return re.sub(r"[-_\s]", "", key).lower()


def quoted(name: str) -> str:
    return f'"{visible(name, limit=80)}"'


def as_text(value: Any, place: str) -> str:
    """Text that can be an argument or a variable. A number or a boolean is taken as it is spelt."""
    if not isinstance(value, str | int | Decimal):
        raise EntryError(f"{place} must be text")
    if isinstance(value, int) and value.bit_length() > 1024:
        raise EntryError(f"{place} is too long a number; put it in quotes")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > MAX_TEXT:
        raise EntryError(f"{place} is longer than {MAX_TEXT:,} characters")
    if re.search("[\0\ud800-\udfff]", text):
        raise EntryError(f"{place} holds a NUL character, or something that is not Unicode")
    return text


class Fields:
    """A mapping whose keys are found in any spelling. It knows which keys nobody asked for."""

    def __init__(self, mapping: Any, place: str) -> None:
        if not isinstance(mapping, dict):
            raise EntryError(f"{place} must be a mapping, in {{ }}")
        self._items: dict[str, list[tuple[str, Any]]] = {}
        self._asked: set[str] = set()
        for key, value in mapping.items():
            if value is not None:
                self._items.setdefault(folded(key), []).append((key, value))

    def __contains__(self, key: str) -> bool:
        return folded(key) in self._items

    def get(self, *keys: str) -> Any:
        """The value under any of these keys, which all mean the same."""
        self._asked.update(map(folded, keys))
        found = [item for key in keys for item in self._items.get(folded(key), ())]
        for key, value in found[1:]:
            if value != found[0][1]:
                raise EntryError(f"{quoted(found[0][0])} and {quoted(key)} differ; keep one")
        return found[0][1] if found else None

    def unasked(self) -> dict[str, Any]:
        return dict(items[0] for key, items in self._items.items() if key not in self._asked)

    def text(self, *keys: str) -> str:
        value = self.get(*keys)
        return "" if value is None else as_text(value, keys[0]).strip()

    def flag(self, key: str) -> bool | None:
        if not (text := self.text(key).lower()):
            return None
        if text not in _FLAGS:
            raise EntryError(f"{key} must be true or false")
        return _FLAGS[text]

    def number(self, *keys: str) -> float | None:
        """A number above zero. Zero means none, as it does to clients."""
        value = self.get(*keys)
        text = "?" if isinstance(value, float | dict | list) else self.text(*keys) or "0"
        if not re.fullmatch(r"[0-9]+(\.[0-9]*)?", text) or float(text) > _MAX_SECONDS:
            raise EntryError(f"{keys[0]} must be a number from 0 to {_MAX_SECONDS:,}")
        return float(text) or None

    def items(self, *keys: str) -> list[Any]:
        value = self.get(*keys)
        if not isinstance(value, list | None):
            raise EntryError(f"{keys[0]} must be a list, in [ ]")
        if len(value or ()) > MAX_ITEMS:
            raise EntryError(f"{keys[0]} has more than {MAX_ITEMS:,} items")
        return value or []

    def texts(self, *keys: str) -> list[str]:
        return [as_text(item, f"each item of {keys[0]}") for item in self.items(*keys)]

    def names(self, *keys: str) -> list[str] | None:
        """A list of names. None means that it is absent, which differs from empty."""
        if self.get(*keys) is None:
            return None
        return list(filter(None, map(str.strip, self.texts(*keys))))

    def pairs(self, *keys: str) -> dict[str, str]:
        value = self.get(*keys) or {}
        if not isinstance(value, dict):
            raise EntryError(f"{keys[0]} must be a mapping, in {{ }}")
        if len(value) > MAX_ITEMS:
            raise EntryError(f"{keys[0]} has more than {MAX_ITEMS:,} items")
        return {
            as_text(name, keys[0]).strip(): as_text(item, f"{keys[0]} {quoted(name)}")
            for name, item in value.items()
            if item is not None
        }

    def section(self, *keys: str) -> "Fields":
        return Fields(self.get(*keys) or {}, keys[0])
