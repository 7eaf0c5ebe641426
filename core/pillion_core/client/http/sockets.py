"""HTTP/1.1 on one socket, one request at a time. llhttp parses, by way of httptools.

A socket carries another request only if the last one was sent whole, its response arrived whole,
and nothing else did. So no request can be given bytes that were meant for another.
"""

import asyncio
from typing import Protocol, cast

import httptools
from yarl import URL

from pillion_core.client.http.response import Headers, Response
from pillion_core.server_errors import OutcomeUnknown

# How much may arrive with no byte of a body: headers, trailers, framing and interim responses.
MAX_OVERHEAD_BYTES = 128 << 10


class HungUp(OutcomeUnknown):
    """The peer closed the socket and had not begun to answer."""


class Owner(Protocol):
    """What a socket reports to."""

    def keep(self, socket: "HttpSocket") -> None:
        """The socket is ready for another request."""

    def forget(self, socket: "HttpSocket") -> None:
        """The socket is closed, or about to be."""


class HttpSocket(asyncio.Protocol):
    """Owns a transport, and the parsing of what arrives on it."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.owner: Owner | None = None
        self._parser = httptools.HttpResponseParser(self)
        # Real servers send these three faults, and other clients accept them.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        # The first is set from a request until its headers, the second from then until its end.
        self._awaited: tuple[asyncio.Future[Response], URL] | None = None
        self._response: Response | None = None
        self._headers: Headers = {}
        self._overhead = 0
        self._is_reusable = False

    def send(self, head: bytes, body: bytes, url: URL) -> asyncio.Future[Response]:
        """Whoever stops waiting for the response must `abandon` it."""
        response = asyncio.get_running_loop().create_future()
        self._awaited, self._overhead = (response, url), 0
        self.transport.writelines((head, body) if body else (head,))
        return response

    def abandon(self, response: asyncio.Future[Response]) -> None:
        # Once a response has arrived whole, the socket may already carry another request.
        if response.cancelled():
            self.transport.abort()
        elif not response.exception():
            response.result().close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._overhead += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(OutcomeUnknown("its answer is not valid HTTP"))
            self.transport.abort()
            return
        if not (self._awaited or self._response):
            self._rest()
        elif self._overhead > MAX_OVERHEAD_BYTES:
            self._fail(OutcomeUnknown(f"its headers are over {MAX_OVERHEAD_BYTES >> 10} KiB"))
            self.transport.abort()

    def eof_received(self) -> None:
        # With TLS, closing takes a moment more, in which no request may be given this socket.
        if self.owner:
            self.owner.forget(self)

    def connection_lost(self, error: Exception | None) -> None:
        if self._response and error is None and self._ends_with_the_socket():
            self._response.end()
        elif self._response:
            self._response.end("the connection was lost before its answer was whole")
        kind = OutcomeUnknown if self._overhead else HungUp
        self._fail(kind("the connection was lost before it answered"))
        # The parser and this object refer to each other, so neither would be freed at once.
        del self._parser
        if self.owner:
            self.owner.forget(self)

    def on_message_begin(self) -> None:
        if self._awaited is None:
            raise httptools.HttpParserError("a response that nobody asked for")
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        # What comes after the body is a trailer, which nothing reads.
        if self._response is None:
            self._headers.setdefault(name.rstrip().lower(), []).append(value.strip(b" \t"))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 100 or status == 101:
            raise httptools.HttpParserError("a status that ends no request")
        if self._awaited and status >= 200:
            (awaited, url), self._awaited = self._awaited, None
            if awaited.cancelled():
                raise httptools.HttpParserError("a response that nobody waits for")
            self._response = Response(status, self._headers, url, self.transport)
            awaited.set_result(self._response)

    def on_body(self, data: bytes) -> None:
        if self._response:
            self._overhead = 0
            self._response.feed(data)

    def on_message_complete(self) -> None:
        if self._response:
            self._response.end()
            self._response, self._is_reusable = None, self._parser.should_keep_alive()

    def _rest(self) -> None:
        is_reusable, self._is_reusable = self._is_reusable, False
        # A socket with no owner is becoming a tunnel.
        if self.owner is None:
            return
        # A server can answer before it has read the whole request.
        if is_reusable and not self.transport.get_write_buffer_size():
            self.transport.resume_reading()
            self.owner.keep(self)
        else:
            self.transport.abort()

    def _fail(self, error: OutcomeUnknown) -> None:
        if self._awaited and not self._awaited[0].done():
            self._awaited[0].set_exception(error)
        if self._response:
            self._response.end(error.cause)
        self._awaited = self._response = None

    def _ends_with_the_socket(self) -> bool:
        if codings := self._headers.get(b"transfer-encoding"):
            return codings[-1].rpartition(b",")[2].strip().lower() != b"chunked"
        return b"content-length" not in self._headers
