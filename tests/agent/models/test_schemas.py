"""No one tool's schema fails a task."""

import copy
import random

import jsonschema
import pytest

from pillion_runtime.agent.errors import PermanentError
from pillion_runtime.agent.models import schemas
from tests.agent.model import Say, fail
from tests.agent.models.test_providers import each_api

TEXT = {"type": "string"}
EITHER = {
    "type": "object",
    "oneOf": [
        {"properties": {"kind": {"const": "id"}, "id": TEXT}, "required": ["kind", "id"]},
        {"$ref": "#/$defs/by_url"},
    ],
    "$defs": {
        "by_url": {"properties": {"kind": {"const": "url"}, "url": TEXT}, "required": ["kind"]}
    },
}
DATED = {
    "type": "object",
    "properties": {
        "pair": {"type": "array", "items": [TEXT, TEXT], "additionalItems": False},
        "tags": {"type": "array", "required": True},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "items": {"default": {"type": "array"}},
    },
}


def test_a_choice_at_the_root_becomes_one_object_and_a_note():
    flat = schemas.portable(EITHER)
    kinds = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert flat["properties"] == {"kind": kinds, "id": TEXT, "url": TEXT}
    assert flat["required"] == ["kind"]
    assert '{"oneOf": [' in flat["description"]


def test_older_drafts_keep_their_meaning():
    assert schemas.portable(DATED)["properties"] == {
        "pair": {"type": "array", "prefixItems": [TEXT, TEXT], "items": False},
        "tags": {"type": "array", "items": {}},
        "size": {"type": "number", "exclusiveMinimum": 0},
        "items": {"default": {"type": "array"}},
    }


@each_api
async def test_schemas_are_adapted_or_else_left_out_and_not_sent_again(
    provider, model, new_agent, tool_server
):
    server = tool_server(either=None, hopeless=None, dated=None, search=lambda *_: "found")
    hopeless = {"type": "object", "properties": {"a": {"type": "text"}}}
    server.schemas = {"either": EITHER, "dated": DATED, "hopeless": hopeless}
    agent = new_agent({"s": server}, provider)
    assert [await agent.ask(), await agent.ask()] == ["found"] * 2
    assert list(model.requests[-1].tools) == ["s__either", "s__dated", "s__search"]
    assert len(model.refusals) == 1
    (warning,) = agent.warnings
    assert "without the tool s__hopeless" in warning
    del server.schemas["hopeless"]
    await agent.ask()
    assert "s__hopeless" in model.requests[-1].tools


async def test_an_api_that_refuses_every_tool_fails_the_task(model, new_agent, tool_server):
    refusal = fail(400, "Unknown parameter: 'tools[0].function'.")
    model.script = lambda request: refusal if request.tools else Say("a guess")
    agent = new_agent({"s": tool_server(one=None, two=None)})
    for _ in range(2):
        with pytest.raises(PermanentError, match="Unknown parameter"):
            await agent.ask()


def branch(rng, depth):
    names = rng.sample("abc", rng.randrange(3))
    schema = {
        "properties": {name: {"type": rng.choice(("string", "integer"))} for name in names},
        "required": names[: rng.randrange(3)],
    }
    if depth:
        keyword = rng.choice(("anyOf", "oneOf", "allOf"))
        schema[keyword] = [branch(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return schema


def test_a_call_that_fits_a_branch_is_never_asked_for_more_arguments():
    rng = random.Random(18)
    for _ in range(200):
        schema = branch(rng, rng.randint(1, 2))
        given = {name: rng.choice(("x", 1)) for name in rng.sample("abc", rng.randrange(4))}
        if jsonschema.Draft202012Validator(schema).is_valid(given):
            assert set(schemas.portable(schema)["required"]) <= given.keys()


def nonsense(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice((None, True, 1, "array", "#/$defs/items", ["array"], [], {}))
    if rng.random() < 0.3:
        return [nonsense(rng, depth - 1) for _ in range(2)]
    keywords = "type items properties required anyOf allOf $ref $defs not exclusiveMinimum"
    return {key: nonsense(rng, depth - 1) for key in rng.sample(keywords.split(), 4)}


def test_any_schema_gives_a_plain_object_and_is_itself_left_alone():
    rng = random.Random(18)
    endless = {"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}] * 9}}}
    for schema in [endless, *(nonsense(rng, 4) for _ in range(500))]:
        if isinstance(schema, dict):
            before, flat = copy.deepcopy(schema), schemas.portable(schema)
            assert schema == before
            assert flat["type"] == "object"
            assert flat.keys().isdisjoint(("anyOf", "allOf", "not", "$ref"))
