"""Rewrites the parts of a tool's schema that providers refuse. Any other schema stays as it is.

The result may allow more than the original did. The server still checks each call.
"""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_CHOICES = ("anyOf", "oneOf")
_NOT_AT_ROOT = (*_CHOICES, "allOf", "enum", "const", "not", "$ref")
# The keywords that hold schemas: one or a list of them, and an object of them.
_NESTED = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *(*_CHOICES, "allOf", "not", "if", "then", "else"),
)
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# References can form a cycle, or multiply.
_MAX_BRANCHES = 100
_MAX_NOTE_LENGTH = 1000


def portable(schema: Schema) -> Schema:
    # MCP lets a tool with no arguments leave out `properties`, and OpenAI does not.
    root = {"properties": {}, **schema, "type": "object"}
    if not root.keys().isdisjoint(_NOT_AT_ROOT):
        root = _flattened(root)
    current: Schema = _current(root)
    return current


def _flattened(root: Schema) -> Schema:
    """One object with the properties of all branches. The model reads the rest as a note."""
    variants: dict[str, list[Any]] = {}
    required = _collect(root, root, variants, iter(range(_MAX_BRANCHES)))
    flat = {key: value for key, value in root.items() if key not in _NOT_AT_ROOT}
    flat["properties"] = {
        name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()
    }
    flat["required"] = [name for name in variants if name in required]
    rest = json.dumps({key: root[key] for key in _NOT_AT_ROOT if key in root}, ensure_ascii=False)
    if len(rest) <= _MAX_NOTE_LENGTH:
        note = f"The arguments must also match this schema: {rest}"
        flat["description"] = f"{root.get('description') or ''} {note}".strip()
    return flat


def _collect(
    schema: Any, root: Schema, variants: dict[str, list[Any]], budget: Iterator[int]
) -> set[str]:
    """Adds a branch's properties to `variants`, and returns the names that it always requires."""
    if not isinstance(schema, dict) or next(budget, None) is None:
        return set()
    for name, definition in _as(dict, schema.get("properties")).items():
        if definition not in variants.setdefault(name, []):
            variants[name].append(definition)
    required = {name for name in _as(list, schema.get("required")) if isinstance(name, str)}
    for branch in [*_as(list, schema.get("allOf")), _referred_to(schema, root)]:
        required |= _collect(branch, root, variants, budget)
    for keyword in _CHOICES:
        if each := [_collect(b, root, variants, budget) for b in _as(list, schema.get(keyword))]:
            required |= set.intersection(*each)
    return required


def _referred_to(schema: Schema, root: Schema) -> Any:
    match _as(str, schema.get("$ref")).split("/"):
        case ["#", ("$defs" | "definitions") as section, name]:
            return _as(dict, root.get(section)).get(name)
    return None


def _current(schema: Any) -> Any:
    """The schema in the words of draft 2020-12, which Anthropic insists on."""
    if isinstance(schema, list):
        return [_current(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    if schema.get("type") == "array" or "array" in _as(list, schema.get("type")):
        # OpenAI refuses an array whose items are not described.
        schema.setdefault("items", {})
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for keyword, value in schema.items():
        if keyword in _NESTED:
            schema[keyword] = _current(value)
        elif keyword in _BY_NAME and isinstance(value, dict):
            schema[keyword] = {name: _current(each) for name, each in value.items()}
    return schema


def _as(kind: type, value: object) -> Any:
    """The value, or an empty one if it is of another type."""
    return value if isinstance(value, kind) else kind()
