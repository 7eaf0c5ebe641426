"""Every route serves the pod's tools under the right names, with the server's credentials."""

import json

import pytest

from tests.proxy.agents import failure_of, succeeded, text_of
from tests.support.scripted import status, text, tool
from tests.support.waiting import eventually

ERAS = ("modern", "legacy", "sse")


async def test_each_kind_of_client_reaches_each_kind_of_server(rig):
    servers = {era: await rig.server(era) for era in ERAS}
    proxy = await rig.proxy(
        [s.entry(era, headers={"X-Key": f"key-{era}"}) for era, s in servers.items()]
    )
    for era in ERAS:
        for path in ("/mcp", "/sse/"):
            agent = await rig.agent(proxy, era, path, {"Authorization": "agent's", "Cookie": "a=b"})
            assert await agent.names() == ["legacy__echo", "modern__echo", "sse__echo"]
            for name in servers:
                answer = await agent.call(f"{name}__echo", {"n": 1})
                assert json.loads(text_of(answer)) == ["echo", {"n": 1}]
                assert ("resultType" in answer["result"]) == (era == "modern")
        one = await rig.agent(proxy, era, "/servers/sse/sse")
        assert await one.names() == ["echo"]
        assert succeeded(await one.call("echo"))
    for era, server in servers.items():
        assert {call.http.headers["X-Key"] for call in server.calls} == {f"key-{era}"}
        assert not any(
            {"Authorization", "Cookie"} & set(call.http.headers) for call in server.calls
        )


async def test_arkonis_plain_routes(rig):
    server, proxy, _ = await rig.path("modern")

    async def post(path, body=None):
        async with rig.http.post(proxy.url + path, json=body) as response:
            return response.status, await response.json()

    assert await post("/sse/tools/list") == (200, {"tools": [tool("one__echo")]})
    assert await post("/servers/one/sse/tools/list") == (200, {"tools": [tool("echo")]})
    assert await post("/sse/tools/call", {"name": "one__echo", "arguments": {}}) == (
        200,
        text('["echo", {}]'),
    )
    code, body = await post("/sse/tools/call", {"name": "one__other"})
    assert (code, body["isError"]) == (404, True)
    assert (await post("/sse/tools/call", {}))[0] == 400
    server.next["tools/call"].append(status(403))
    code, body = await post("/servers/one/mcp/tools/call", {"name": "echo"})
    assert (code, body["isError"]) == (200, True)
    assert (await post("/servers/two/sse/tools/list"))[0] == 404


async def test_awkward_names_are_routed_by_table(rig):
    own = ["a.b", "a:b", "a_b", "b__c", "x" * 100, "x" * 101]
    first, second = await rig.server(tools=own), await rig.server(tools=["c"])
    proxy = await rig.proxy([first.entry("a"), second.entry("a__b"), second.entry("9.x")])
    agent = await rig.agent(proxy)
    names = await agent.names()
    reached = [json.loads(text_of(await agent.call(name)))[0] for name in names]
    assert sorted(reached) == sorted([*own, "c", "c"])
    assert len(second.got("tools/call")) == 2


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_prompts_are_prefixed_and_resources_found_by_uri(rig, era):
    first, second = await rig.server("modern"), await rig.server("sse")
    first.prompts, second.prompts = [{"name": "p"}], [{"name": "p"}]
    first.resources = [{"uri": "doc://shared", "name": "first"}]
    second.resources = [
        {"uri": "doc://shared", "name": "second"},
        {"uri": "doc://own", "name": "own"},
    ]
    second.templates = [{"uriTemplate": "row://{id}/data", "name": "rows"}]

    async def link(call):
        return {"content": [{"type": "resource_link", "uri": "tmp://1", "name": "made"}]}

    second.next["tools/call"].append(link)
    proxy = await rig.proxy([first.entry("a"), second.entry("b")])
    agent = await rig.agent(proxy, era)

    async def read(uri):
        return await agent.request("resources/read", {"uri": uri})

    assert await agent.names("prompts") == ["a__p", "b__p"]
    assert (await agent.request("prompts/get", {"name": "b__p"}))["result"]["description"] == "p"
    await agent.request("completion/complete", {"ref": {"type": "ref/prompt", "name": "b__p"}})
    assert second.got("completion/complete")[0].params["ref"]["name"] == "p"
    assert await agent.names("resources") == ["first", "own"]
    assert (await read("tmp://1"))["error"]["code"] == (-32602 if era == "modern" else -32002)
    await agent.call("b__echo")
    for uri, owner in {
        "doc://shared": first,
        "doc://own": second,
        "row://7/data": second,
        "tmp://1": second,
    }.items():
        assert (await read(uri))["result"]["contents"][0]["text"] == owner.url
    assert [call.params["uri"] for call in first.got("resources/read")] == ["doc://shared"]
    clashes = (await proxy.status())["resourceClashes"]
    assert clashes == [{"uri": "doc://shared", "winner": "a", "losers": ["b"]}]


async def test_a_server_that_is_down_is_logged_and_the_rest_are_served(rig):
    up, down = await rig.server(), await rig.server(up=False)
    entries = [up.entry("up"), down.entry("down"), down.entry("hidden", secretUrl=True)]
    proxy = await rig.proxy(entries, env={"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"})
    agent = await rig.agent(proxy)
    assert await agent.names() == ["up__echo"]
    assert "connection refused" in failure_of(await agent.call("down__echo"))
    assert str(down.port) not in failure_of(await agent.call("hidden__echo"))
    assert {line["server"] for line in proxy.log("server unavailable")} == {"down", "hidden"}
    states = {server["name"]: server["state"] for server in (await proxy.status())["servers"]}
    assert states == {"up": "ready", "down": "unreachable", "hidden": "unreachable"}


async def test_only_what_the_servers_offer_is_advertised(rig):
    server = await rig.server()

    async def tools_only(call):
        capabilities = {"tools": {}, "tasks": {}, "experimental": {"x": {}}}
        return {"protocolVersion": "2024-11-05", "capabilities": capabilities, "instructions": "Hi"}

    server.always["initialize"] = tools_only
    proxy = await rig.proxy([server.entry()])
    agent = await rig.agent(proxy, path="/servers/one/mcp", version="1999-01-01")
    assert agent.hello["capabilities"] == {"tools": {"listChanged": True}}
    assert (agent.hello["instructions"], agent.hello["protocolVersion"]) == ("Hi", "2025-11-25")
    assert await agent.names("prompts") == []
    assert (await agent.request("tasks/list"))["error"]["code"] == -32601


async def test_a_batch_is_taken_in_the_revision_that_has_them(rig):
    _, proxy, newer = await rig.path()
    older = await rig.agent(proxy, version="2025-03-26")
    batch = [older.envelope("ping")[0], older.envelope("tools/call", {"name": "one__echo"})[0]]
    async with older.post(batch) as response:
        assert [answer["id"] for answer in await response.json()] == [m["id"] for m in batch]
    async with newer.post(batch) as response:
        assert response.status == 400


async def test_healthz_waits_for_the_named_servers_once(rig):
    server = await rig.server(up=False)
    proxy = await rig.proxy([server.entry()], "--wait-for", "one")

    async def health():
        async with rig.http.get(f"{proxy.admin_url}/healthz") as response:
            return response.status == 200

    assert not await health()
    await server.start()
    await eventually(health)
    await proxy.reconfigure([])
    assert await health()
    for path in ("/mcp", "/status", "/agent"):
        async with rig.http.get(proxy.admin_url + path) as response:
            assert response.status == 404
