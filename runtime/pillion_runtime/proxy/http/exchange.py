"""One HTTP request of an agent's and its response."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from typing import Protocol
from urllib.parse import unquote

import httptools

from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.memory import FREE_BYTES, Allowance, Budget

MAX_HEADER_BYTES = 64 << 10
JSON = b"application/json"
TEXT = b"text/plain; charset=utf-8"

HeaderList = Sequence[tuple[bytes, bytes]]

# A reader must take this much within each `STALL_SECONDS`.
_PART_BYTES = 256 << 10
_STREAM_HEADERS = (
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


class Gone(Exception):
    """The agent hung up before its request was whole."""


class HttpError(RpcError):
    """A refusal that is about HTTP, with its status and any headers that go with it."""

    def __init__(self, status: int, message: str, headers: HeaderList = ()) -> None:
        super().__init__(wire.INVALID_REQUEST, message, status=status)
        self.headers = headers


class Socket(Protocol):
    """The connection that a request came on."""

    transport: asyncio.Transport
    # Set while bytes that were written have not yet left. It ends when they have, or never will.
    backlog: asyncio.Future[None] | None

    def read_on(self) -> None:
        """The request is ready for more of its body."""

    def on_answered(self) -> None:
        """The response is complete, so the next request may begin."""


class Http:
    """Owns one request and its response, and their share of the memory budget."""

    __slots__ = (
        "_arrival",
        "_chunks",
        "_gone",
        "_is_over",
        "_socket",
        "_waiting_bytes",
        "allowance",
        "arrived",
        "give_way",
        "headers",
        "is_last",
        "is_whole",
        "method",
        "path",
        "query",
        "raw_path",
        "repeated",
        "root_path",
        "size",
        "started",
    )

    def __init__(
        self, socket: Socket, method: str, target: bytes, headers: HeaderList, budget: Budget
    ) -> None:
        url = httptools.parse_url(target)
        self.method = method
        self.raw_path: bytes = url.path or b"/"
        self.path = unquote(self.raw_path.decode("ascii"))
        # What a router has taken off the front of `path`.
        self.root_path = ""
        self.query: bytes = url.query or b""
        self.headers = dict(headers)
        # The names of the headers that came more than once. `headers` has the last value of each.
        self.repeated = _repeated(headers) if len(self.headers) < len(headers) else ()
        self.allowance = Allowance(budget)
        # Of the request's body, once that has been read.
        self.size = 0
        self.is_whole = False
        # The connection closes after its response.
        self.is_last = False
        self.started = False
        self.arrived = time.monotonic()
        # Cancels the work. It is set once the client has hung up without cancelling.
        self.give_way: Callable[[], None] | None = None
        self._socket = socket
        self._chunks: list[bytes] = []
        self._waiting_bytes = 0
        self._arrival: asyncio.Future[None] | None = None
        self._is_over = False
        self._gone: asyncio.Future[None] | None = None

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def accepts(self, media_type: bytes) -> bool:
        accept = self.headers.get(b"accept", b"*/*").lower()
        return media_type in accept or b"*/*" in accept

    async def body(self) -> bytes:
        if int(self.headers.get(b"content-length", 0)) > wire.MAX_MESSAGE_BYTES:
            raise _too_large()
        if not self.is_whole and self._awaits_invitation():
            del self.headers[b"expect"]
            await self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        while not self._is_over:
            self.size, self._waiting_bytes = self.size + self._waiting_bytes, 0
            if self.size > wire.MAX_MESSAGE_BYTES:
                raise _too_large()
            if self.is_whole:
                # A server may keep a request for long, so from here on others must not wait for it.
                self.allowance.release()
                if self.size > FREE_BYTES:
                    # Only a socket that is read shows a hang-up.
                    self._socket.read_on()
                chunks, self._chunks = self._chunks, []
                return b"".join(chunks)
            arrival = self._arrival = asyncio.Future()
            await self.allowance.cover(self.size, Http)
            self._socket.read_on()
            await arrival
        raise Gone

    def gone(self) -> asyncio.Future[None]:
        """Ends when the agent hangs up, or the response is complete."""
        if self._gone is None:
            self._gone = asyncio.Future()
            if self._is_over:
                self._gone.set_result(None)
        return self._gone

    async def respond(
        self, status: int, body: bytes = b"", headers: HeaderList = (), content_type: bytes = JSON
    ) -> None:
        typed = ((b"content-type", content_type), *headers) if body else headers
        head = self._start(status, b"content-length: %d" % len(body), typed)
        if self.method == "HEAD":
            await self._send(head)
        elif len(body) <= _PART_BYTES:
            await self._send(head + body)
        else:
            await self._send(head)
            for part in _parts(body):
                await self._send(part)
        self._finish()

    async def start_stream(
        self, headers: HeaderList = (), content_type: bytes = b"text/event-stream"
    ) -> None:
        typed = ((b"content-type", content_type), *_STREAM_HEADERS, *headers)
        await self._send(self._start(200, b"transfer-encoding: chunked", typed))

    async def write(self, data: bytes) -> None:
        """Returns once the data has left, so a slow reader's waits where it is accounted for."""
        for part in _parts(data):
            await self._send(b"".join((b"%x\r\n" % len(part), part, b"\r\n")))

    async def end(self) -> None:
        await self._send(b"0\r\n\r\n")
        self._finish()

    def feed(self, data: bytes) -> None:
        """Takes a piece of the body from the socket. After the response, nobody wants it."""
        if not self._is_over:
            self._chunks.append(data)
            self._waiting_bytes += len(data)
            if self._waiting_bytes > FREE_BYTES:
                self._socket.transport.pause_reading()
            _settle(self._arrival)

    def feed_end(self) -> None:
        self.is_whole = True
        _settle(self._arrival)

    def close(self) -> None:
        """From here on nothing is read or written for this request."""
        self._is_over, self._chunks = True, []
        _settle(self._arrival)
        _settle(self._gone)

    def _awaits_invitation(self) -> bool:
        return self.headers.get(b"expect", b"").lower() == b"100-continue"

    def _start(self, status: int, framing: bytes, headers: HeaderList) -> bytes:
        assert not self.started, "a request has one response"
        # A client that was not invited may never send the body that it has announced.
        if not self.is_whole and self._awaits_invitation():
            self.is_last = True
        made = head(status, framing, headers, is_last=self.is_last)
        self.started = True
        return made

    async def _send(self, data: bytes | memoryview) -> None:
        socket = self._socket
        if not (self._is_over or socket.transport.is_closing()):
            socket.transport.write(data)
            if socket.backlog:
                await asyncio.shield(socket.backlog)

    def _finish(self) -> None:
        if not self._is_over:
            self.close()
            self._socket.on_answered()


def head(status: int, framing: bytes, headers: HeaderList, *, is_last: bool) -> bytes:
    lines = b"HTTP/1.1 %d %b\r\n%b\r\n" % (status, _PHRASES.get(status, b""), framing)
    for name, value in headers:
        if _CONTROL.search(name + value):
            raise ValueError("a header has a line break or another control character inside")
        lines += b"%b: %b\r\n" % (name, value)
    return lines + (b"connection: close\r\n\r\n" if is_last else b"\r\n")


def _parts(data: bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[start : start + _PART_BYTES] for start in range(0, len(view), _PART_BYTES))


def _repeated(headers: HeaderList) -> Sequence[bytes]:
    return [name for name, count in Counter(name for name, _ in headers).items() if count > 1]


def _settle(waiter: asyncio.Future[None] | None) -> None:
    if waiter and not waiter.done():
        waiter.set_result(None)


def _too_large() -> HttpError:
    return HttpError(413, f"The body is larger than {wire.MAX_MESSAGE_BYTES >> 20} MiB")
