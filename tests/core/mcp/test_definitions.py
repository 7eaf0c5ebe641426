"""Whatever a server lists, a strict client accepts what is left of it."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import methods

from pillion_core.mcp import definitions, wire

ODD = st.sampled_from([None, True, 0, 2.5, "", "object", "true", [], {}, ["a"], [{}], {"a": 1}])


def objects(**fields):
    return st.fixed_dictionaries({}, optional={name: value | ODD for name, value in fields.items()})


SCHEMA = objects(type=st.just("object"), properties=objects(a=st.just({})), required=st.just(["a"]))
ICONS = st.lists(objects(src=st.just("a:b"), sizes=ODD, theme=ODD), max_size=2)
COMMON = {"title": ODD, "description": ODD, "icons": ICONS, "_meta": ODD}
HINTS = objects(title=ODD, readOnlyHint=ODD, destructiveHint=ODD)
TOOLS = objects(**COMMON, inputSchema=SCHEMA, outputSchema=SCHEMA, annotations=HINTS, execution=ODD)
PROMPTS = objects(
    **COMMON, arguments=st.lists(objects(name=st.just("a"), required=ODD), max_size=2)
)
RESOURCES = objects(**COMMON, name=ODD, size=ODD, annotations=objects(priority=ODD, audience=ODD))


def fields_of(item):
    return msgspec.json.decode(json.dumps(item), type=wire.Fields)


def legacy_tool(fields):
    return definitions.tool(fields, any_output=False)


@pytest.mark.parametrize(
    ("kind", "repair", "items", "key"),
    [
        ("tools", legacy_tool, TOOLS, {"name": "a"}),
        ("prompts", definitions.prompt, PROMPTS, {"name": "a"}),
        ("resources", definitions.resource, RESOURCES, {"uri": "a:b"}),
    ],
)
@given(data=st.data())
def test_the_official_sdk_accepts_every_definition_that_is_not_withheld(
    kind, repair, items, key, data
):
    try:
        repaired = repair(fields_of({**data.draw(items), **key}))
    except definitions.Defect:
        return
    methods.validate_server_result(f"{kind}/list", "2025-11-25", {kind: [wire.plain(repaired)]})
    assert wire.plain(repair(fields_of(wire.plain(repaired)))) == wire.plain(repaired)


def test_a_sound_definition_is_left_as_it_is():
    sound = fields_of({"name": "a", "inputSchema": {"type": "object"}, "x-own": [1]})
    assert legacy_tool(sound) is sound


@pytest.mark.parametrize("schema", [7, [1], {"type": "string"}, {"properties": {"a": 7}}])
def test_a_schema_with_no_single_meaning_is_a_defect(schema):
    with pytest.raises(definitions.Defect, match="inputSchema"):
        legacy_tool(fields_of({"name": "a", "inputSchema": schema}))
