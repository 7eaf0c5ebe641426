"""Holds an answer to an Agent's `outputSchema`, which many compatible servers accept and ignore.

The check covers the keywords that give JSON its shape. The others are left to the provider.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from pillion_core.text import visible
from pillion_runtime.agent.errors import TaskError

_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL | re.IGNORECASE)
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


def instruction(schema: dict[str, Any]) -> str:
    """For an API that will not enforce this schema."""
    return f"Give your final answer as JSON alone, which fits this schema: {json.dumps(schema)}"


def checked(text: str, schema: dict[str, Any]) -> str:
    """The answer without a code fence round it. Raises `TaskError` unless it fits."""
    text = match[1] if (match := _FENCED.fullmatch(text.strip())) else text
    try:
        misfit = next(_misfits(json.loads(text, parse_constant=int), schema, "the answer"), None)
    except (ValueError, RecursionError):
        misfit = "it is not JSON"
    if misfit:
        why = visible(misfit, limit=300)
        raise TaskError(f"the model's answer does not fit the Agent's outputSchema: {why}")
    return text.strip()


def _misfits(value: object, schema: object, place: str) -> Iterator[str]:
    if not isinstance(schema, dict):
        if schema is False:
            yield f"{place} is not allowed"
        return
    types = [schema["type"]] if isinstance(schema.get("type"), str) else _listed(schema, "type")
    if types and not any(_is(value, str(each)) for each in types):
        yield f"{place} must be of type {' or '.join(map(str, types))}"
    choices = [schema["const"]] if "const" in schema else _listed(schema, "enum")
    if choices and value not in choices:
        yield f"{place} is none of the allowed values"
    forms = _listed(schema, "anyOf") or _listed(schema, "oneOf")
    if forms and all(next(_misfits(value, form, place), None) for form in forms):
        yield f"{place} has none of the allowed forms"
    for form in _listed(schema, "allOf"):
        yield from _misfits(value, form, place)
    if isinstance(value, dict):
        yield from _misfits_of_fields(value, schema, place)
    elif isinstance(value, list) and "prefixItems" not in schema:
        for index, item in enumerate(value):
            yield from _misfits(item, schema.get("items"), f"{place}[{index}]")


def _misfits_of_fields(value: dict[str, Any], schema: dict[str, Any], place: str) -> Iterator[str]:
    for name in _listed(schema, "required"):
        if str(name) not in value:
            yield f"{place} lacks {name}"
    known = schema.get("properties")
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    for name, item in value.items():
        own = known.get(name, others) if isinstance(known, dict) else others
        yield from _misfits(item, own, f"{place}.{name}")


def _is(value: object, name: str) -> bool:
    if name == "integer":
        return type(value) is int or (isinstance(value, float) and value.is_integer())
    return name not in _TYPES or type(value) in _TYPES[name]


def _listed(schema: dict[str, Any], key: str) -> list[Any]:
    found = schema.get(key)
    return found if isinstance(found, list) else []
