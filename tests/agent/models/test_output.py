"""An Agent's `outputSchema` reaches each API in its own form, and the answer is held to it."""

import contextlib
import json
import random

import jsonschema
import pytest

from pillion_runtime.agent.errors import TaskError
from pillion_runtime.agent.models import output
from pillion_runtime.agent.tools.sidecar import AgentPage, SidecarToolbox
from tests.agent.model import Say, fail, steps

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def bound(new_agent, tool_server, monkeypatch):
    async def page(*_):
        return AgentPage("Count.", output_schema=SCHEMA)

    monkeypatch.setattr(SidecarToolbox, "agent", page)
    url = tool_server("legacy").url
    return lambda provider: new_agent(provider=provider, AGENT_MCP_URL=url)


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("anthropic", ("output_config", "format")),
        ("openai", ("response_format", "json_schema")),
        ("openai-responses", ("text", "format")),
    ],
)
async def test_each_api_is_given_the_schema(bound, model, provider, path):
    model.script = steps(Say('{"n": 3}'))
    assert await bound(provider).ask() == '{"n": 3}'
    assert model.requests[0].body[path[0]][path[1]]["schema"] == SCHEMA


async def test_a_schema_that_the_api_refuses_goes_into_the_prompt_and_is_still_checked(
    bound, model
):
    def script(request):
        if "response_format" in request.body:
            return fail(400, "Invalid schema for response_format 'answer'")
        return Say(f"```json\n{request.prompt}\n```")

    model.script, agent = script, bound("openai")
    assert await agent.ask('{"n": 3}') == '{"n": 3}'
    assert json.dumps(SCHEMA) in model.requests[-1].system
    with pytest.raises(TaskError, match=r"outputSchema: the answer\.n must be of type integer"):
        await agent.ask('{"n": "3"}')
    with pytest.raises(TaskError, match="outputSchema: it is not JSON"):
        await agent.ask('{"n": NaN}')


def any_value(rng, depth=2):
    plain = [None, True, 2, 2.0, 2.5, "a", "b"]
    if not depth or rng.random() < 0.4:
        return rng.choice(plain)
    items = [any_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([items, dict(zip(rng.sample("abc", 2), items, strict=False))])


def any_schema(rng, depth=2):
    if not depth:
        return rng.choice([{}, {"type": "string"}, {"type": ["integer", "null"]}])
    keywords = {
        "type": rng.choice(["object", "array", "number", "integer", "boolean"]),
        "enum": ["a", None, 2],
        "required": ["a"],
        "properties": {"a": any_schema(rng, depth - 1)},
        "additionalProperties": rng.choice([False, any_schema(rng, 0)]),
        "items": any_schema(rng, depth - 1),
        "anyOf": [any_schema(rng, 0), any_schema(rng, 0)],
        "allOf": [any_schema(rng, 0)],
    }
    return dict(rng.sample(list(keywords.items()), 2))


def test_the_check_agrees_with_a_full_validator_on_the_keywords_that_it_knows():
    rng = random.Random(1)
    for _ in range(1000):
        schema, value, fits = any_schema(rng), any_value(rng), False
        with contextlib.suppress(TaskError):
            fits = bool(output.checked(json.dumps(value), schema))
        assert fits == jsonschema.Draft202012Validator(schema).is_valid(value), (schema, value)
