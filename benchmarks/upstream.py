"""`upstream PORT [--faults SEED LEDGER]`: MCP servers so cheap that a proxy is what gets measured.

Any path `/ERA/REPLY/NAME` is a server with 20 tools. ERA is `modern` or `legacy`. REPLY is `json`
or `stream` for Streamable HTTP, or `sse` for the older HTTP+SSE. A call's result is its `n` and
`mark`, padded to `size`, so that every reply can be checked.
"""

import argparse
import asyncio
import secrets
from typing import Any

import msgspec
import uvloop
from aiohttp import web

from benchmarks.faults import Faults
from benchmarks.protocol import LEGACY, MODERN, TOOLS, expected_text

EVENT_STREAM = {"Content-Type": "text/event-stream"}
SERVER_INFO = {"name": "upstream", "version": "1"}


def definition(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "description": f"The tool {name}. " + "It has a description of an ordinary length. " * 8,
        "inputSchema": {
            "type": "object",
            "properties": {
                "n": {"type": "integer", "description": "The number of this call"},
                "size": {"type": "integer", "description": "The length of the result in bytes"},
                "mark": {"type": "string", "description": "Text to put in the result"},
            },
            "required": ["n", "size"],
        },
        "annotations": {"readOnlyHint": name != "write"},
    }


DEFINITIONS = [definition(name) for name in TOOLS]


def reply_to(message: dict[str, Any], era: str) -> bytes:
    method, result = message["method"], dict[str, Any]()
    if method == "tools/call":
        text = expected_text(**message["params"]["arguments"])
        result = {"content": [{"type": "text", "text": text}]}
    elif method == "tools/list":
        result = {"tools": DEFINITIONS}
    elif (method, era) == ("server/discover", "modern"):
        result = {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
    elif (method, era) == ("initialize", "legacy"):
        result = {"protocolVersion": LEGACY, "capabilities": {"tools": {}}}
        result["serverInfo"] = SERVER_INFO
    elif method != "ping":
        error = {"code": -32601, "message": "Method not found"}
        return msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], "error": error})
    if era == "modern":
        result["resultType"] = "complete"
        if method != "tools/call":
            result |= {"ttlMs": 300_000, "cacheScope": "private"}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], "result": result})


def event(data: bytes, name: bytes = b"message") -> bytes:
    return b"event: %s\r\ndata: %s\r\n\r\n" % (name, data)


def refusal(status: int, code: int, text: str) -> web.Response:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": text}}
    return web.json_response(body, status=status)


class Servers:
    def __init__(self, faults: Faults | None) -> None:
        self.faults = faults
        self.sessions: set[str] = set()
        self.streams: dict[str, web.StreamResponse] = {}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        _, era, reply, _ = request.path.split("/", 3)
        if request.method == "GET" and reply == "sse":
            return await self.hold_stream(request)
        if request.method != "POST":
            return web.Response(status=405)
        message = msgspec.json.decode(await request.read())
        headers = {}
        if reply == "sse":
            if request.query.get("session") not in self.streams:
                return refusal(404, -32001, "Session not found")
        elif era == "legacy":
            session = request.headers.get("Mcp-Session-Id")
            if message.get("method") == "initialize":
                headers["Mcp-Session-Id"] = secrets.token_hex()
                self.sessions.add(headers["Mcp-Session-Id"])
            elif session not in self.sessions:
                return refusal(404 if session else 400, -32000, "No such session")
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        if self.faults and message["method"] == "tools/call":
            failure = await self.faults.inflict(request, message["params"])
            if failure is not None:
                return failure
        return await self.send(request, reply, reply_to(message, era), headers)

    async def send(
        self, request: web.BaseRequest, reply: str, body: bytes, headers: dict[str, str]
    ) -> web.StreamResponse:
        if reply == "json":
            return web.Response(body=body, content_type="application/json", headers=headers)
        if reply == "sse":
            if (stream := self.streams.get(request.query["session"])) is not None:
                await stream.write(event(body))
            return web.Response(status=202)
        response = web.StreamResponse(headers=headers | EVENT_STREAM)
        await response.prepare(request)
        await response.write(event(body))
        return response

    async def hold_stream(self, request: web.BaseRequest) -> web.StreamResponse:
        session = secrets.token_hex()
        stream = self.streams[session] = web.StreamResponse(headers=EVENT_STREAM)
        try:
            await stream.prepare(request)
            await stream.write(event(f"{request.path}?session={session}".encode(), b"endpoint"))
            await asyncio.Event().wait()
        finally:
            del self.streams[session]
        return stream


async def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--faults", nargs=2, metavar=("SEED", "LEDGER"))
    options = parser.parse_args()
    server = web.Server(
        Servers(Faults(*options.faults) if options.faults else None).handle,
        access_log=None,
        handler_cancellation=True,
    )
    runner = web.ServerRunner(server)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", options.port, backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
