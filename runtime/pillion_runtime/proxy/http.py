"""One HTTP request of an agent's and its response, on plain ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pillion_core import wire
from pillion_core.memory import Allowance
from pillion_core.wire import RpcError

# How long an agent may take to send its body, or to read the next part of an answer.
STALL_SECONDS = 30.0
JSON = b"application/json"

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
HeaderList = Sequence[tuple[bytes, bytes]]

_PART_BYTES = 256 << 10
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class Gone(Exception):
    """The agent has hung up or stopped reading."""


class HttpError(RpcError):
    def __init__(self, status: int, message: str, headers: HeaderList = ()) -> None:
        super().__init__(wire.INVALID_REQUEST, message, status=status)
        self.headers = headers


class Http:
    __slots__ = ("_gone", "_receive", "_send", "headers", "scope", "started")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = {name: value.strip() for name, value in scope["headers"]}
        self.started = False
        self._receive = receive
        self._send = send
        self._gone: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def accepts(self, media_type: bytes) -> bool:
        accept = self.headers.get(b"accept", b"*/*").lower()
        return media_type in accept or b"*/*" in accept

    async def body(self, allowance: Allowance) -> bytes:
        if int(self.headers.get(b"content-length", 0)) > wire.MAX_MESSAGE_BYTES:
            raise _too_large()
        chunks, size = [], 0
        while True:
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    part = await self._receive()
            except TimeoutError:
                raise HttpError(408, f"The body stalled for {STALL_SECONDS:g} s", _CLOSE) from None
            if part["type"] != "http.request":
                raise Gone
            chunks.append(part["body"])
            size += len(part["body"])
            if size > wire.MAX_MESSAGE_BYTES:
                raise _too_large()
            if not part.get("more_body"):
                return b"".join(chunks)
            await allowance.cover(size, Http)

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

    async def start_stream(self, headers: HeaderList = ()) -> None:
        await self._start(200, [*_STREAM_HEADERS, *headers])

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
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._send({"type": "http.response.body", "body": part, "more_body": more})
        except TimeoutError:
            raise Gone from None

    async def _await_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


_CLOSE = ((b"connection", b"close"),)


def _too_large() -> HttpError:
    return HttpError(413, f"The body is larger than {wire.MAX_MESSAGE_BYTES >> 20} MiB")
