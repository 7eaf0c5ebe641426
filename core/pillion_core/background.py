"""Tasks that nobody waits for. The loop holds them only weakly, and their failures must show."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from pillion_core import log
from pillion_core.errors import ExpectedError

_T = TypeVar("_T")
_running: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finish)
    return task


def _finish(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    error = None if task.cancelled() else task.exception()
    if error is not None and not isinstance(error, ExpectedError):
        log.bug("a background task failed", error)


async def settle(seconds: float) -> None:
    """Gives the tasks that long to end, and cancels the rest."""
    if _running:
        _, late = await asyncio.wait(_running, timeout=seconds)
        for task in late:
            task.cancel()
