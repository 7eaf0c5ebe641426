"""Makes a listed tool, prompt or resource one that a strict client accepts.

The official SDKs reject a whole list over one bad item. So a flaw that has one meaning is repaired,
such as a null for an absent field, and any other flaw is reported as a `Defect`. A sound
definition comes back as the same object, and a sound field keeps its bytes.
"""

from collections.abc import Callable, Mapping

from msgspec import Raw

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields

# Returns a field's value or its repair, or None to leave the field out.
Rule = Callable[[Raw], Raw | None]

_OBJECT_TYPE = Raw(b'"object"')
_TRUTH = {b"true": True, b"false": False, b"1": True, b"0": False}


class Defect(ValueError):
    """The definition cannot be offered. The text continues "its ..." and quotes no value."""


def tool(fields: Fields, *, any_output: bool) -> Fields:
    """`any_output` is for the modern era, where structured output need not be an object."""
    if fields.get("inputSchema", wire.NULL) == wire.NULL:
        fields = {**fields, "inputSchema": Raw(b"{}")}
    output = _any_schema if any_output else _optional(_output_schema_of_object)
    return _fitted(fields, {**_TOOL, "outputSchema": output})


def prompt(fields: Fields) -> Fields:
    return _fitted(fields, _PROMPT)


def resource(fields: Fields) -> Fields:
    """For a resource or a template. One without a name is named by its URI."""
    if fields.get("name", wire.NULL) == wire.NULL:
        fields = {**fields, "name": fields.get("uri") or fields["uriTemplate"]}
    return _fitted(fields, _RESOURCE)


def _fitted(fields: Fields, rules: Mapping[str, Rule]) -> Fields:
    repairs = {}
    for key in fields.keys() & rules.keys():
        try:
            fitted = None if fields[key] == wire.NULL else rules[key](fields[key])
        except Defect as defect:
            raise Defect(f"{key} {defect}") from None
        if fitted is not fields[key]:
            repairs[key] = fitted
    if not repairs:
        return fields
    return {key: value for key, value in {**fields, **repairs}.items() if value is not None}


def _members(value: Raw) -> Fields:
    # PHP writes an empty object as an empty list.
    members = {} if value == Raw(b"[]") else wire.decode(value, Fields)
    if members is None:
        raise Defect("is not an object")
    return members


def _object(rules: Mapping[str, Rule], needs: str | None = None) -> Rule:
    def fit(value: Raw) -> Raw:
        members = _members(value)
        fitted = _fitted(members, rules)
        if needs and needs not in fitted:
            raise Defect(f"has no {needs}")
        return value if fitted is members and wire.is_object(value) else wire.raw(fitted)

    return fit


def _list_of(rule: Rule) -> Rule:
    def fit(value: Raw) -> Raw:
        items = [] if value == Raw(b"{}") else wire.decode(value, list[Raw])
        if items is None:
            raise Defect("is not a list")
        fitted = [rule(item) for item in items]
        return value if fitted == items and not wire.is_object(value) else wire.raw(fitted)

    return fit


def _optional(rule: Rule) -> Rule:
    """For a field that the item works without, so that a flawed one is left out."""

    def fit(value: Raw) -> Raw | None:
        try:
            return rule(value)
        except Defect:
            return None

    return fit


def _text(value: Raw) -> Raw:
    if memoryview(value)[0] != ord('"'):
        raise Defect("has something other than text")
    return value


def _one_of(*choices: str) -> Rule:
    def fit(value: Raw) -> Raw:
        if wire.decode(value, str) not in choices:
            raise Defect(f"is not one of {', '.join(choices)}")
        return value

    return fit


def _flag(value: Raw) -> Raw:
    if wire.decode(value, bool) is not None:
        return value
    if (truth := _TRUTH.get(bytes(value).strip(b'"').lower())) is None:
        raise Defect("is neither true nor false")
    return wire.raw(truth)


def _size(value: Raw) -> Raw | None:
    return None if wire.decode(value, int) is None else value


def _priority(value: Raw) -> Raw | None:
    number = wire.decode(value, float)
    return value if number is not None and 0 <= number <= 1 else None


def _property(value: Raw) -> Raw | None:
    """The TypeScript SDK takes only objects here, so true and false become their equals."""
    if (truth := wire.decode(value, bool)) is not None:
        return Raw(b"{}" if truth else b'{"not":{}}')
    return Raw(b"{}") if value == wire.NULL else _ANY_OBJECT(value)


def _properties(value: Raw) -> Raw:
    members = _members(value)
    if wire.is_object(value) and all(map(wire.is_object, members.values())):
        return value
    try:
        return wire.raw({name: _property(schema) for name, schema in members.items()})
    except Defect:
        raise Defect("holds something other than a schema") from None


def _required(value: Raw) -> Raw | None:
    """Draft 3 of JSON Schema had a flag here, which says nothing of the properties."""
    if wire.decode(value, bool) is not None:
        return None
    return wire.raw([value]) if wire.decode(value, str) else _list_of(_text)(value)


def _object_type(value: Raw) -> Raw:
    if value == _OBJECT_TYPE:
        return value
    named = wire.decode(value, list[str]) or [wire.decode(value, str) or ""]
    if "object" not in map(str.lower, named):
        raise Defect('is not "object"')
    return _OBJECT_TYPE


def _object_schema(value: Raw) -> Raw:
    if (text := wire.decode(value, str)) is not None:
        # The server has encoded its schema twice.
        value = Raw(text.strip().encode() or b"{}")
    members = _members(value)
    fitted = _fitted(members, _SCHEMA)
    if fitted is members and "type" in members:
        return value
    return wire.raw({"type": _OBJECT_TYPE, **fitted})


def _input_schema(value: Raw) -> Raw:
    return _object_schema(Raw(b"{}") if value == Raw(b"true") else value)


def _output_schema_of_object(value: Raw) -> Raw:
    """A schema with no type may describe something else, so none is assumed for it."""
    if "type" not in _members(value):
        raise Defect("has no type")
    return _object_schema(value)


_ANY_OBJECT = _object({})
_any_schema = _optional(_object({"$schema": _optional(_text)}))
_SCHEMA: dict[str, Rule] = {
    "$schema": _optional(_text),
    "type": _object_type,
    "properties": _properties,
    "required": _required,
}
_ICON: dict[str, Rule] = {
    "src": _text,
    "mimeType": _optional(_text),
    "sizes": _optional(_list_of(_text)),
    "theme": _optional(_one_of("dark", "light")),
}
_COMMON: dict[str, Rule] = {
    "name": _text,
    "title": _optional(_text),
    "description": _text,
    "icons": _optional(_list_of(_object(_ICON, needs="src"))),
    "_meta": _optional(_ANY_OBJECT),
}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_TOOL: dict[str, Rule] = {
    **_COMMON,
    "inputSchema": _input_schema,
    "annotations": _object({"title": _optional(_text), **dict.fromkeys(_HINTS, _flag)}),
    "execution": _optional(_object({"taskSupport": _one_of("forbidden", "optional", "required")})),
}
_PROMPT: dict[str, Rule] = {
    **_COMMON,
    "arguments": _list_of(_object({**_COMMON, "required": _flag}, needs="name")),
}
_RESOURCE_ANNOTATIONS: dict[str, Rule] = {
    "audience": _optional(_list_of(_one_of("assistant", "user"))),
    "lastModified": _optional(_text),
    "priority": _priority,
}
_RESOURCE: dict[str, Rule] = {
    **_COMMON,
    "mimeType": _optional(_text),
    "size": _size,
    "annotations": _optional(_object(_RESOURCE_ANNOTATIONS)),
}
