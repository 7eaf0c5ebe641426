"""A work queue: one run at a time for each key, repeats coalesced, and failures retried."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from pillion_controller.machinery import metrics
from pillion_core import log
from pillion_core.errors import PillionError
from pillion_kube.client.api import Conflict, KubeError
from pillion_kube.resources.kinds import Key

# A key rests for as long as its run took, within these bounds. That lets the watch deliver what the
# run wrote, gathers bursts, and keeps one large namespace from taking all of the CPU.
_SHORTEST_REST = 0.05
_LONGEST_REST = 0.5
_LONGEST_TRANSIENT_PAUSE = 4.0
_LONGEST_PAUSE = 60.0


class Loop:
    """The keys that are due for `work`, which may return the seconds until it should run again."""

    def __init__(
        self, name: str, work: Callable[[Key], Awaitable[float | None]], concurrency: int = 8
    ) -> None:
        self._name, self._work = name, work
        self._slots = asyncio.Semaphore(concurrency)
        self._is_open = False
        self._due: set[Key] = set()
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def add(self, key: Key) -> None:
        self._due.add(key)
        if self._is_open and key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._serve(key))

    async def run(self) -> None:
        """Works until cancelled, starting with the keys that were added before."""
        metrics.BACKLOG.labels(self._name).set_function(lambda: len(self._tasks))
        self._is_open = True
        for key in list(self._due):
            self.add(key)
        try:
            await asyncio.Future()
        finally:
            self._is_open = False
            for timer in self._timers.values():
                timer.cancel()
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _serve(self, key: Key) -> None:
        try:
            while key in self._due:
                async with self._slots:
                    self._due.discard(key)
                    if timer := self._timers.pop(key, None):
                        timer.cancel()
                    started = time.monotonic()
                    delay = await self._attempt(key)
                if delay is not None:
                    self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
                took = time.monotonic() - started
                await asyncio.sleep(min(max(took, _SHORTEST_REST), _LONGEST_REST))
        finally:
            del self._tasks[key]

    async def _attempt(self, key: Key) -> float | None:
        where = {"loop": self._name, "object": "/".join(filter(None, key))}
        longest = _LONGEST_PAUSE
        try:
            delay = await self._work(key)
        except Conflict:
            # The mirror was a moment behind the API server, which is not worth a log line.
            result, longest = "conflict", _LONGEST_TRANSIENT_PAUSE
        except PillionError as error:
            log.warning("will try again", **where, error=str(error))
            result = "error"
            if isinstance(error, KubeError) and error.is_transient:
                longest = _LONGEST_TRANSIENT_PAUSE
        except Exception as error:
            log.bug("will try again after an internal error", error, **where)
            result = "error"
        else:
            metrics.RECONCILES.labels(self._name, "success").inc()
            self._failures.pop(key, None)
            return delay
        metrics.RECONCILES.labels(self._name, result).inc()
        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 20)
        return min(0.1 * (1 << failures), longest) * random.uniform(0.75, 1)
