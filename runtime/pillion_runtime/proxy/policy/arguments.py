"""Reads a call's arguments so that a server cannot take them to mean something else.

Servers disagree on which of two equal keys counts, some ignore letter case, and many turn "5" into
5. Arguments that leave room for that are refused, or are kept from the expressions that read them.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from pillion_core.config import Gate, Rule
from pillion_core.errors import ExpectedError
from pillion_core.expressions import outline
from pillion_core.mcp import json_shape, redaction, wire
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.proxy.user import User

MAX_BYTES = 4 << 20
MAX_VALUES = 50_000

_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}
_decode = msgspec.json.Decoder().decode


class Unfit(ExpectedError):
    """The arguments cannot be checked. The message tells the model what to change."""


class Arguments(msgspec.Struct, gc=False):
    """One call's arguments with the fixed ones added, both as they are sent and decoded."""

    data: bytes
    values: dict[str, Any]
    # By argument, why an expression that reads it could be misled.
    doubts: dict[str, str]
    # Whom the call is for.
    user: User | None = None

    def masked(self, names: Sequence[str]) -> Raw:
        if not names:
            return Raw(self.data)
        fields = msgspec.json.decode(self.data, type=Fields)
        return wire.raw({**fields, **dict.fromkeys(names, redaction.MARK)})


class Reader:
    """Owns what a tool's schema and its policy say about the names and types of its arguments."""

    def __init__(
        self, tool: Tool, rules: Sequence[Rule], gates: Sequence[Gate], fixed: Mapping[str, str]
    ) -> None:
        schema = wire.plain(tool.shown(to_modern=True).get("inputSchema", {}))
        properties = schema.get("properties") or {}
        self._types = {name: _declared(declared) for name, declared in properties.items()}
        self._fixed = {name: _typed(text, self._types.get(name)) for name, text in fixed.items()}
        written = (*(rule.require for rule in rules), *(gate.when for gate in gates if gate.when))
        outlines = [outline.of(expression) for expression in written]
        read = {match.argument for gate in gates for match in gate.matches}
        read.update(*(each.arguments for each in outlines))
        # None if an expression can read any argument.
        self._read = None if any(each.reads_any_argument for each in outlines) else read
        self._outer = _Spellings({*read, *fixed, *properties})
        self._inner = _Spellings({key for each in outlines for key in each.inner_keys})
        # Keys that need no closer look, which is all that most calls have.
        self._usual = self._outer.unmistakable()

    def read(self, given: Raw) -> Arguments:
        data = bytes(given)
        if len(data) > MAX_VALUES:
            _check_size(data)
        try:
            values = _decode(data)
            # Each key has a colon, so with no more colons than this none repeats or is nested.
            if data.count(b":") > len(values) or not self._usual.issuperset(values):
                self._check_keys(data)
            if self._fixed:
                values |= self._fixed
                _check_unique(list(values))
                data = wire.encode({**msgspec.json.decode(data, type=Fields), **self._fixed})
        except ValueError:
            raise Unfit("its arguments have a number or a character that cannot be read") from None
        return Arguments(data, values, self._doubts(values))

    def _check_keys(self, data: bytes) -> None:
        objects: list[list[str]] = []
        json.loads(data, object_pairs_hook=lambda pairs: objects.append([key for key, _ in pairs]))
        for keys in objects:
            _check_unique(keys)
            # An object is finished after all that it holds, so the outermost comes last.
            (self._outer if keys is objects[-1] else self._inner).check(keys)

    def _doubts(self, values: dict[str, Any]) -> dict[str, str]:
        doubts = {}
        for name in values if self._read is None else self._read:
            value, declared = values.get(name), self._types.get(name)
            if declared and value is not None and _TYPES[type(value)] not in declared:
                kinds = " or ".join(sorted(declared))
                doubts[name] = f"must be of type {kinds}, as the tool's schema says"
            elif "\0" in name or not is_readable(value):
                doubts[name] = "has a NUL character or too large a number"
        return doubts


class _Spellings:
    """Names that are looked up, which a key must not have in another letter case."""

    def __init__(self, names: set[str]) -> None:
        self._names = names
        self._by_fold = {_folded(name): name for name in names}

    def unmistakable(self) -> frozenset[str]:
        """Names of which no two differ only in case."""
        return frozenset(self._by_fold.values())

    def check(self, keys: Collection[str]) -> None:
        for key in keys if self._names else ():
            if key not in self._names and (name := self._by_fold.get(_folded(key))):
                raise Unfit(f"its arguments have the key {quoted(key)}; write {quoted(name)}")


def quoted(name: str) -> str:
    return f'"{visible(name, limit=80)}"'


def _folded(key: str) -> str:
    """Java and .NET also take the Turkish dotless and dotted i for an i."""
    return key.lower() if key.isascii() else key.replace("\u0130", "i").upper().casefold()


def _check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES or json_shape.larger_than(data, MAX_VALUES):
        raise Unfit(
            f"its arguments have more than {MAX_BYTES >> 20} MiB or {MAX_VALUES} values, "
            "the most that can be checked; split it into smaller calls"
        )


def _check_unique(keys: list[str]) -> None:
    seen = set()
    for key in keys:
        if (folded := _folded(key)) in seen:
            raise Unfit(f"its arguments have the key {quoted(key)} twice, or in two letter cases")
        seen.add(folded)


def _declared(schema: Any) -> frozenset[str] | None:
    """The JSON types that a property's schema allows, if it says so plainly."""
    match schema:
        case {"type": str(kind)}:
            return frozenset({"number" if kind == "integer" else kind})
        case {"type": list(kinds)}:
            choices = [_declared({"type": kind}) for kind in kinds]
        case {"anyOf": list(schemas)} | {"oneOf": list(schemas)}:
            choices = list(map(_declared, schemas))
        case _:
            return None
    return frozenset[str]().union(*filter(None, choices)) if all(choices) else None


def _typed(text: str, declared: frozenset[str] | None) -> Any:
    """A fixed value is text, unless the tool takes no text there and it is JSON that fits."""
    if not declared or "string" in declared:
        return text
    value = wire.decode(Raw(text.encode()), object)
    return value if _TYPES.get(type(value)) in declared else text


def is_readable(value: Any) -> bool:
    """Whether CEL would get all of it as it is."""
    if isinstance(value, str):
        return "\0" not in value
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    if isinstance(value, dict):
        return all(map(is_readable, [*value, *value.values()]))
    return not isinstance(value, list) or all(map(is_readable, value))
