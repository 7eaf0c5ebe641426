"""The digest that pins a tool's definition."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import rfc8785

# What a model reads. The rest (`_meta`, `icons`, `execution`) differs between protocol eras.
PINNED_FIELDS = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")

_FOLDED = {field.casefold() for field in PINNED_FIELDS}
_WRAPPED_REFERENCE = re.compile(r'("\$(?:ref|dynamicRef)": "#)/properties/result')


def definition(tool: Mapping[str, Any]) -> dict[str, Any]:
    """The pinned part of a tool, as its server names it."""
    pinned = {field: tool[field] for field in PINNED_FIELDS if tool.get(field) is not None}
    if "outputSchema" in pinned:
        pinned["outputSchema"] = _unwrapped(pinned["outputSchema"])
    return pinned


def digest(tool: Mapping[str, Any]) -> str | None:
    """SHA-256 of the definition as RFC 8785 JSON, or None if it has no canonical form."""
    # A reader that ignores letter case would take such a key for the pinned one.
    if any(key.casefold() in _FOLDED and key not in PINNED_FIELDS for key in tool):
        return None
    # RFC 8785 reads every number as a double, and schemas often have bounds such as 2^63 - 1.
    doubles = json.loads(json.dumps(definition(tool)), parse_int=float)
    try:
        return "sha256:" + hashlib.sha256(rfc8785.dumps(doubles)).hexdigest()
    except rfc8785.CanonicalizationError:
        return None


def _unwrapped(schema: Any) -> Any:
    """The legacy era knows only object output, so there the TypeScript SDK wraps any other."""
    match schema:
        case {"properties": {"result": dict() as inner}} if inner.get("type") != "object":
            dialect = {key: value for key, value in inner.items() if key == "$schema"}
            wrapper = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
            if schema == {**dialect, **wrapper}:
                return json.loads(_WRAPPED_REFERENCE.sub(r"\1", json.dumps(inner)))
    return schema
