"""One HTTP request of an agent's and its response, on plain ASGI."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.memory import Allowance, Budget

MAX_HEADER_BYTES = 64 << 10
JSON = b"application/json"

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
HeaderList = Sequence[tuple[bytes, bytes]]

_PART_BYTES = 256 << 10
_STREAM_HEADERS = (
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class Gone(Exception):
    """The agent hung up before its request was whole."""


class HttpError(RpcError):
    """A refusal that is about HTTP, with its status and any headers that go with it."""

    def __init__(self, status: int, message: str, headers: HeaderList = ()) -> None:
        super().__init__(wire.INVALID_REQUEST, message, status=status)
        self.headers = headers


class Http:
    """Owns one request and its response, and their share of the memory budget."""

    __slots__ = (
        "_gone",
        "_receive",
        "_send",
        "allowance",
        "arrived",
        "give_way",
        "headers",
        "scope",
        "size",
        "started",
    )

    def __init__(self, scope: Scope, receive: Receive, send: Send, budget: Budget) -> None:
        self.scope = scope
        self.allowance = Allowance(budget)
        # Of the request's body, once that has been read.
        self.size = 0
        self.headers: dict[bytes, bytes] = {name: value.strip() for name, value in scope["headers"]}
        self.started = False
        self.arrived = time.monotonic()
        # Cancels the work. It is set once the client has hung up without cancelling.
        self.give_way: Callable[[], None] | None = None
        self._receive = receive
        self._send = send
        self._gone: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def accepts(self, media_type: bytes) -> bool:
        accept = self.headers.get(b"accept", b"*/*").lower()
        return media_type in accept or b"*/*" in accept

    async def body(self) -> bytes:
        if int(self.headers.get(b"content-length", 0)) > wire.MAX_MESSAGE_BYTES:
            raise _too_large()
        chunks = []
        while (part := await self._receive())["type"] == "http.request":
            chunks.append(part["body"])
            self.size += len(part["body"])
            if self.size > wire.MAX_MESSAGE_BYTES:
                raise _too_large()
            if not part.get("more_body"):
                # A server may keep a request for long, so from here on others must not wait for it.
                self.allowance.release()
                return b"".join(chunks)
            await self.allowance.cover(self.size, Http)
        raise Gone

    def gone(self) -> asyncio.Task[None]:
        """Ends when the agent hangs up, or the response is complete."""
        if self._gone is None:
            self._gone = asyncio.create_task(self._await_disconnect())
        return self._gone

    async def respond(
        self, status: int, body: bytes = b"", headers: HeaderList = (), content_type: bytes = JSON
    ) -> None:
        typed = [(b"content-type", content_type)] if body else []
        await self._start(status, [*typed, (b"content-length", b"%d" % len(body)), *headers])
        if len(body) > _PART_BYTES:
            await self.write(body)
            await self.end()
        else:
            await self._send({"type": "http.response.body", "body": body})

    async def start_stream(
        self, headers: HeaderList = (), content_type: bytes = b"text/event-stream"
    ) -> None:
        await self._start(200, [(b"content-type", content_type), *_STREAM_HEADERS, *headers])

    async def write(self, data: bytes) -> None:
        """In parts, so that a slow reader's data waits here, where it is accounted for."""
        for start in range(0, len(data), _PART_BYTES):
            await self._send_part(data[start : start + _PART_BYTES], more=True)

    async def end(self) -> None:
        await self._send_part(b"", more=False)

    async def _start(self, status: int, headers: HeaderList) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _send_part(self, part: bytes, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": part, "more_body": more})

    async def _await_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def _too_large() -> HttpError:
    return HttpError(413, f"The body is larger than {wire.MAX_MESSAGE_BYTES >> 20} MiB")
