"""Both SDKs against the strict endpoint."""

import asyncio
import base64
import threading

import httpx2
import mcp_types as types
import pytest

from pillion_runtime.agent.errors import PermanentError, TaskError
from tests.agent.model import OUTPUT_TOKENS, Raw, Say, as_openai, call, fail, steps
from tests.support.processes import free_port

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
each_api = pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-responses"])


def returning(*content, **fields):
    return lambda *_: types.CallToolResult(content=list(content), **fields)


def test_the_endpoint_refuses_bad_names_and_unanswered_calls(model):
    user, schema = {"role": "user", "content": "hi"}, {"type": "object", "properties": {}}
    used = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "a"}]}
    called = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"arguments": "{}"}}]}
    function = {"function": {"name": "a.b", "parameters": schema}}
    for path, fields, reason in [
        ("messages", {"tools": [{"name": "a.b", "input_schema": schema}]}, "invalid tool name"),
        ("messages", {"messages": [user, used, user]}, "needs a tool_result"),
        ("chat/completions", {"tools": [function]}, "invalid tool name"),
        ("chat/completions", {"messages": [user, called, user]}, "must be followed"),
    ]:
        body = {"max_tokens": 1, "messages": [user], **fields}
        response = httpx2.post(f"{model.url}/v1/{path}", json=body)
        assert (response.status_code, reason in response.text) == (400, True)


@each_api
async def test_a_task_calls_a_tool_whose_schema_passed_whole(
    provider, model, new_agent, tool_server
):
    server = tool_server()
    server.schemas["search"] = {
        "type": "object",
        "properties": {
            "query": {"$ref": "#/$defs/text"},
            "n": {"enum": [1, None], "default": None},
        },
        "required": ["query"],
        "additionalProperties": False,
        "$defs": {"text": {"type": "string", "x-future": {"maximum": 2**63}}},
    }
    agent = new_agent({"docs": server}, provider)

    assert await agent.ask("pillions") == "found pillions"

    assert (agent.answer.input_tokens, agent.answer.output_tokens) == (20, 6)
    for request in model.requests:
        assert request.tools == {"docs__search": server.schemas["search"]}
        limit = request.body.get("max_tokens") or request.body["max_output_tokens"]
        assert (request.system, limit) == ("Be brief.", 8000)
        assert f"key-for-{provider.partition('-')[0]}" in str(request.headers)


@each_api
async def test_parallel_calls_run_at_once_and_keep_their_order(
    provider, model, new_agent, tool_server
):
    barrier = asyncio.Barrier(3)

    async def meet(arguments, _):
        await barrier.wait()
        return arguments["as"]

    model.script = steps(call(*[("s__meet", {"as": name}) for name in "abc"]))
    assert await new_agent({"s": tool_server(meet=meet)}, provider).ask() == "a | b | c"


@each_api
async def test_every_kind_of_result_is_accepted(provider, model, new_agent, tool_server):
    image = types.ImageContent(data=PNG, mime_type="image/png")
    pdf = types.BlobResourceContents(uri="file:///a", blob="AAAA", mime_type="application/pdf")
    server = tool_server(
        image=returning(image),
        audio=returning(types.AudioContent(data="AAAA", mime_type="audio/wav")),
        blob=returning(types.EmbeddedResource(resource=pdf)),
        link=returning(types.ResourceLink(name="b", uri="file:///b")),
        structured=returning(structured_content={"n": 1}),
        blank=lambda *_: " ",
        failed=returning(types.TextContent(text="no"), is_error=True),
        large=lambda *_: "x" * (2 << 20),
    )
    model.script = steps(call(*[(f"s__{name}", {}) for name in server.tools]))

    await new_agent({"s": server}, provider, AGENT_MAX_RESULT_CHARACTERS="100").ask()

    assert model.requests[-1].images == ["image/png"]
    assert model.requests[-1].results == [
        "[Image 1]",
        "[Left out: 3 bytes of audio/wav.]",
        "[Resource file:///a] [Left out: 3 bytes of application/pdf.]",
        "[Link to b: file:///b]",
        '{"n": 1}',
        "[No output.]",
        "Error: no",
        "x" * 100 + "\n[Cut: these are the first 100 of 2097152 characters.]",
    ]


@each_api
async def test_an_image_that_the_api_refuses_is_left_out(provider, model, new_agent, tool_server):
    server = tool_server(shot=returning(types.ImageContent(data=PNG, mime_type="image/gif")))
    model.script = steps(call(("s__shot", {})))
    assert "refused the images" in await new_agent({"s": server}, provider).ask()


@each_api
async def test_a_models_mistakes_come_back_to_it(provider, model, new_agent, tool_server):
    server = tool_server()
    model.script = steps(call(("s__nothing", {}), ("s__search", '{"query": ')))
    assert await new_agent({"s": server}, provider).ask() == (
        "Error: There is no tool named s__nothing. | "
        "Error: The arguments are not a valid JSON object."
    )
    assert server.calls == []


