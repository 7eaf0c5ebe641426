"""Mcp-Param headers: arguments that a tool's schema asks to have repeated for gateways."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Raw

from pillion_core import headers
from pillion_core.mcp import protocol, wire

ANNOTATION = "x-mcp-header"
# Header name to the path of its argument.
Mirrored = dict[str, tuple[str, ...]]

_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("$defs", "definitions", "dependentSchemas", "patternProperties", "properties")
_NUMBER = re.compile(r"-?[0-9]{1,64}(\.[0-9]{1,64})?")


def mirrored(schema: Any) -> Mirrored:
    """Raises ValueError for an annotation that the protocol does not allow."""
    found: Mirrored = {}
    seen = set()
    for path, node in _schemas(schema, ()):
        if ANNOTATION not in node:
            continue
        token = node[ANNOTATION]
        if not path or node.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"its {ANNOTATION} is not on a string, integer or boolean property")
        if not isinstance(token, str) or headers.problem(token, "") or token.lower() in seen:
            raise ValueError(f"its {ANNOTATION} is not a valid header name, or not unique")
        seen.add(token.lower())
        found[f"Mcp-Param-{token}"] = path
    return found


def _schemas(
    node: Any, path: tuple[str, ...] | None
) -> Iterator[tuple[tuple[str, ...] | None, dict[str, Any]]]:
    """Each subschema, with its path if only `properties` lead to it."""
    if isinstance(node, list):
        for item in node:
            yield from _schemas(item, None)
    elif isinstance(node, dict):
        yield path, node
        for keyword, value in node.items():
            if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                for name, child in value.items():
                    direct = path is not None and keyword == "properties"
                    yield from _schemas(child, (*(path or ()), name) if direct else None)
            elif keyword not in _DATA_KEYWORDS:
                yield from _schemas(value, None)


def argument(arguments: Raw | None, path: tuple[str, ...]) -> str | Decimal | None:
    """The argument at `path`, as text or as an exact number, if a header can carry it."""
    value = arguments
    for key in path:
        if value is None or not wire.is_object(value):
            return None
        value = wire.strict_object(value, "arguments", known=(key,)).get(key)
    literal = bytes(value or wire.NULL).decode()
    if literal in ("true", "false"):
        return literal
    if _NUMBER.fullmatch(literal):
        return Decimal(literal)
    return wire.decode(value or wire.NULL, str)


def derive(mirror: Mirrored, arguments: Raw | None) -> dict[str, str]:
    values = {name: argument(arguments, path) for name, path in mirror.items()}
    return {name: _render(value) for name, value in values.items() if value is not None}


def agrees(header: str | None, value: str | Decimal | None) -> bool:
    if header is None or value is None:
        return header is None and value is None
    text = protocol.from_header(header)
    if isinstance(value, Decimal) and text and _NUMBER.fullmatch(text):
        return Decimal(text) == value
    return text == value


def _render(value: str | Decimal) -> str:
    if isinstance(value, str):
        return protocol.to_header(value)
    return str(int(value)) if value == int(value) else format(value, "f")
