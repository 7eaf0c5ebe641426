"""Servers as they are found in the field, which keep to the protocol only roughly."""

import json

import mcp_types
import pytest
from aiohttp import web

from pillion_core.mcp.digest import digest
from tests.proxy.agents import succeeded, text_of
from tests.support.scripted import CAPABILITIES, hang, rpc_error, status, text, tool


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_a_flawed_definition_is_repaired_or_withheld_and_spoils_no_list(rig, era):
    repairable = [
        {"name": "a"},
        tool("b", inputSchema={}),
        tool("c", inputSchema={"properties": [], "required": None}, description=None),
    ]
    server, proxy, agent = await rig.path(
        "legacy", era, offers=[*repairable, tool("d", inputSchema=7)]
    )
    server.prompts = [{"name": "good", "arguments": None}, {"name": "bad", "arguments": 7}]
    listed = (await agent.request("tools/list"))["result"]["tools"]
    assert [mcp_types.Tool.model_validate(item).input_schema["type"] for item in listed] == [
        "object"
    ] * 3
    assert await agent.names("prompts") == ["one__good"]
    (shown,) = (await proxy.status())["servers"]
    assert [(item["tool"], "inputSchema" in item["reason"]) for item in shown["withheldTools"]] == [
        ("d", True)
    ]
    assert [item["name"] for item in shown["withheldItems"]] == ["bad"]
    await proxy.reconfigure([server.entry(tools={"pins": {"b": digest(repairable[1])}})])
    assert await agent.names() == ["one__b"]


async def test_a_load_balancers_cookie_goes_back_with_its_own_session(rig):
    server, replicas = await rig.server(), {}

    async def balance(call):
        if call.message["method"] == "initialize":
            session = f"s{len(replicas)}"
            replicas[session] = f"route=replica-{len(replicas)}"
            server.sessions.add(session)
            hello = call.answer({"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES})
            headers = {"Mcp-Session-Id": session, "Set-Cookie": f"{replicas[session]}; Path=/"}
            return web.json_response(hello, headers=headers)
        if call.session and call.http.headers.get("Cookie") != replicas[call.session]:
            return web.Response(status=404)
        return None

    server.always["*"] = balance
    proxy = await rig.proxy([server.entry()])
    for agent in [await rig.agent(proxy) for _ in range(2)] * 2:
        assert succeeded(await agent.call("one__echo"))
    assert len(replicas) == 3
    assert not any("Cookie" in call.http.headers for call in server.got("initialize"))


@pytest.mark.parametrize("step", [status(500), status(400), status(404), hang])
async def test_a_server_that_fails_on_the_initialized_notice_is_usable(rig, step):
    server = await rig.server()
    server.always["notifications/initialized"] = step
    agent = await rig.agent(await rig.proxy([server.entry()]))
    assert succeeded(await agent.call("one__echo"))


@pytest.mark.parametrize("known", ["2025-03-26", "2024-11-05"])
@pytest.mark.parametrize(
    "refuse",
    [status(400, "Unsupported protocol version"), rpc_error(200, -32602, "Invalid params")],
)
async def test_older_versions_are_tried_and_the_one_that_works_is_remembered(rig, known, refuse):
    server = await rig.server()

    async def picky(call):
        if call.params["protocolVersion"] != known:
            return await refuse(call)
        return {"protocolVersion": known, "capabilities": CAPABILITIES}

    server.always["initialize"] = picky
    agent = await rig.agent(await rig.proxy([server.entry()]))
    assert await agent.names() == ["one__echo"]
    server.calls.clear()
    assert succeeded(await agent.call("one__echo"))
    assert [call.params["protocolVersion"] for call in server.got("initialize")] == [known]


@pytest.mark.parametrize(
    ("label", "frame"),
    [
        ("application/json", "event: message\ndata: {}\n\n"),
        ("application/json", "data: {}"),
        ("application/json", "\ufeff \n{}\n"),
        ("application/json", "[{}]"),
        ("text/event-stream", "{}"),
        ("text/event-stream", "event: result\r\ndata:{}\r\n"),
        ("text/plain", "{}"),
    ],
)
async def test_a_body_with_the_wrong_label_or_framing_is_read(rig, label, frame):
    server, _, agent = await rig.path()

    async def mislabelled(call):
        body = frame.format(json.dumps(call.answer(text("read"))))
        return web.Response(body=body.encode(), content_type=label)

    server.next["tools/call"].append(mislabelled)
    assert text_of(await agent.call("one__echo")) == "read"


@pytest.mark.parametrize("given", [{}, {"arguments": None}])
async def test_arguments_that_the_agent_leaves_out_are_sent_as_an_empty_object(rig, given):
    server, _, agent = await rig.path()
    server.prompts = [{"name": "echo"}]
    for method in ("tools/call", "prompts/get"):
        assert succeeded(await agent.request(method, {"name": "one__echo", **given}))
        assert server.got(method)[0].params["arguments"] == {}


@pytest.mark.parametrize("pattern", ["one__delete*", "*__delete_all", "delete*"])
async def test_a_pattern_may_be_written_as_the_agent_sees_the_names(rig, pattern):
    server, _, agent = await rig.path(offers=["delete_all", "read"], tools={"deny": [pattern]})
    assert await agent.names() == ["one__read"]
    assert "Unknown tool" in (await agent.call("one__delete_all"))["error"]["message"]
    assert server.got("tools/call") == []
