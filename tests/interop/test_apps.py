"""An official server with MCP Apps, on a pod that may use only some of its tools."""

import sys

import pytest
from mcp.client.extension import advertise
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID

from tests.interop import clients
from tests.interop.clients import connect, text
from tests.interop.ready import ready_proxy
from tests.support.processes import Process, free_port

SERVER = """
import sys
from mcp.server.apps import Apps, ResourceCsp, client_supports_apps
from mcp.server.mcpserver import Context, MCPServer

apps = Apps()
apps.add_html_resource("ui://map", "<p>A map", csp=ResourceCsp(connect_domains=["tiles.test"]))

@apps.tool(resource_uri="ui://map")
def show(ctx: Context) -> str:
    return "drawn" if client_supports_apps(ctx) else "described"

@apps.tool(resource_uri="ui://map", visibility=["app"])
def zoom() -> str:
    return "zoomed"

MCPServer("maps", extensions=[apps]).run("streamable-http", port=int(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def proxy():
    port = free_port()
    server = {"name": "maps", "url": f"http://127.0.0.1:{port}/mcp", "tools": {"deny": ["drop"]}}
    with Process(sys.executable, "-c", SERVER, port, port=port), ready_proxy([server]) as proxy:
        yield proxy


@pytest.mark.parametrize("kind", clients.KINDS[:2], ids=lambda kind: kind.name)
async def test_a_host_gets_the_app_and_an_agent_gets_text(proxy, kind):
    extensions = [advertise(EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})]
    async with connect(kind, proxy.url, extensions=extensions) as host:
        assert EXTENSION_ID in host.server_capabilities.extensions
        shown, _ = (await host.list_tools()).tools
        (page,) = (await host.read_resource(shown.meta["ui"]["resourceUri"])).contents
        assert (page.text, page.mime_type) == ("<p>A map", APP_MIME_TYPE)
        assert page.meta == {"ui": {"csp": {"connectDomains": ["tiles.test"]}}}
        assert text(await host.call_tool("maps__show")) == "drawn"
        assert text(await host.call_tool("maps__zoom")) == "zoomed"
    async with connect(kind, proxy.url) as agent:
        assert [tool.name for tool in (await agent.list_tools()).tools] == ["maps__show"]
        assert text(await agent.call_tool("maps__show")) == "described"
