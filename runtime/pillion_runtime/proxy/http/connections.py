"""Listens on a port, and bounds what uvicorn's fast parser leaves unbounded.

One sweep over the connections finds those that have stalled, which spares every request a timer.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, cast

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pillion_runtime.proxy.http.exchange import MAX_HEADER_BYTES, Receive, Scope, Send

# How long a peer may take to send the next part of its request, or to read on.
STALL_SECONDS = 30.0
# Longer than clients keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 120
_JSON_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
_TOO_LARGE = b"The headers are larger than %d KiB" % (MAX_HEADER_BYTES >> 10)
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (
    len(_TOO_LARGE),
    _TOO_LARGE,
)

App = Callable[[Scope, Receive, Send], Awaitable[None]]


class _JoiningTransport:
    """uvicorn writes a response's head and body apart, which wakes the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        elif data.startswith(_JSON_HEAD):
            self._head = data
        else:
            self._transport.write(data)


class _Bounded(asyncio.Protocol):
    """Stands between a socket and uvicorn's protocol, and watches the bytes with a parser of its
    own, so that it needs nothing from uvicorn's insides."""

    _transport: asyncio.Transport

    def __init__(self, inner: asyncio.Protocol, others: set["_Bounded"], most: int) -> None:
        self._inner = inner
        self._others = others
        self._most = most
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._awaited_since: float | None = time.monotonic()
        self._unread_since: float | None = None
        # Received since the last byte of a body: headers, trailers or framing.
        self._overhead = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._others.add(self)
        self._inner.connection_made(cast(asyncio.Transport, _JoiningTransport(self._transport)))
        # Just past the limit, uvicorn answers 503. Well past it, not even headers are read.
        if len(self._others) > 2 * self._most:
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._others.discard(self)
        self._parser = None
        self._inner.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._overhead += len(data)
        try:
            if self._parser:
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            # uvicorn meets the same bytes, and answers them.
            pass
        if self._overhead <= MAX_HEADER_BYTES:
            self._inner.data_received(data)
        elif not self._transport.is_closing():
            self._transport.write(_REFUSAL)
            self._transport.close()

    def on_message_begin(self) -> None:
        self._awaited_since = time.monotonic()

    def on_body(self, body: bytes) -> None:
        self._overhead, self._awaited_since = 0, time.monotonic()

    def on_message_complete(self) -> None:
        self._overhead, self._awaited_since = 0, None

    def pause_writing(self) -> None:
        self._unread_since = time.monotonic()
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._unread_since = None
        self._inner.resume_writing()

    def drop_if_stalled(self) -> None:
        for since in (self._awaited_since, self._unread_since):
            if since is not None and time.monotonic() - since > STALL_SECONDS:
                self._transport.abort()


class Listener(uvicorn.Server):
    """Owns one port's connections. Signals are left to the process, and no timer runs when idle."""

    def __init__(self, app: App, bound: socket.socket, most: int) -> None:
        self._connections: set[_Bounded] = set()
        self._most = most
        self._closing = asyncio.Event()
        self.is_open = asyncio.Event()
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=cast(type[asyncio.Protocol], self._accept),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            limit_concurrency=most,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._serving = asyncio.create_task(self.serve([bound]))
        self._serving.add_done_callback(lambda _: self.is_open.set())

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        self.is_open.set()
        await self._closing.wait()

    def drop_stalled(self) -> None:
        for connection in [*self._connections]:
            connection.drop_if_stalled()

    async def close(self) -> None:
        self._closing.set()
        await self._serving

    def _accept(self, **arguments: Any) -> asyncio.Protocol:
        return _Bounded(HttpToolsProtocol(**arguments), self._connections, self._most)


async def listen(app: App, bound: socket.socket, most: int) -> Listener:
    listener = Listener(app, bound, most)
    await listener.is_open.wait()
    if not listener.started:
        await listener.close()
    return listener
