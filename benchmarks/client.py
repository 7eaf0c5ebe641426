"""The load generator: a small MCP client that checks every reply."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import aiohttp
import msgspec

from benchmarks.protocol import LEGACY, MODERN, expected_text
from pillion_core import conventions

NOTE_MARKS = {conventions.REPEATED_META, conventions.STATE_LOST_META}
IDENTITY = {"name": "benchmark", "version": "1"}
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": IDENTITY,
}


class WrongReply(Exception):
    """No answer, several, or another call's."""


class CallFailed(Exception):
    """The call's own answer, which is an error."""


class Client:
    def __init__(self, http: aiohttp.ClientSession, url: str, era: str) -> None:
        self.http, self.url, self.era = http, url, era
        self.ids = itertools.count(1)
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }

    async def open(self) -> None:
        if self.era == "legacy":
            offer = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": IDENTITY}
            await self.request("initialize", offer)
            self.headers["MCP-Protocol-Version"] = LEGACY
            done = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            async with self.http.post(self.url, json=done, headers=self.headers) as response:
                response.raise_for_status()

    async def tool_names(self) -> list[str]:
        return [tool["name"] for tool in (await self.request("tools/list", {}))["tools"]]

    async def call(self, tool: str, n: int, size: int, mark: str = "") -> None:
        params = {"name": tool, "arguments": {"n": n, "size": size, "mark": mark}}
        result = await self.request("tools/call", params)
        if result.get("isError"):
            raise CallFailed(result["content"][0]["text"])
        texts = [block["text"] for block in result["content"]]
        # Pillion adds a sentence, marked in `_meta`, when it repeats a read or loses a session.
        notes = len(NOTE_MARKS & result.get("_meta", {}).keys())
        if texts[: len(texts) - notes] != [expected_text(n, size, mark)]:
            raise WrongReply(f"call {n} got {str(result)[:200]}")

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        headers, request_id = self.headers, next(self.ids)
        if self.era == "modern":
            params = params | {"_meta": MODERN_META}
            headers = headers | {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            if "name" in params:
                headers["Mcp-Name"] = params["name"]
        message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        try:
            async with self.http.post(
                self.url, data=msgspec.json.encode(message), headers=headers
            ) as response:
                body = await response.read()
        except TimeoutError:
            raise WrongReply(f"request {request_id} got no answer in time") from None
        if method == "initialize" and "Mcp-Session-Id" in response.headers:
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        answers = [each for each in messages(response.content_type, body) if "method" not in each]
        if [answer.get("id") for answer in answers] != [request_id]:
            raise WrongReply(f"request {request_id} got HTTP {response.status}: {body[:200]!r}")
        if "error" in answers[0]:
            raise CallFailed(answers[0]["error"]["message"])
        return answers[0]["result"]


def messages(content_type: str, body: bytes) -> list[Any]:
    if content_type == "application/json":
        return [msgspec.json.decode(body)]
    data = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
    return [msgspec.json.decode(each) for each in data if each.strip()]


@contextlib.asynccontextmanager
async def connect(url: str, era: str, timeout: float = 60) -> AsyncIterator[Client]:
    async with aiohttp.ClientSession(
        # Below the 5 s after which FastMCP's uvicorn closes an idle connection.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
        timeout=aiohttp.ClientTimeout(total=timeout),
    ) as http:
        client = Client(http, url, era)
        await client.open()
        yield client


async def drive(
    call: Callable[[int], Awaitable[object]], numbers: Iterable[int], connections: int
) -> list[float]:
    """Makes the calls, `connections` at a time. Returns the seconds that each took."""
    waiting, latencies = iter(numbers), []

    async def work() -> None:
        for n in waiting:
            start = time.perf_counter()
            await call(n)
            latencies.append(time.perf_counter() - start)

    await asyncio.gather(*(work() for _ in range(connections)))
    return latencies
