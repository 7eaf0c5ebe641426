"""Listens on a port, and bounds what uvicorn's fast parser leaves unbounded.

One sweep over the connections finds those that have stalled, which spares every request a timer.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pillion_runtime.proxy.http.exchange import MAX_HEADER_BYTES, Receive, Scope, Send

# How long a peer may take to send the next part of its request, or to read on.
STALL_SECONDS = 30.0
# Longer than clients keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 120
_JSON_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"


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


class Connection(HttpToolsProtocol):
    _awaited_since: float | None = None
    _unread_since: float | None = None
    # Received since the last byte of a body: headers, trailers or framing.
    _overhead = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))
        self._awaited_since = self.loop.time()
        # Just past the limit, uvicorn answers 503. Well past it, not even headers are read.
        if len(self.connections) > 2 * (self.limit_concurrency or 0):
            transport.abort()

    def data_received(self, data: bytes) -> None:
        self._overhead += len(data)
        super().data_received(data)
        if self._overhead > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are larger than {MAX_HEADER_BYTES >> 10} KiB")

    def on_message_begin(self) -> None:
        self._awaited_since = self.loop.time()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._overhead, self._awaited_since = 0, self.loop.time()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._overhead, self._awaited_since = 0, None
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._unread_since = self.loop.time()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._unread_since = None
        super().resume_writing()

    def drop_if_stalled(self) -> None:
        for since in (self._awaited_since, self._unread_since):
            if since is not None and self.loop.time() - since > STALL_SECONDS:
                self.transport.abort()


async def listen(
    app: Callable[[Scope, Receive, Send], Awaitable[None]], listener: socket.socket, most: int
) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        limit_concurrency=most,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    return server


def drop_stalled(server: uvicorn.Server) -> None:
    for connection in [*server.server_state.connections]:
        if isinstance(connection, Connection):
            connection.drop_if_stalled()
