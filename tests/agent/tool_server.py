"""An MCP server on the official SDK, in a thread, whose tools and faults a test controls."""

import inspect
import threading

import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.sse import SseServerTransport
from starlette.responses import Response

from tests.support.processes import free_port
from tests.support.waiting import wait_until


class ToolServer:
    """A tool is a function of its arguments and the request's headers.

    `era` is "modern", "legacy" (Streamable HTTP with sessions), "both" or "sse".
    """

    def __init__(self, era="modern", path=None, **tools):
        self.era, self.port = era, free_port()
        self.path = path or ("/sse" if era == "sse" else "/mcp")
        self.url = f"http://127.0.0.1:{self.port}{self.path}"
        self.tools = tools or {"search": lambda arguments, _: f"found {arguments['query']}"}
        self.schemas = {}
        # A tool's name to its annotations.
        self.hints = {}
        # The ids of the sessions that clients ended.
        self.ended = []
        self.visible = lambda name, headers: True
        self.page_size = 100
        # While set, every request gets this status.
        self.refuse = None
        # While set, a request without this Authorization header gets 401.
        self.key = None
        self.calls = []

    async def _list(self, context, params):
        names = [name for name in self.tools if self.visible(name, context.request.headers)]
        start = int(params.cursor or 0) if params else 0
        end = start + self.page_size
        tools = [
            types.Tool(
                name=name,
                input_schema=self.schemas.get(name, {"type": "object"}),
                annotations=self.hints.get(name),
            )
            for name in names[start:end]
        ]
        return types.ListToolsResult(tools=tools, next_cursor=str(end) if names[end:] else None)

    async def _call(self, context, params):
        self.calls.append(params)
        result = self.tools[params.name](params.arguments, context.request.headers)
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, str):
            return types.CallToolResult(content=[types.TextContent(text=result)])
        return result

    def _app(self):
        server = Server("tools", on_list_tools=self._list, on_call_tool=self._call)
        streamable = server.streamable_http_app(streamable_http_path=self.path)
        sse = SseServerTransport("/messages")

        async def app(scope, receive, send):
            headers = dict(scope.get("headers", []))
            is_modern = headers.get(b"mcp-protocol-version", b"") >= b"2026"
            if scope.get("method") == "DELETE":
                self.ended.append(headers[b"mcp-session-id"].decode())
            if scope["type"] == "lifespan":
                await streamable(scope, receive, send)
            elif self.key and headers.get(b"authorization") != self.key.encode():
                await Response("who are you?", 401)(scope, receive, send)
            elif self.refuse or self.era == ("legacy" if is_modern else "modern"):
                await Response("refused", self.refuse or 400)(scope, receive, send)
            elif self.era != "sse":
                await streamable(scope, receive, send)
            elif scope["path"] == "/messages":
                await sse.handle_post_message(scope, receive, send)
            elif scope["method"] == "GET":
                async with sse.connect_sse(scope, receive, send) as streams:
                    await server.run(*streams, server.create_initialization_options())
            else:
                await Response("", 405)(scope, receive, send)

        return app

    def start(self):
        config = uvicorn.Config(
            self._app(), port=self.port, log_config=None, timeout_graceful_shutdown=0
        )
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, daemon=True)
        self._thread.start()
        wait_until(lambda: self._uvicorn.started, "the tool server", interval=0.005)
        return self

    def stop(self, wait=True):
        self._uvicorn.should_exit = True
        if wait:
            self._thread.join()
