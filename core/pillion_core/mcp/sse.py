"""Server-sent events, without I/O.

A line ends in CR, LF or CRLF, and a chunk may end anywhere, even between CR and LF. An empty line
ends an event. A line that starts with a colon is a comment. An id lasts until the next one.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

KEEP_ALIVE = b": keep-alive\n\n"
# How much of each end is kept of an event that is too large: enough to tell whose it was.
EXCERPT_BYTES = 256
_MAX_FIELD_BYTES = 4096
# How nearly every short reply comes: one whole event in one chunk.
_USUAL = re.compile(rb"(?:event: message\r?\n)?data: ([^\r\n]+)\r?\n\r?\n")


class Event(NamedTuple):
    """One whole event."""

    name: bytes
    data: bytes
    # The event was over the limit, and `data` is only its beginning and its end.
    oversized: bool = False


def frame(data: bytes, name: bytes = b"message") -> bytes:
    """An event for `data`, which must be one line."""
    return b"".join((b"event: ", name, b"\ndata: ", data, b"\n\n"))


def _line_ends(chunk: bytes) -> Iterator[tuple[int, int]]:
    """Where each line ends and the next begins. Searching is far quicker than rewriting."""
    cr, lf = chunk.find(b"\r"), chunk.find(b"\n")
    while cr >= 0 or lf >= 0:
        end = lf if cr < 0 or 0 <= lf < cr else cr
        after = end + 2 if end == cr and lf == cr + 1 else end + 1
        yield end, after
        if 0 <= cr < after:
            cr = chunk.find(b"\r", after)
        if 0 <= lf < after:
            lf = chunk.find(b"\n", after)


class Parser:
    """Owns the unfinished event of one stream, of which it keeps at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.last_id: str | None = None
        self.retry_seconds: float | None = None
        self._limit = limit
        self._at_start = True
        self._after_cr = False
        self._line = bytearray()
        self._line_size = 0
        self._name = b""
        self._id: str | None = None
        self._data: bytearray | None = None
        self._data_size = 0

    @property
    def pending(self) -> int:
        """The size so far of the unfinished event, whether or not all of it is kept."""
        return self._data_size + self._line_size

    @property
    def kept(self) -> int:
        """How much of the unfinished event may be in memory."""
        return min(self.pending, self._limit)

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        is_short = len(chunk) <= min(self._limit, _MAX_FIELD_BYTES)
        if self._at_start and is_short and not self._line and (usual := _USUAL.fullmatch(chunk)):
            self._at_start = False
            return [Event(b"message", usual[1])]
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        events, start, view = [], 0, memoryview(chunk)
        for end, after in _line_ends(chunk):
            line = self._line
            line += view[start:end]
            size = self._line_size + end - start
            self._line, self._line_size, start = bytearray(), 0, after
            if event := self._end_line(line, size):
                events.append(event)
        self._line += view[start:]
        self._line_size += len(chunk) - start
        if self.pending > self._limit + EXCERPT_BYTES:
            del self._line[2 * EXCERPT_BYTES : -EXCERPT_BYTES]
        return events

    def _end_line(self, line: bytearray, size: int) -> Event | None:
        dropped = size - len(line)
        if self._at_start and line.startswith(codecs.BOM_UTF8):
            del line[: len(codecs.BOM_UTF8)]
        self._at_start = False
        if not line:
            return self._end_event()
        if line.startswith(b"data:") or line == b"data":
            del line[: 6 if line[5:6] == b" " else 5]
            self._add_data(line, len(line) + dropped)
        elif size <= _MAX_FIELD_BYTES and not dropped:
            field, _, value = bytes(line).partition(b":")
            self._set(field, value.removeprefix(b" "))
        return None

    def _add_data(self, value: bytearray, size: int) -> None:
        if self._data is None:
            self._data, self._data_size = value, size
        else:
            self._data += b"\n" + value
            self._data_size += size + 1
        if self._data_size > self._limit:
            del self._data[EXCERPT_BYTES:-EXCERPT_BYTES]

    def _set(self, field: bytes, value: bytes) -> None:
        if field == b"event":
            self._name = value
        elif field == b"id" and (text := value.decode(errors="replace")).isprintable():
            self._id = text
        elif field == b"retry" and value.isdigit() and len(value) < 12:
            self.retry_seconds = int(value) / 1000

    def _end_event(self) -> Event | None:
        name, data, size = self._name or b"message", self._data, self._data_size
        self._name, self._data, self._data_size = b"", None, 0
        # An id counts only once its event is whole, or resuming would skip a half-read event.
        if self._id is not None:
            self.last_id, self._id = self._id or None, None
        return Event(name, bytes(data), size > self._limit) if data else None
