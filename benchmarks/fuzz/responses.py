"""A server's HTTP is read as aiohttp reads it, however the bytes are cut into chunks."""

import asyncio
import gzip
from collections.abc import Iterable

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from pillion_core.client.http.sockets import HttpSocket
from pillion_core.server_errors import OutcomeUnknown

_OK = b"HTTP/1.1 200 OK\r\n"
_PACKED = gzip.compress(b'{"a": 1}' * 20, mtime=0)
SEEDS = (
    _OK + b"Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{}",
    _OK + b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n1 \r\nc\r\n0\r\nTrailer: 1\r\n\r\n",
    _OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(_PACKED), _PACKED),
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nSet-Cookie: a=b\r\n\r\n",
    b"HTTP/1.0 404 Not Found\nServer:\n\nuntil the end",
)
WORDS = (
    *(b"\r\n", b"\n", b" ", b"\t", b":", b",", b"0", _OK),
    *(b"Content-Length: 1\r\n", b"Transfer-Encoding: chunked\r\n", b"Connection: close\r\n"),
    *(b"Content-Encoding: gzip\r\n", b"Upgrade: h2c\r\n", b"Connection: upgrade\r\n"),
)
MAX_INPUT = 1000

# The status and the whole body, or None for an answer that is refused or cut short.
Reading = tuple[int, bytes] | None


class _Wire(asyncio.Transport):
    """Stands in for a socket."""

    def __init__(self) -> None:
        super().__init__()
        self.is_aborted = False

    def abort(self) -> None:
        self.is_aborted = True

    def is_closing(self) -> bool:
        return self.is_aborted

    def write(self, data: bytes) -> None:
        pass

    def pause_reading(self) -> None:
        pass

    close, resume_reading = abort, pause_reading


def check(data: bytes) -> None:
    asyncio.run(_compare(data))


async def _compare(data: bytes) -> None:
    ours, theirs = await _ours([data]), await _theirs(data)
    assert ours == await _ours(data[place : place + 1] for place in range(len(data)))
    if ours and theirs:
        assert ours == theirs, (ours, theirs)
    if data in SEEDS:
        assert ours
        assert theirs


def _receive(protocol: asyncio.Protocol, wire: _Wire, chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        if not wire.is_aborted:
            protocol.data_received(chunk)
    protocol.connection_lost(None)


async def _ours(chunks: Iterable[bytes]) -> Reading:
    socket, wire, body = HttpSocket(), _Wire(), b""
    socket.connection_made(wire)
    awaited = socket.send(b"", b"", URL())
    _receive(socket, wire, chunks)
    try:
        response = await awaited
        while chunk := await response.next_chunk():
            body += chunk
    except OutcomeUnknown:
        return None
    assert response.is_read
    assert response.announced_bytes >= 0
    return response.status, body


async def _theirs(data: bytes) -> Reading:
    handler, wire = ResponseHandler(asyncio.get_running_loop()), _Wire()
    handler.connection_made(wire)
    handler.set_response_params(read_until_eof=True, read_bufsize=1 << 24)
    _receive(handler, wire, [data])
    try:
        while True:
            message, payload = await handler.read()
            if not 100 <= message.code < 200:
                return message.code, await payload.read()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, aiohttp.EofStream, RuntimeError):
        return None
