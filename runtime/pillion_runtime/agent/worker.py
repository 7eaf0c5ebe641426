"""Takes tasks from the queue, keeps their leases, and records how each attempt ended."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pillion_core import log
from pillion_runtime.agent import metrics
from pillion_runtime.agent.attempts import Attempts, Solver
from pillion_runtime.agent.queue import LONGEST_BLOCK, Delivery, Outcome, Queue, QueueError
from pillion_runtime.agent.settings import WorkerSettings

# For handing tasks back and writing answers once the drain is over.
_LAST_WRITES_SECONDS = 2

_T = TypeVar("_T")


class Worker:
    def __init__(self, queue: Queue, solver: Solver, settings: WorkerSettings) -> None:
        self._queue = queue
        self._solver = solver
        self._settings = settings
        self._tick = min(LONGEST_BLOCK, settings.lease / 5)
        # A task is held until its outcome is in Redis, and solving only while the model has it.
        self._held: dict[Delivery, asyncio.Task[None]] = {}
        self._solving: dict[Delivery, asyncio.Task[Outcome]] = {}
        self._room = asyncio.Event()
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()
        self._joined = False
        self._queue_problem: str | None = None
        self._reclaim_at = 0.0

    def why_unready(self) -> str | None:
        if self._stopping.is_set():
            return "draining"
        if not self._solver.connected:
            return "waiting for the tools"
        return None if self._joined else "waiting for Redis"

    def stop(self) -> None:
        """Starts the drain. A second call ends it."""
        (self._hurrying if self._stopping.is_set() else self._stopping).set()
        self._room.set()

    async def run(self) -> None:
        renewing = asyncio.create_task(self._renew_leases())
        taking = asyncio.create_task(self._take_tasks())
        try:
            await _first(asyncio.shield(taking), asyncio.shield(renewing), self._stopping.wait())
            self._stopping.set()
            await self._drain(taking)
        finally:
            renewing.cancel()
            taking.cancel()
        for loop in (taking, renewing):
            if loop.done() and not loop.cancelled():
                loop.result()

    async def _take_tasks(self) -> None:
        while not self._stopping.is_set():
            room = self._settings.concurrency - len(self._held)
            if not self._solver.connected:
                await _first(self._solver.connect(), self._stopping.wait())
            elif room == 0:
                self._room.clear()
                await self._room.wait()
            else:
                try:
                    for delivery in await self._next(room):
                        self._held[delivery] = asyncio.create_task(self._hold(delivery))
                except QueueError as error:
                    await self._wait_out(error)

    async def _next(self, room: int) -> list[Delivery]:
        await self._join()
        if time.monotonic() >= self._reclaim_at:
            if overdue := await self._queue.reclaim(room):
                return overdue
            self._reclaim_at = time.monotonic() + self._tick / 2
        return await self._queue.take(room, self._tick)

    async def _join(self) -> None:
        if not self._joined:
            # A Redis that restarted without its data has no group.
            await self._queue.join()
            self._joined = True
            log.info("taking tasks", stream=self._settings.stream, worker=self._settings.consumer)

    async def _wait_out(self, error: QueueError) -> None:
        metrics.QUEUE_ERRORS.inc()
        if self._joined or str(error) != self._queue_problem:
            log.warning("the queue is unavailable", error=str(error))
        self._joined, self._queue_problem = False, str(error)
        # Nobody could renew during an outage. Live workers get a lease's time to do so.
        self._reclaim_at = time.monotonic() + self._settings.lease
        await asyncio.sleep(self._tick)

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(self._tick)
            if not self._held:
                continue
            try:
                for delivery in await self._queue.renew(list(self._held)):
                    if solving := self._solving.get(delivery):
                        solving.cancel()
                await self._join()
            except QueueError as error:
                await self._wait_out(error)

    async def _hold(self, delivery: Delivery) -> None:
        record = partial(self._persist, self._queue.record, delivery)
        attempts = Attempts(delivery, self._solver, self._settings, record)
        try:
            with metrics.RUNNING.track_inprogress():
                outcome = await self._solve(delivery, attempts) or attempts.interrupted()
                if not await self._persist(self._queue.settle, delivery, outcome):
                    outcome = replace(outcome, kind="superseded", error=None)
            attempts.account(outcome)
        finally:
            del self._held[delivery]
            self._room.set()

    async def _solve(self, delivery: Delivery, attempts: Attempts) -> Outcome | None:
        """None when the work was called off, by the drain's end or by a lost lease."""
        if self._stopping.is_set():
            return None
        solving = self._solving[delivery] = asyncio.create_task(attempts.run())
        try:
            await asyncio.wait([solving])
        finally:
            del self._solving[delivery]
        return None if solving.cancelled() else solving.result()

    async def _persist(
        self, write: Callable[[Delivery, _T], Awaitable[bool]], delivery: Delivery, value: _T
    ) -> bool:
        while True:
            try:
                return await write(delivery, value)
            except QueueError as error:
                if "NOGROUP" in str(error):
                    # Redis lost its data, and the task with it.
                    return False
                await self._wait_out(error)

    async def _drain(self, taking: asyncio.Task[None]) -> None:
        log.info("draining", tasks=len(self._held))

        async def idle() -> None:
            # A read that was cut short would strand what Redis had already handed over.
            await asyncio.wait([taking])
            if self._held:
                await asyncio.wait(self._held.values())

        await _first(idle(), self._hurrying.wait(), asyncio.sleep(self._settings.drain))
        for solving in self._solving.values():
            solving.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(idle(), _LAST_WRITES_SECONDS)
        if self._held:
            log.warning("left for other workers to reclaim", tasks=[d.id for d in self._held])


async def _first(*awaitables: Awaitable[object]) -> None:
    """Waits for one, and cancels the rest."""
    futures = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for future in futures:
            future.cancel()
    for future in done:
        future.result()
