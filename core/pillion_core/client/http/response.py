"""An HTTP response, whose body is read piece by piece. A slow reader slows the sender down."""

import asyncio
import zlib
from typing import Self

from yarl import URL

from pillion_core.memory import FREE_BYTES
from pillion_core.server_errors import OutcomeUnknown

# The socket is not read while more than this waits for the reader. It is also the most that one
# piece of a compressed body may swell to.
WAITING_BYTES = 2 * FREE_BYTES
# With this window size, zlib reads the headers of both gzip and deflate.
_ANY_HEADER = zlib.MAX_WBITS | 32

# By lower-case name.
Headers = dict[bytes, list[bytes]]


class Response:
    """Owns a response whose headers have arrived. Leaving a `with` block releases it."""

    __slots__ = (
        "_arrival",
        "_failure",
        "_headers",
        "_inflater",
        "_room",
        "_transport",
        "_waiting",
        "_waiting_bytes",
        "received_bytes",
        "status",
        "url",
    )

    def __init__(
        self, status: int, headers: Headers, url: URL, transport: asyncio.Transport
    ) -> None:
        self.status = status
        self.url = url
        # Decoded, and as far as the body has been read.
        self.received_bytes = 0
        self._headers = headers
        # None once the body has ended, because the socket may then carry another request.
        self._transport: asyncio.Transport | None = transport
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._room = WAITING_BYTES
        self._arrival: asyncio.Future[None] | None = None
        self._failure: str | None = None
        coding = headers.get(b"content-encoding")
        is_compressed = coding and coding[-1].lower() in (b"gzip", b"deflate")
        self._inflater = zlib.decompressobj(_ANY_HEADER) if is_compressed else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def header(self, name: str) -> str | None:
        return next(iter(self.every(name)), None)

    def every(self, name: str) -> list[str]:
        values = self._headers.get(name.lower().encode())
        return [value.decode(errors="surrogateescape") for value in values] if values else []

    @property
    def media_type(self) -> str:
        return (self.header("Content-Type") or "").partition(";")[0].strip().lower()

    @property
    def announced_bytes(self) -> int:
        digits = (self.header("Content-Length") or "").lstrip("0")
        return int(digits) if digits.isdecimal() else 0

    @property
    def is_read(self) -> bool:
        return not (self._transport or self._waiting or self._failure)

    async def next_chunk(self, ahead: int = 0) -> bytes:
        """The next decoded bytes of the body, or none at its end.

        A reader that has room for `ahead` more bytes spares the socket a pause after each read.
        """
        self._room = WAITING_BYTES + ahead
        while True:
            if self._waiting:
                chunk = self._take()
                if self._inflater:
                    chunk = self._inflate(chunk)
                    # A few bytes can swell to a great many, and other calls must go on meanwhile.
                    await asyncio.sleep(0)
                if chunk:
                    self.received_bytes += len(chunk)
                    return chunk
            elif self._failure:
                raise OutcomeUnknown(self._failure)
            elif self._transport:
                self._transport.resume_reading()
                self._arrival = asyncio.get_running_loop().create_future()
                await self._arrival
            else:
                return b""

    async def up_to(self, limit: int, into: bytearray | None = None) -> bytes:
        """The whole of a small body. Of one that is larger than `limit`, a little more is read.

        `into` keeps what has arrived, for a caller that can use a body which is cut short.
        """
        body = bytearray() if into is None else into
        while len(body) <= limit and (chunk := await self.next_chunk()):
            body += chunk
        return bytes(body)

    def close(self) -> None:
        """Hangs up, unless the whole response has arrived."""
        if self._transport:
            self._transport.abort()
            self.end("the connection was lost before its answer was whole")

    def skip_rest(self) -> bool:
        """Lets the end of the body arrive unread. False if it has come already."""
        self._room = WAITING_BYTES
        if self._transport:
            self._transport.resume_reading()
        return self._transport is not None

    def feed(self, data: bytes) -> None:
        """Takes a piece of the body from the socket."""
        if self._transport:
            self._waiting.append(data)
            self._waiting_bytes += len(data)
            if self._waiting_bytes > self._room:
                self._transport.pause_reading()
            self._wake()

    def end(self, failure: str | None = None) -> None:
        """Notes that no more will come. What did come is read before any failure is raised."""
        if self._transport:
            self._transport, self._failure = None, failure
            self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _take(self) -> bytes:
        """Small pieces are joined. A large one is not, since its reader will copy it anyway."""
        if len(self._waiting[0]) > FREE_BYTES:
            chunk = self._waiting.pop(0)
        else:
            chunk, self._waiting = b"".join(self._waiting), []
        self._waiting_bytes -= len(chunk)
        return chunk

    def _inflate(self, packed: bytes) -> bytes:
        inflater = self._inflater
        assert inflater
        # A gzip body may be several members, one after the other.
        if inflater.eof and packed:
            inflater = self._inflater = zlib.decompressobj(_ANY_HEADER)
        try:
            chunk = inflater.decompress(packed, WAITING_BYTES)
        except zlib.error:
            self.close()
            self._waiting, self._failure = [], "its answer is not validly compressed"
            return b""
        rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        # After a full piece, zlib may still hold output although it has taken all the input.
        if rest or (len(chunk) == WAITING_BYTES and not inflater.eof):
            self._waiting.insert(0, rest)
            self._waiting_bytes += len(rest)
        return chunk
