"""Keeps the texts of cut results, within a bound on bytes and one on time."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.paging.text import Text

MAX_BYTES = 32 << 20
MAX_TEXTS = 1000
IDLE_SECONDS = 15 * 60


@dataclass(frozen=True, slots=True)
class Kept:
    """A text, whose it is, and where it came from."""

    text: Text
    reader: Hashable
    server: str
    # The tool, if it is known, and the name that it was called by.
    tool: Tool | None
    tool_name: str | None


class Store:
    """Owns the kept texts, the least recently read first."""

    def __init__(self, max_bytes: int = MAX_BYTES, idle_seconds: float = IDLE_SECONDS) -> None:
        self._max_bytes = max_bytes
        self._idle_seconds = idle_seconds
        self._kept: dict[str, tuple[Kept, asyncio.TimerHandle]] = {}
        self._bytes: Counter[Hashable] = Counter()

    def add(self, kept: Kept) -> str:
        """The text's id. Room is made at the cost of the reader who holds most."""
        while self._kept and (
            len(self._kept) >= MAX_TEXTS or self._bytes.total() + kept.text.size > self._max_bytes
        ):
            largest = self._bytes.most_common(1)[0][0]
            self._drop(next(key for key, (old, _) in self._kept.items() if old.reader == largest))
        identifier = secrets.token_hex(12)
        self._put(identifier, kept)
        return identifier

    def get(self, identifier: str) -> Kept | None:
        return self._kept[identifier][0] if identifier in self._kept else None

    def renew(self, identifier: str) -> None:
        self._put(identifier, self._drop(identifier))

    def _put(self, identifier: str, kept: Kept) -> None:
        timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._drop, identifier)
        self._kept[identifier] = kept, timer
        self._bytes[kept.reader] += kept.text.size

    def _drop(self, identifier: str) -> Kept:
        kept, timer = self._kept.pop(identifier)
        timer.cancel()
        self._bytes[kept.reader] -= kept.text.size
        if not self._bytes[kept.reader]:
            del self._bytes[kept.reader]
        return kept
