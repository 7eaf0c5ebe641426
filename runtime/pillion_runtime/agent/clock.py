"""An attempt's time limit, which does not run while a person is deciding on one of its calls."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar


class Clock:
    """Owns an attempt's timeout, and the calls that keep it stopped."""

    def __init__(self, timeout: asyncio.Timeout, on_stop: Callable[[str], None]) -> None:
        self._timeout = timeout
        self._on_stop = on_stop
        self._held: set[object] = set()
        self._seconds_left = 0.0

    def stop(self, call: object, why: str) -> None:
        self._on_stop(why)
        if (deadline := self._timeout.when()) is not None and not self._timeout.expired():
            self._seconds_left = deadline - asyncio.get_running_loop().time()
            self._timeout.reschedule(None)
        self._held.add(call)

    def resume(self, call: object) -> None:
        if self._held == {call} and not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._seconds_left)
        self._held.discard(call)


# The clock of the attempt that the running task belongs to.
current: ContextVar[Clock] = ContextVar("clock")


@contextlib.asynccontextmanager
async def limit(seconds: float, on_stop: Callable[[str], None]) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but the block's tool calls can stop the time."""
    async with asyncio.timeout(seconds) as timeout:
        before = current.set(Clock(timeout, on_stop))
        try:
            yield
        finally:
            current.reset(before)
