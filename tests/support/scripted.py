"""An MCP server for faults: it records what it gets, and misbehaves on request.

It runs in the test's own event loop. `era` is "modern", "legacy" (Streamable HTTP) or "sse".
"""

import asyncio
import contextlib
import itertools
import json
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

from tests.support.processes import free_port

MODERN = "2026-07-28"
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def event(message):
    return b"data: " + json.dumps(message).encode() + b"\n\n"


def status(code, body="", **headers):
    """A step that answers with that HTTP status."""

    async def step(call):
        return web.Response(status=code, text=body, headers=headers)

    return step


def rpc_error(http_status, code, message, *, with_id=True):
    """A step that answers with a JSON-RPC error under that HTTP status."""

    async def step(call):
        error = call.error(code, message)
        return web.json_response(error if with_id else {**error, "id": None}, status=http_status)

    return step


async def hang(call):
    await asyncio.Event().wait()


async def cut(call):
    call.http.transport.abort()
    return web.Response()


@dataclass
class Call:
    http: web.Request
    raw: bytes
    message: dict
    session: str | None

    @property
    def params(self):
        return self.message.get("params") or {}

    def answer(self, result):
        return {"jsonrpc": "2.0", "id": self.message["id"], "result": result}

    def error(self, code, message="scripted"):
        return {
            "jsonrpc": "2.0",
            "id": self.message["id"],
            "error": {"code": code, "message": message},
        }

    async def stream(self, *chunks):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(self.http)
        for chunk in chunks:
            await response.write(chunk)
        return response


class Scripted:
    def __init__(self, era="legacy", tools=("echo",), tls=None):
        self.era = era
        self.tools = [tool(item) if isinstance(item, str) else item for item in tools]
        self.prompts, self.resources, self.templates = [], [], []
        self.port = free_port()
        scheme, path = "https" if tls else "http", "sse" if era == "sse" else "mcp"
        self.url = f"{scheme}://127.0.0.1:{self.port}/{path}"
        self.calls = []
        # By JSON-RPC or HTTP method: async steps for the next requests, and one for all the rest.
        # A step returns a result, a whole message, a web response, or None for the usual answer.
        self.next = defaultdict(deque)
        self.always = {}
        self.sessions = set()
        self.is_stateless = False
        self.instructions = None
        self.streams = {}
        self.unknown_session = lambda call: web.Response(status=404)
        self.endpoint = "messages?session={}"
        self._ids = itertools.count(1)
        self._tls = tls
        self._runner = None

    def entry(self, name="one", **fields):
        return {
            "name": name,
            "url": self.url,
            "transport": "sse" if self.era == "sse" else "http",
            **fields,
        }

    def got(self, method):
        return [call for call in self.calls if call.message["method"] == method]

    async def start(self, socket_path=None):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        if socket_path:
            await web.UnixSite(self._runner, socket_path).start()
        else:
            await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls).start()
        return self

    async def stop(self):
        if self._runner:
            await self._runner.cleanup()
        self._runner = None
        self.sessions.clear()

    async def notify(self, method, params=None, session=None):
        for owner, stream in list(self.streams.items()):
            if session in (None, owner):
                # The client may just have closed this stream, having opened another in its place.
                with contextlib.suppress(ConnectionResetError):
                    await stream.write(
                        event({"jsonrpc": "2.0", "method": method, "params": params or {}})
                    )

    async def _handle(self, http):
        raw = await http.read()
        message = {"method": "response", **json.loads(raw)} if raw else {"method": http.method}
        call = Call(
            http, raw, message, http.headers.get("Mcp-Session-Id") or http.query.get("session")
        )
        self.calls.append(call)
        method = message["method"]
        if call.session and call.session not in self.sessions:
            return self.unknown_session(call)
        step = (
            self.next[method].popleft()
            if self.next[method]
            else self.always.get(method, self.always.get("*"))
        )
        outcome = await step(call) if step else None
        if outcome is None:
            outcome = await self._usual(call, method)
        return (
            outcome
            if isinstance(outcome, web.StreamResponse)
            else await self._deliver(call, outcome)
        )

    async def _deliver(self, call, outcome):
        if "jsonrpc" not in outcome:
            outcome = call.answer(
                {"resultType": "complete", **outcome} if self.era == "modern" else outcome
            )
        if self.era == "sse":
            await self.streams[call.session].write(event(outcome))
            return web.Response(status=202, text="Accepted")
        headers = {}
        if call.message["method"] == "initialize" and "result" in outcome and not self.is_stateless:
            headers["Mcp-Session-Id"] = self._new_session()
        return web.json_response(outcome, headers=headers)

    def _new_session(self):
        session = f"s{next(self._ids)}"
        self.sessions.add(session)
        return session

    async def _usual(self, call, method):
        is_modern = call.http.headers.get("MCP-Protocol-Version") == MODERN
        if is_modern != (self.era == "modern"):
            error = {"code": -32000 if is_modern else -32022, "message": "wrong era"}
            return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)
        if method in ("GET", "subscriptions/listen"):
            return await self._hold(call)
        if self.era == "sse" and not call.session:
            return web.Response(status=405)
        if method == "DELETE":
            self.sessions.discard(call.session)
        if "id" not in call.message or method == "response":
            return web.Response(status=202)
        hello = {"capabilities": CAPABILITIES, "instructions": self.instructions}
        return {
            "initialize": {"protocolVersion": "2025-11-25", **hello},
            "server/discover": {"supportedVersions": [MODERN], **hello},
            "tools/list": {"tools": self.tools},
            "tools/call": text(json.dumps([call.params.get("name"), call.params.get("arguments")])),
            "prompts/list": {"prompts": self.prompts},
            "prompts/get": {"messages": [], "description": call.params.get("name")},
            "resources/list": {"resources": self.resources},
            "resources/templates/list": {"resourceTemplates": self.templates},
            "resources/read": {"contents": [{"uri": call.params.get("uri"), "text": self.url}]},
        }.get(method, {})

    async def _hold(self, call):
        stream, session = await call.stream(), call.session or self._new_session()
        self.streams[session] = stream
        try:
            if self.era == "sse":
                await stream.write(
                    f"event: endpoint\ndata: {self.endpoint.format(session)}\n\n".encode()
                )
            if self.era == "modern":
                await self.notify("notifications/subscriptions/acknowledged", session=session)
            await hang(call)
        finally:
            self.streams.pop(session, None)
            if not call.session:
                self.sessions.discard(session)
