"""What today's APIs ask of a client: the right endpoint, unchanged turns and marks for caching."""

import mcp_types as types
import pytest

from pillion_runtime.agent import metrics
from pillion_runtime.agent.errors import PermanentError, TaskError
from tests.agent.model import CACHED_TOKENS, Raw, Say, call, fail, search_then_answer, steps
from tests.agent.models.test_providers import PNG, each_api, returning

SEARCH = call(("s__search", {"query": "q"}))


async def test_a_model_that_needs_responses_gets_it_unless_the_api_is_chosen(
    model, new_agent, tool_server
):
    servers = {"s": tool_server()}
    agent = new_agent(servers, AGENT_MODEL="gpt-6.2-sol")
    assert [await agent.ask("a"), await agent.ask("b")] == ["found a", "found b"]
    assert len(model.refusals) == 1
    assert {request.body["store"] for request in model.requests} == {False}
    assert len({request.body["prompt_cache_key"] for request in model.requests}) == 1
    with pytest.raises(PermanentError, match="Use /v1/responses"):
        await new_agent(servers, "openai-chat", AGENT_MODEL="gpt-6.2-sol").ask()


async def test_a_response_that_failed_is_tried_again(model, new_agent):
    failed = {"status": "failed", "error": {"code": "server_error"}, "output": []}
    model.script = lambda _: Raw(200, failed)
    with pytest.raises(TaskError, match="server_error") as caught:
        await new_agent(provider="openai-responses").ask()
    assert not isinstance(caught.value, PermanentError)


@pytest.mark.parametrize("thinks", [True, False])
async def test_the_tools_are_fixed_once_the_model_has_thought(
    thinks, model, new_agent, tool_server
):
    def swap(*_):
        server.tools = {"added": None}
        return "swapped"

    server = tool_server(swap=swap)
    model.script = steps(*[Say("Now.", [("s__swap", {})], thinks=thinks)] * 2)
    answer = await new_agent({"s": server}, "anthropic").ask()
    assert answer == "Error: There is no tool named s__swap."
    assert list(model.requests[-1].tools) == ["s__swap" if thinks else "s__added"]
    assert model.refusals == []


async def test_blank_text_goes_back_until_the_api_refuses_it(model, new_agent, tool_server):
    agent = new_agent({"s": tool_server()}, "anthropic")
    await agent.ask()
    assert model.requests[-1].body["messages"][1]["content"][1] == {"type": "text", "text": ""}
    model.script = steps(*[Say(calls=SEARCH.calls, thinks=False)] * 3)
    assert await agent.ask() == "found q"
    assert model.refusals == ["text is blank"]


async def test_only_images_that_no_thinking_is_bound_to_are_dropped(model, new_agent, tool_server):
    good, bad = (types.ImageContent(data=PNG, mime_type=f"image/{t}") for t in ("png", "gif"))
    server = tool_server(good=returning(good), bad=returning(bad))
    model.script = steps(call(("s__good", {})), call(("s__bad", {})), call(("s__good", {})))
    assert await new_agent({"s": server}, "anthropic").ask() == "[Image 1]"
    assert model.requests[-1].images == ["image/png"] * 2


@each_api
async def test_tokens_from_the_cache_are_counted(provider, new_agent, tool_server):
    def counted():
        return next(iter(metrics.CACHED_TOKENS.collect())).samples[0].value

    agent, before = new_agent({"s": tool_server()}, provider), counted()
    await agent.ask()
    assert (counted() - before, agent.answer.input_tokens) == (CACHED_TOKENS, 20)


async def test_anthropic_is_asked_to_cache_unless_that_is_turned_off(model, new_agent):
    await new_agent(provider="anthropic").ask()
    await new_agent(provider="anthropic", AGENT_PROMPT_CACHING="False").ask()
    marked, plain = (request.body for request in model.requests)
    assert marked["cache_control"] == marked["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in str(plain)


@pytest.mark.parametrize(
    ("provider", "field", "objection"),
    [
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
        ("openai-responses", "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
        ("openai-responses", "include", "Encrypted content is not supported with this model."),
    ],
)
async def test_an_optional_field_that_a_server_refuses_is_sent_no_more(
    provider, field, objection, model, new_agent
):
    model.script = lambda r: fail(400, objection) if field in r.body else search_then_answer(r)
    agent = new_agent(provider=provider)
    assert [await agent.ask("a"), await agent.ask("b")] == ["echo a", "echo b"]
    assert [field in request.body for request in model.requests] == [True, False, False]
    model.script = lambda _: fail(400, objection)
    with pytest.raises(PermanentError):
        await agent.ask()
