"""Bare clients, which show the proxy's exact answers. The official one is in tests/interop."""

import asyncio
import itertools
import json

from tests.support.scripted import MODERN
from tests.support.waiting import eventually

META = "io.modelcontextprotocol/"
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def texts_of(answer):
    return [block["text"] for block in answer["result"]["content"]]


def failure_of(answer):
    assert answer["result"].get("isError") is True, answer
    return text_of(answer)


def succeeded(answer):
    return "result" in answer and not answer["result"].get("isError")


async def events(response):
    """The data of each event."""
    buffer = bytearray()
    async with response:
        async for chunk in response.content.iter_any():
            buffer += chunk
            while b"\n" in chunk and b"\n\n" in buffer:
                block, _, buffer = buffer.partition(b"\n\n")
                if not block.startswith(b":"):
                    yield block.partition(b"data: ")[2].decode()


class Agent:
    """`era` is "modern", "legacy" (Streamable HTTP) or "sse"."""

    def __init__(self, http, url, era, headers=None):
        self.http, self.url, self.era = http, url, era
        self.headers = {**ACCEPT, **(headers or {})}
        # The notices and requests that have come, on any stream.
        self.heard = []
        self.tasks = []
        self._ids = itertools.count(1)
        self._answers = {}

    async def connect(self, capabilities=None, version="2025-11-25"):
        self.capabilities = capabilities or {}
        if self.era == "modern":
            return self
        if self.era == "sse":
            stream = events(await self.http.get(self.url, headers=self.headers))
            self.url = "/".join(self.url.split("/")[:3]) + await anext(stream)
            self.tasks.append(asyncio.create_task(self._read(stream)))
        hello = {"protocolVersion": version, "capabilities": self.capabilities}
        self.hello = (await self.request("initialize", hello))["result"]
        return self

    async def listen(self, **more):
        if self.era == "legacy":
            response = await self.http.get(self.url, headers=self.headers)
            self.tasks.append(asyncio.create_task(self._read(events(response))))
        elif self.era == "modern":
            wanted = {"notifications": {"toolsListChanged": True, **more}}
            self.tasks.append(asyncio.create_task(self.request("subscriptions/listen", wanted)))
            await self.hears("notifications/subscriptions/acknowledged")

    async def hears(self, method):
        found = await eventually(lambda: [m for m in self.heard if m["method"] == method], method)
        self.heard.remove(found[0])
        return found[0]

    async def names(self, kind="tools", **options):
        return [
            item["name"] for item in (await self.request(f"{kind}/list", **options))["result"][kind]
        ]

    async def call(self, name, arguments=None, **options):
        return await self.request(
            "tools/call", {"name": name, "arguments": arguments or {}}, **options
        )

    def envelope(self, method, params=None, meta=None, identifier=None):
        params, meta, headers = dict(params or {}), dict(meta or {}), {}
        if self.era == "modern":
            meta |= {
                META + "protocolVersion": MODERN,
                META + "clientCapabilities": self.capabilities,
            }
            headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            if name := params.get("name") or params.get("uri"):
                headers["Mcp-Name"] = name
        identifier = next(self._ids) if identifier is None else identifier
        params |= {"_meta": meta} if meta else {}
        return {"jsonrpc": "2.0", "id": identifier, "method": method, "params": params}, headers

    async def request(self, method, params=None, *, meta=None, headers=None, identifier=None):
        message, own = self.envelope(method, params, meta, identifier)
        answered = self._answers[repr(message["id"])] = asyncio.Future()
        async with self.post(message, {**own, **(headers or {})}) as response:
            if session := response.headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            if response.content_type == "application/json":
                return await response.json()
            if response.content_type == "text/event-stream":
                await self._read(events(response))
                return answered.result() if answered.done() else None
        return await answered

    def post(self, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.http.post(self.url, data=data, headers={**self.headers, **(headers or {})})

    async def tell(self, **message):
        async with self.post({"jsonrpc": "2.0", **message}) as response:
            assert response.status == 202

    async def _read(self, stream):
        async for data in stream:
            message = json.loads(data)
            if "method" in message:
                self.heard.append(message)
            else:
                self._answers[repr(message["id"])].set_result(message)
