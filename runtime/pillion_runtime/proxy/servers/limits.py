"""`spec.pillion.limits`, for one server in one pod."""

import asyncio
from collections import deque

from pillion_core.config import Limits

WINDOW_SECONDS = 60.0


class Limiter:
    """Owns the count of running calls, the queue behind them, and the last minute's starts."""

    def __init__(self) -> None:
        self.limits = Limits()
        self.running = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._started: deque[float] = deque()

    @property
    def queued(self) -> int:
        return len(self._queue)

    def configure(self, limits: Limits) -> None:
        """New limits take over the counts, so that a reload grants nothing."""
        self.limits = limits
        self._advance()

    def count(self, now: float) -> float:
        """Counts a call and returns 0, or returns the seconds until one is allowed."""
        rate = self.limits.calls_per_minute
        if rate is None:
            return 0.0
        while self._started and self._started[0] <= now - WINDOW_SECONDS:
            self._started.popleft()
        if len(self._started) >= rate:
            return self._started[-rate] + WINDOW_SECONDS - now
        self._started.append(now)
        return 0.0

    async def enter(self) -> None:
        """Waits for a turn, in order of arrival. `leave` gives it back."""
        if self._has_room():
            self.running += 1
            return
        turn: asyncio.Future[None] = asyncio.Future()
        self._queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            elif turn in self._queue:
                self._queue.remove(turn)
            raise

    def keep(self) -> None:
        """Takes one more turn at once, for work that outlasts the call that has one."""
        self.running += 1

    def leave(self) -> None:
        self.running -= 1
        self._advance()

    def _has_room(self) -> bool:
        most = self.limits.max_concurrent_calls
        return most is None or self.running < most

    def _advance(self) -> None:
        while self._queue and self._has_room():
            if not (turn := self._queue.popleft()).cancelled():
                self.running += 1
                turn.set_result(None)
