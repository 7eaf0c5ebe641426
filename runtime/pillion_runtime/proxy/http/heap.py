"""Decides when the cycle collector runs, and when free memory goes back to the system.

A call that succeeds makes many short-lived objects and no cycles, so Python's own schedule would
keep scanning for nothing. One that fails leaves a cycle of exceptions and frames, which holds its
messages, and that schedule counts objects, however large. So collections follow bytes and time.
"""

import asyncio
import gc
import resource
import time
from collections.abc import Callable
from functools import cache

COLLECT_AFTER_BYTES = 8 << 20
# Fewer new objects than one failure leaves.
_AT_REST = 50
# A full collection looks at every object, and a thousand users' accounts make that slow. So the
# next one waits this many times as long as the last one took.
_PAUSE_FACTOR = 200
# Touching this many new pages counts as a burst. What it leaves is free when its idle sockets have
# closed, which takes up to two minutes.
_BURST_PAGES = 2048
_SETTLING_SECONDS = 130.0

_uncollected_bytes = 0


def configure() -> None:
    # What the imports made lives for ever, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(20_000)
    # Freeing a block this large teaches glibc to recycle smaller ones, not map each afresh.
    bytes(4 << 20)


def let_go(size: int) -> None:
    """Notes the end of a request whose messages were of that size."""
    global _uncollected_bytes
    _uncollected_bytes += size
    if _uncollected_bytes >= COLLECT_AFTER_BYTES:
        _uncollected_bytes = 0
        asyncio.get_running_loop().call_soon(gc.collect)


class Sweeper:
    """Owns the schedule of the work that is done every few seconds."""

    def __init__(self) -> None:
        self._is_collection_owed = False
        self._next_collection = 0.0
        self._pages = _pages_touched()
        self._settled_at = 0.0

    def sweep(self, now: float) -> None:
        if (pages := _pages_touched()) - self._pages > _BURST_PAGES:
            self._pages, self._settled_at = pages, now + _SETTLING_SECONDS
        is_settling, has_worked = now < self._settled_at, gc.get_count()[0] > _AT_REST
        # A full collection also empties Python's lists of spare objects, which pin a burst's pages.
        self._is_collection_owed |= has_worked or is_settling
        if self._is_collection_owed and now >= self._next_collection:
            started = time.process_time()
            gc.collect()
            self._next_collection = now + (time.process_time() - started) * _PAUSE_FACTOR
            self._is_collection_owed = False
        elif has_worked:
            gc.collect(1)
        if is_settling and (trim := _malloc_trim()):
            trim(0)


def _pages_touched() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """glibc keeps free memory that lies below any in use. Other C libraries have no such call."""
    import ctypes

    return getattr(ctypes.CDLL(None), "malloc_trim", None)
