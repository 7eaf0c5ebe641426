"""MCP Apps: pages that only their tools name, and tools that only an app may call."""

import pytest

from pillion_core.conventions import CALL_TOOL, SEARCH_TOOL
from pillion_core.mcp import wire
from pillion_core.mcp.protocol import APPS_EXTENSION, CAPABILITIES_KEY
from pillion_core.mcp.tool import Tool
from tests.proxy.agents import succeeded
from tests.proxy.search.searching import ON
from tests.support.scripted import tool

WITH_APPS = {"extensions": {APPS_EXTENSION: {"mimeTypes": ["text/html;profile=mcp-app"]}}}
TOOLS = (
    tool("show", _meta={"ui": {"resourceUri": "ui://map"}}),
    tool("old", _meta={"ui/resourceUri": "ui://old"}),
    tool("admin", _meta={"ui": {"resourceUri": "ui://admin"}}),
    tool("odd", _meta={"ui": {"resourceUri": "file:///etc/passwd"}}),
    tool("refresh", _meta={"ui": {"resourceUri": "ui://inner", "visibility": ["app"]}}),
)


async def read_from(agent, uri):
    """The address of the server that answered, or None."""
    answer = await agent.request("resources/read", {"uri": uri})
    return answer["result"]["contents"][0]["text"] if "result" in answer else None


@pytest.mark.parametrize(
    ("visibility", "is_app_only"),
    [(None, False), (["app", "model"], False), (["app"], True), ([], True), ("app", True)],
)
def test_a_tool_that_does_not_say_it_is_for_the_model_is_app_only(visibility, is_app_only):
    fields = {"_meta": wire.raw({"ui": {"visibility": visibility}})}
    assert Tool("t", fields, from_modern=True).is_app_only is is_app_only


async def test_a_page_is_read_from_the_server_whose_permitted_tool_names_it(rig):
    other, maps = await rig.server(), await rig.server(tools=TOOLS)
    proxy = await rig.proxy(
        [other.entry("a"), other.entry("b"), maps.entry(tools={"deny": ["admin"]})]
    )
    for era in ("modern", "legacy"):
        for path in ("/mcp", "/servers/one/mcp"):
            host = await rig.agent(proxy, era, path, capabilities=WITH_APPS)
            for uri in ("ui://map", "ui://old", "ui://inner"):
                assert await read_from(host, uri) == maps.url
            for uri in ("ui://admin", "ui://map/..", "file:///etc/passwd"):
                assert await read_from(host, uri) is None
            assert await host.names("resources") == []
            assert await read_from(await rig.agent(proxy, era, path), "ui://inner") is None
    assert "resources" in host.hello["capabilities"]
    assert not other.got("resources/read")


async def test_a_page_that_two_servers_name_is_given_only_if_they_agree(rig):
    one, two = await rig.server(tools=TOOLS), await rig.server(tools=TOOLS)
    proxy = await rig.proxy(
        [one.entry(), one.entry("twin"), two.entry("two", tools={"deny": ["old"]})]
    )
    host = await rig.agent(proxy, capabilities=WITH_APPS)
    assert await read_from(host, "ui://old") == one.url
    refused = await host.request("resources/read", {"uri": "ui://map"})
    assert "one and two have different pages" in refused["error"]["message"]


async def test_an_app_only_tool_is_for_clients_with_the_extension_alone(rig):
    maps = await rig.server("modern", TOOLS)
    proxy = await rig.proxy([maps.entry()])
    for era in ("modern", "legacy"):
        for path, name in (("/mcp", "one__refresh"), ("/servers/one/mcp", "refresh")):
            host = await rig.agent(proxy, era, path, capabilities=WITH_APPS)
            agent = await rig.agent(proxy, era, path)
            assert set(await host.names()) - set(await agent.names()) == {name}
            assert succeeded(await host.call(name))
            assert "Unknown tool" in (await agent.call(name))["error"]["message"]
    for capabilities in ({}, WITH_APPS):
        model = await rig.agent(proxy, "modern", headers=ON, capabilities=capabilities)
        found = await model.call(SEARCH_TOOL, {"query": "refresh"})
        assert found["result"]["structuredContent"]["tools"] == []
        assert not succeeded(await model.call(CALL_TOOL, {"name": "one__refresh"}))
    assert len(maps.got("tools/call")) == 4


async def test_a_server_may_list_more_for_a_client_with_the_extension(rig):
    async def by_capability(call):
        has_apps = call.params["_meta"][CAPABILITIES_KEY] == WITH_APPS
        return {"tools": TOOLS[:1] if has_apps else [tool("plain")]}

    maps = await rig.server("modern")
    maps.always["tools/list"] = by_capability
    proxy = await rig.proxy([maps.entry()])
    assert await (await rig.agent(proxy, "modern", capabilities=WITH_APPS)).names() == ["one__show"]
    assert await (await rig.agent(proxy, "modern")).names() == ["one__plain"]