@each_api
async def test_each_bound_is_a_stated_failure(provider, model, new_agent, tool_server):
    server = tool_server()
    agent = new_agent({"s": server}, provider, AGENT_MAX_TURNS="3", AGENT_MAX_TOKENS="50000")
    search = ("s__search", {"query": "q"})
    for reply, reason in [
        (call(search), r"3 turns \(AGENT_MAX_TURNS\)"),
        (Say(calls=[search], stop="length"), r"50000 tokens \(AGENT_MAX_TOKENS\)"),
        (Say("I cannot", stop="refusal"), "refused: I cannot"),
    ]:
        model.script = lambda _, reply=reply: reply
        with pytest.raises(PermanentError, match=reason):
            await agent.ask()
    assert len(server.calls) == 2


async def test_time_is_bounded(model, new_agent):
    over = threading.Event()
    model.script = lambda _: over.wait() and Say("late")
    with pytest.raises(TaskError, match=r"0\.1 s \(AGENT_TIMEOUT_SECONDS\)"):
        await new_agent(AGENT_TIMEOUT_SECONDS="0.1").ask()
    over.set()


@each_api
async def test_api_errors_name_the_cause_and_never_the_key(provider, model, new_agent):
    agent = new_agent(provider=provider)
    provider = agent.variables["AGENT_PROVIDER"]
    key = f"key-for-{provider}"
    for reply, reason, permanent in [
        (fail(400, f"too long for {key}"), "400: too long for", True),
        (fail(401, f"bad key {key[:12]}"), f"check {provider.upper()}_API_KEY", False),
        (fail(404, "no such model"), "check AGENT_MODEL", False),
        (fail(529, "overloaded"), "529: overloaded", False),
        (Raw(200, {"hello": 1}), f"not answer in the {provider} format", False),
        (Raw(200, "<html>"), f"not answer in the {provider} format", False),
    ]:
        model.script = lambda _, reply=reply: reply
        with pytest.raises(TaskError, match=reason) as caught:
            await agent.ask()
        assert isinstance(caught.value, PermanentError) == permanent
        assert "key-for" not in str(caught.value)


async def test_an_unreachable_api_is_named(new_agent):
    agent = new_agent(OPENAI_BASE_URL=f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(TaskError, match="cannot reach the model's API"):
        await agent.ask()


async def test_a_compatible_server_needs_no_key_ids_or_usage(model, new_agent, tool_server):
    sparse = as_openai(call(("s__ping", "")), 0)
    del sparse["usage"], sparse["choices"][0]["message"]["tool_calls"][0]["id"]
    model.script = steps(Raw(200, sparse))
    agent = new_agent({"s": tool_server(ping=lambda *_: "pong")}, OPENAI_API_KEY="")
    assert await agent.ask() == "pong"


async def test_a_server_that_wants_the_newer_token_limit_gets_it(model, new_agent):
    refusal = fail(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    model.script = lambda request: refusal if "max_tokens" in request.body else Say("ok")
    agent = new_agent()
    assert [await agent.ask(), await agent.ask()] == ["ok", "ok"]
    assert [r.body.get("max_completion_tokens") for r in model.requests] == [None, 8000, 8000]


@each_api
async def test_a_reply_that_is_empty_or_cut_short_is_no_result(provider, model, new_agent):
    agent = new_agent(provider=provider)
    for reply, reason, permanent in [
        (Say(""), "reply is empty", False),
        (Say(" \n"), "reply is empty", False),
        (Say("half", stop="model_length"), "context window", True),
        (Say("half", stop="MAX_TOKENS"), "AGENT_MAX_TOKENS", True),
        (Say("half", stop="SAFETY"), "refused", True),
        (Say("half", stop="abort"), 'cut short, with the reason "abort"', False),
        (Say("half", stop="pause_turn"), "cut short", False),
        (Say(calls=[("s__search", {})], stop="a_new_word"), "cut short", False),
        (Say("I will look", stop="tool_calls"), "holds no call", False),
    ]:
        model.script = lambda _, reply=reply: reply
        with pytest.raises(TaskError, match=reason) as caught:
            await agent.ask()
        assert isinstance(caught.value, PermanentError) == permanent
    model.script = lambda _: Say("whole", stop="eos_token")
    assert await agent.ask() == "whole"


async def test_with_no_stop_reason_the_token_count_tells_a_cut_reply(model, new_agent):
    silent = as_openai(Say("text"), 0)
    silent["choices"][0]["finish_reason"] = None
    model.script = lambda _: Raw(200, silent)
    assert await new_agent().ask() == "text"
    with pytest.raises(PermanentError, match="AGENT_MAX_TOKENS"):
        await new_agent(AGENT_MAX_TOKENS=str(OUTPUT_TOKENS)).ask()
