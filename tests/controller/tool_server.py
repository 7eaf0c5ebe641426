"""A server from the official SDK, in this process, whose tools and health a test can change."""

import asyncio
import socket
import threading

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, Tool
from starlette.responses import PlainTextResponse

from tests.support.waiting import wait_until


class ToolServer(MCPServer):
    def __init__(self, *names, host="127.0.0.1"):
        super().__init__("tools", log_level="CRITICAL")
        # Name to further fields. None makes a listing fail.
        self.offered = {name: {} for name in names}
        self.refusal = None
        self.seen_headers = {}
        self.called_host = None
        # Calls of the tool `hold` set the first, and wait for the second.
        self.holding, self.may_finish = threading.Event(), threading.Event()
        self._app = self.streamable_http_app(host=host)
        self._listener = socket.create_server((host, 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://{host}:{self.port}/mcp"
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            log_config=None,
            loop="asyncio",
            timeout_graceful_shutdown=1,
        )
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([self._listener],))

    async def list_tools(self):
        return [
            Tool.model_validate({"name": name, "inputSchema": {"type": "object"}, **fields})
            for name, fields in self.offered.items()
        ]

    async def call_tool(self, name, arguments, context=None):
        """Every tool answers with the X-Key that it was called with."""
        self.called_host = context.headers["host"]
        if name == "hold":
            self.holding.set()
            await asyncio.to_thread(self.may_finish.wait)
        text = context.headers.get("x-key", "no key")
        return CallToolResult(content=[TextContent(type="text", text=text)])

    async def _serve(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            self.seen_headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            if self.refusal:
                app = PlainTextResponse("text-from-the-server", self.refusal)
        await app(scope, receive, send)

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self._http.started, "the tool server")
        return self

    def __exit__(self, *_):
        self.may_finish.set()
        self._http.should_exit = True
        self._thread.join()
