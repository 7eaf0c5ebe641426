"""Decides when the cycle collector runs.

A call that succeeds makes many short-lived objects and no cycles, so Python's own schedule would
keep scanning for nothing. One that fails leaves a cycle of exceptions and frames, which holds its
messages, and that schedule counts objects, however large. So collections follow bytes and time.
"""

import asyncio
import gc

COLLECT_AFTER_BYTES = 8 << 20
# Fewer new objects than one failure leaves.
_AT_REST = 50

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


def sweep() -> None:
    if gc.get_count()[0] > _AT_REST:
        gc.collect()
