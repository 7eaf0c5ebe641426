"""The log line of each call. Lines wait until their answers have left, and go out in one write."""

import asyncio

from pillion_core import log

_waiting: list[dict[str, object]] = []


def add(
    server: str | None,
    tool: str,
    outcome: str,
    attempts: int,
    seconds: float,
    more: dict[str, object] | None = None,
) -> None:
    if not _waiting:
        asyncio.get_running_loop().call_soon(_flush)
    _waiting.append(
        {
            "server": server,
            "tool": tool,
            "outcome": outcome,
            "attempts": attempts,
            "duration_ms": int(seconds * 100_000) / 100,
        }
    )
    if more:
        _waiting[-1].update(more)


def _flush() -> None:
    try:
        log.write("info", "tool call", *_waiting)
    finally:
        _waiting.clear()
