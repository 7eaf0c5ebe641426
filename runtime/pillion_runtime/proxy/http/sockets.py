"""HTTP/1.1 on one socket of an agent's. llhttp parses, by way of httptools.

Requests are answered one at a time and in order. Nothing is parsed after a request that is the
connection's last, or after bytes that are not HTTP. So no response can pass for another's.
"""

import asyncio
import time
from typing import Protocol, cast

import httptools

from pillion_core.memory import Budget
from pillion_runtime.proxy.http.exchange import MAX_HEADER_BYTES, TEXT, Http, head

# How long a peer may take to send the next part of its request, or to read on.
STALL_SECONDS = 30.0
# Longer than clients keep an idle connection, so that it is they who close it.
KEEP_ALIVE_SECONDS = 120.0
# Requests that are sent without waiting for answers. The connection closes after this many.
MAX_PIPELINED = 16


class Owner(Protocol):
    """What a socket reports to."""

    budget: Budget

    def add(self, socket: "AgentSocket") -> None: ...

    def forget(self, socket: "AgentSocket") -> None: ...

    def answer(self, http: Http, socket: "AgentSocket") -> None:
        """It is this request's turn."""


class AgentSocket(asyncio.Protocol):
    """Owns a transport, the parsing of what arrives on it, and its unanswered requests."""

    transport: asyncio.Transport

    def __init__(self, owner: Owner) -> None:
        self.backlog: asyncio.Future[None] | None = None
        # The first is being answered.
        self.unanswered: list[Http] = []
        self._owner = owner
        self._parser = httptools.HttpRequestParser(self)
        self._takes_more = True
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        # The request whose body is arriving. It may have been answered already.
        self._arriving: Http | None = None
        # Received since the last byte of a body: headers, trailers or framing.
        self._overhead = 0
        self._awaited_since: float | None = time.monotonic()
        self._unread_since = self._answered_at = time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # With no buffer, a writer waits for as long as the transport holds any of its data.
        self.transport.set_write_buffer_limits(0)
        self._owner.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._owner.forget(self)
        for http in self.unanswered:
            http.close()
        self.resume_writing()
        # These refer to this object in turn, so none would be freed at once.
        self.unanswered, self._arriving = [], None
        del self._parser

    def data_received(self, data: bytes) -> None:
        if not self._takes_more:
            return
        self._overhead += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse(b"The request is not valid HTTP/1.1")
        if self._overhead > MAX_HEADER_BYTES:
            self._refuse(b"The headers are larger than %d KiB" % (MAX_HEADER_BYTES >> 10))

    def pause_writing(self) -> None:
        self.backlog, self._unread_since = asyncio.Future(), time.monotonic()

    def resume_writing(self) -> None:
        if self.backlog:
            self.backlog.set_result(None)
            self.backlog = None

    def on_message_begin(self) -> None:
        if not self._takes_more:
            raise httptools.HttpParserError("a request after the last")
        self._awaited_since = time.monotonic()

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        # What comes after the body is a trailer, which must not pass for a header.
        if self._arriving is None:
            self._headers.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        parser, waiting = self._parser, self.unanswered
        http = Http(
            self, parser.get_method().decode(), self._target, self._headers, self._owner.budget
        )
        self._arriving, self._target, self._headers = http, b"", []
        waiting.append(http)
        is_kept = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        http.is_last = not is_kept or parser.should_upgrade() or len(waiting) == MAX_PIPELINED
        if len(waiting) == 1:
            self._owner.answer(http, self)
        else:
            self.transport.pause_reading()

    def on_body(self, data: bytes) -> None:
        assert self._arriving
        self._overhead, self._awaited_since = 0, time.monotonic()
        self._arriving.feed(data)

    def on_message_complete(self) -> None:
        assert self._arriving
        self._arriving.feed_end()
        self._takes_more = not self._arriving.is_last
        self._arriving, self._overhead, self._awaited_since = None, 0, None

    def read_on(self) -> None:
        if len(self.unanswered) < 2 and not self.transport.is_closing():
            self.transport.resume_reading()

    def on_answered(self) -> None:
        self._answered_at = time.monotonic()
        if self.unanswered.pop(0).is_last:
            self.transport.close()
            return
        if self.unanswered:
            self._owner.answer(self.unanswered[0], self)
        self.read_on()

    def close_when_answered(self) -> None:
        if self.unanswered:
            self.unanswered[0].is_last = True
        else:
            self.transport.close()

    def drop_if_stalled(self, now: float) -> None:
        for since in (self._awaited_since, self._unread_since if self.backlog else None):
            if since is not None and now - since > STALL_SECONDS:
                self.transport.abort()
        is_idle = not self.unanswered and self._awaited_since is None
        if is_idle and now - self._answered_at > KEEP_ALIVE_SECONDS:
            self.transport.close()

    def _refuse(self, reason: bytes) -> None:
        """Ends the connection. The requests that came whole before the fault are answered first."""
        if not self._takes_more:
            return
        self._takes_more, self._awaited_since, broken = False, None, self._arriving
        if whole := [http for http in self.unanswered if http is not broken]:
            whole[-1].is_last = True
            return
        if not (broken and broken.started):
            length, typed = b"content-length: %d" % len(reason), [(b"content-type", TEXT)]
            self.transport.write(head(400, length, typed, is_last=True) + reason)
        self.transport.close()
