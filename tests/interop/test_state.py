"""Official clients with default settings, and an official server that keeps state per session."""

import contextlib
import sys
from functools import partial

import mcp

from tests.interop.clients import text
from tests.interop.ready import ready_proxy
from tests.support.processes import Process, free_port

SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response
import uvicorn

server, chosen = MCPServer("databases"), {}

@server.tool()
def use_db(name: str, ctx: Context) -> str:
    chosen[ctx.request_context.request.headers["mcp-session-id"]] = name
    return name

@server.tool()
def drop(ctx: Context) -> str:
    return chosen.get(ctx.request_context.request.headers["mcp-session-id"], "default")

inner = server.streamable_http_app()

async def legacy_only(scope, receive, send):
    is_modern = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
    await (Response(status_code=400) if is_modern else inner)(scope, receive, send)

uvicorn.run(legacy_only, port=int(sys.argv[1]), log_level="error", timeout_graceful_shutdown=1)
"""


async def test_two_default_clients_share_no_state_and_hear_of_a_restart():
    port = free_port()
    start = partial(Process, sys.executable, "-c", SERVER, port, port=port)
    with contextlib.ExitStack() as stack:
        running = stack.enter_context(contextlib.ExitStack())
        running.enter_context(start())
        proxy = stack.enter_context(
            ready_proxy([{"name": "db", "url": f"http://127.0.0.1:{port}/mcp"}])
        )
        async with mcp.Client(f"{proxy.url}/mcp") as ann, mcp.Client(f"{proxy.url}/mcp") as bob:
            await ann.call_tool("db__use_db", {"name": "staging"})
            assert text(await bob.call_tool("db__drop")) == "default"
            assert text(await ann.call_tool("db__drop")) == "staging"
            running.close()
            stack.enter_context(start())
            refused = await ann.call_tool("db__drop")
            assert refused.is_error
            assert "state was lost" in refused.content[0].text
