"""What a server says reaches the agent as it was said, however the server says it."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web

from pillion_core.mcp.wire import MAX_MESSAGE_BYTES
from tests.proxy.agents import failure_of, succeeded, text_of
from tests.support.scripted import event, status, text, tool

BIG = "123456789012345678901234567890"


def answering(result):
    async def step(call):
        return result

    return step


async def test_every_page_is_read_and_each_tool_listed_once(rig):
    server = await rig.server()
    pages = {None: (["a"], ""), "": (["b", "a"], "loop"), "loop": (["c"], "loop")}

    async def paged(call):
        names, cursor = pages[call.params.get("cursor")]
        return {"tools": [tool(name) for name in names], "nextCursor": cursor}

    server.always["tools/list"] = paged
    agent = await rig.agent(await rig.proxy([server.entry()]))
    assert await agent.names() == ["one__a", "one__b", "one__c"]


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_unknown_fields_and_errors_arrive_unchanged(rig, era):
    definition = tool("echo", outputSchema={"type": "object"}, _meta={"a": 1}, tomorrow=[None])
    server, _, agent = await rig.path(era, era, offers=[definition])
    result = {
        "content": [{"type": "hologram"}],
        "structuredContent": {"n": 1},
        "_meta": {"k": 1},
        "next": 2,
    }
    error = {"code": 17, "message": "no", "data": {"why": [1]}}

    async def refuse(call):
        return {"jsonrpc": "2.0", "id": call.message["id"], "error": error}

    server.next["tools/call"] += [answering(result), refuse]
    assert (await agent.request("tools/list"))["result"]["tools"] == [
        {**definition, "name": "one__echo"}
    ]
    answer = await agent.request("tools/call", {"name": "one__echo", "later": 1}, meta={"mine": 2})
    assert answer["result"].items() >= result.items()
    assert answer["result"].keys() - result.keys() <= {"resultType"}
    sent = server.got("tools/call")[0].params
    assert (sent["later"], sent["_meta"]["mine"]) == (1, 2)
    assert (await agent.call("one__echo"))["error"] == error


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_a_long_line_passes_and_one_over_the_limit_fails_alone(rig, era):
    server, _, agent = await rig.path(era, era)
    released = asyncio.Event()

    async def sized(call):
        size = call.params["arguments"]["size"]
        if not size:
            await released.wait()
        result = text("x" * size)
        return result if era == "sse" else await call.stream(event(call.answer(result)))

    server.always["tools/call"] = sized
    bystander = asyncio.create_task(agent.call("one__echo", {"size": 0}))
    assert len(text_of(await agent.call("one__echo", {"size": 10 << 20}))) == 10 << 20
    assert "16 MiB" in failure_of(await agent.call("one__echo", {"size": MAX_MESSAGE_BYTES + 1}))
    released.set()
    assert succeeded(await bystander)


async def test_awkward_streams_and_line_separators(rig):
    server, proxy, agent = await rig.path()

    async def awkward(call):
        lines = json.dumps(call.answer(text("a\u2028b\x85c")), indent=1, ensure_ascii=False).split(
            "\n"
        )
        stream = ": hi\r\rid: 1\ndata:\n\n" + "".join(f"data:{line}\r\n" for line in lines) + "\r"
        return await call.stream(*(bytes([byte]) for byte in stream.encode()))

    server.always["tools/call"] = awkward
    assert text_of(await (await rig.agent(proxy, "sse")).call("one__echo")) == "a\u2028b\x85c"
    async with agent.post(agent.envelope("tools/call", {"name": "one__echo"})[0]) as response:
        (line,) = (await response.text()).splitlines()
    assert text_of(json.loads(line)) == "a\u2028b\x85c"


async def test_half_a_surrogate_pair_does_not_lose_the_result(rig):
    server, _, agent = await rig.path()
    server.next["tools/call"].append(answering(text("cut \ud83d, whole \U0001f600, \\ud83d")))
    assert text_of(await agent.call("one__echo")) == "cut \ufffd, whole \U0001f600, \\ud83d"


async def test_a_gzipped_body_is_read_and_limited_once_decoded(rig):
    server, _, agent = await rig.path()

    async def zipped(call):
        body = json.dumps(call.answer(text("x" * call.params["arguments"]["size"]))).encode()
        headers = {"Content-Type": "application/json;charset=UTF-8", "Content-Encoding": "gzip"}
        return web.Response(body=gzip.compress(body, 1), headers=headers)

    server.always["tools/call"] = zipped
    assert text_of(await agent.call("one__echo", {"size": 1 << 20})) == "x" * (1 << 20)
    assert "16 MiB" in failure_of(await agent.call("one__echo", {"size": MAX_MESSAGE_BYTES}))


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_ids_and_numbers_are_exact_and_never_cross(rig, era):
    server, proxy, first = await rig.path(era)
    agents, ids = [first, await rig.agent(proxy, "sse")], [0, "0", 2**63, -1]
    everyone = asyncio.Barrier(len(agents) * len(ids))

    async def together(call):
        await everyone.wait()

    server.always["tools/call"] = together
    cases = [(agent, key, {"who": [n, key]}) for n, agent in enumerate(agents) for key in ids]
    answers = await asyncio.gather(
        *(a.call("one__echo", args, identifier=key) for a, key, args in cases)
    )
    for (_, key, arguments), answer in zip(cases, answers, strict=True):
        assert (repr(answer["id"]), json.loads(text_of(answer))[1]) == (repr(key), arguments)
    del server.always["tools/call"]
    numbers = f'{{"n": {BIG}, "f": 1.10e-400}}'
    message, _ = first.envelope("tools/call", {"name": "one__echo", "arguments": None})
    body = json.dumps(message).replace("null", numbers)
    (await first.post(body.encode())).release()
    assert numbers.encode() in server.got("tools/call")[-1].raw


@pytest.mark.parametrize("code", [200, 204])
async def test_a_notification_may_be_answered_with_any_success(rig, code):
    server = await rig.server()
    server.always["notifications/initialized"] = status(code)
    assert await (await rig.agent(await rig.proxy([server.entry()]))).names() == ["one__echo"]


async def test_a_cut_reply_is_resumed_if_it_had_an_event_id(rig):
    server, _, agent = await rig.path(sessions="shared")

    async def resumed(call):
        assert call.http.headers["Last-Event-ID"] == "7"
        return await call.stream(event(server.got("tools/call")[0].answer(text("late"))))

    server.next["tools/call"] += [
        lambda call: call.stream(b"id: 7\nretry: 10\ndata:\n\n", b"id: 8\ndata: {"),
        lambda call: call.stream(b": nothing\n\n"),
        lambda call: call.stream(b"id: 9\ndata:\n\n"),
    ]
    server.next["GET"] += [resumed, status(405)]
    assert text_of(await agent.call("one__echo")) == "late"
    for _ in range(2):
        assert "outcome is unknown" in failure_of(await agent.call("one__echo"))
    assert len(server.got("tools/call")) == 3


async def test_param_headers_are_derived_for_a_legacy_agent(rig):
    def schema(header):
        return {
            "type": "object",
            "properties": {"owner": {"type": "string", "x-mcp-header": header}},
        }

    tools = [tool("echo", inputSchema=schema("Owner")), tool("bad", inputSchema=schema("a b"))]
    server, proxy, agent = await rig.path("modern", offers=tools)
    assert await agent.names() == ["one__echo"]

    async def wants_org(call):
        server.tools = [tool("echo", inputSchema=schema("Org"))]
        return web.json_response(call.error(-32020), status=400)

    server.next["tools/call"].append(wants_org)
    assert succeeded(await agent.call("one__echo", {"owner": "Zoë"}))
    first, second = (call.http.headers for call in server.got("tools/call"))
    assert (first["Mcp-Name"], first["Mcp-Param-Owner"]) == ("echo", "=?base64?Wm/Dqw==?=")
    assert second["Mcp-Param-Org"] == first["Mcp-Param-Owner"]
    modern = await rig.agent(proxy, "modern")
    await modern.names()
    answer = await modern.call("one__echo", {"owner": "a"}, headers={"Mcp-Param-Org": "b"})
    assert answer["error"]["code"] == -32020


async def test_newer_content_is_put_in_an_older_clients_terms(rig):
    server, proxy, _ = await rig.path(
        "modern", offers=[tool("echo", outputSchema={"type": "array"})]
    )
    content = [
        {"type": "audio", "data": "", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "a://b"},
    ]
    server.always["tools/call"] = answering({"content": content, "structuredContent": [1]})
    agent = await rig.agent(proxy, version="2024-11-05")
    assert (await agent.request("tools/list"))["result"]["tools"] == [tool("one__echo")]
    result = (await agent.call("one__echo"))["result"]
    assert [block["type"] for block in result["content"]] == ["text", "text"]
    assert "a://b" in result["content"][1]["text"]
    assert result["structuredContent"] == {"result": [1]}
