"""Splits a pipe's bytes into lines, without I/O and in bounded memory."""

from typing import NamedTuple

# How much of each end is kept of a line that is too long: enough to tell whose answer it was.
EXCERPT_BYTES = 256


class TooLong(NamedTuple):
    """The two ends of a line that was over the limit."""

    start: bytes
    end: bytes


class Lines:
    """Owns the unfinished line of one pipe, of which it keeps about `limit` bytes at most."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | TooLong]:
        # Most chunks hold one line end at most, and finding it is far quicker than splitting.
        first, found, rest = chunk.partition(b"\n")
        if b"\n" in rest:
            *ends, rest = chunk.split(b"\n")
        else:
            ends, rest = ([first], rest) if found else ([], first)
        lines = [self._finish(end) if self._size or len(end) > self._limit else end for end in ends]
        if rest:
            self._add(rest)
        return lines

    def flush(self) -> list[bytes | TooLong]:
        """The last line, if the pipe closed in the middle of it."""
        return [self._finish(b"")] if self._size else []

    def _add(self, part: bytes) -> None:
        self._kept += part
        self._size += len(part)
        if self._size > self._limit:
            del self._kept[EXCERPT_BYTES:-EXCERPT_BYTES]

    def _finish(self, end: bytes) -> bytes | TooLong:
        self._add(end)
        line, size = bytes(self._kept), self._size
        self._kept, self._size = bytearray(), 0
        if size > self._limit:
            return TooLong(line[:EXCERPT_BYTES], line[-EXCERPT_BYTES:])
        return line
