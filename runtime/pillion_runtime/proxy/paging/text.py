"""A long text that is read by offset, without I/O."""

import sys
from collections.abc import Iterable

_CHUNK_CHARACTERS = 16 << 10


class Text:
    """Owns a text as chunks of UTF-8, since one emoji makes a whole string four times as large."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self.length = 0
        self._chunks: list[bytes] = []
        last = bytearray()
        for piece in pieces:
            start = 0
            while taken := piece[start : start + self._room]:
                last += taken.encode()
                start += len(taken)
                self.length += len(taken)
                if self._room == _CHUNK_CHARACTERS:
                    self._chunks.append(bytes(last))
                    last.clear()
        self._chunks.append(bytes(last))
        self.size = sum(map(sys.getsizeof, self._chunks))

    def read(self, offset: int, count: int) -> str:
        """Up to `count` characters. Both numbers count Unicode code points."""
        first, start = divmod(offset, _CHUNK_CHARACTERS)
        chunks = self._chunks[first : (offset + count) // _CHUNK_CHARACTERS + 1]
        return b"".join(chunks).decode()[start : start + count]

    @property
    def _room(self) -> int:
        """How many more characters the last chunk takes."""
        return _CHUNK_CHARACTERS - self.length % _CHUNK_CHARACTERS
