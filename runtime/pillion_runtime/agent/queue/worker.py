"""Takes tasks from the queue, keeps their leases, and records how each attempt ended."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pillion_core import log
from pillion_runtime.agent import metrics
from pillion_runtime.agent.queue.attempts import Attempts, Solver
from pillion_runtime.agent.queue.source import Delivery, Outcome, QueueError, TaskSource
from pillion_runtime.agent.settings import WorkerSettings

# For handing tasks back and writing answers once the drain is over.
_LAST_WRITES_SECONDS = 2

_T = TypeVar("_T")


class Worker:
    """Runs up to `concurrency` tasks at a time, until it is stopped and has drained."""

    def __init__(self, source: TaskSource, solver: Solver, settings: WorkerSettings) -> None:
        self._source = source
        self._solver = solver
        self._settings = settings
        self._tick = min(1.0, settings.lease / 5)
        # A task is held until its outcome is recorded. It is solving only while its attempts run.
        self._held: dict[Delivery, asyncio.Task[None]] = {}
        self._solving: dict[Delivery, asyncio.Task[Outcome]] = {}
        self._room = asyncio.Event()
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()
        # Why the source cannot be used, or None once it has answered.
        self._problem: str | None = "it has not answered yet"

    def why_unready(self) -> str | None:
        if self._stopping.is_set():
            return "draining"
        if not self._solver.connected:
            return "waiting for the tools"
        return f"waiting for {self._settings.source}" if self._problem else None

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
                for delivery in await self._ask(partial(self._source.take, room)) or ():
                    self._held[delivery] = asyncio.create_task(self._hold(delivery))

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(self._tick)
            if self._held:
                for lost in await self._ask(partial(self._source.renew, list(self._held))) or ():
                    if solving := self._solving.get(lost):
                        solving.cancel()

    async def _hold(self, delivery: Delivery) -> None:
        record = partial(self._persist, self._source.record, delivery)
        attempts = Attempts(delivery, self._solver, self._settings, record)
        try:
            with metrics.RUNNING.track_inprogress():
                outcome = await self._solve(delivery, attempts) or attempts.interrupted()
                if not await self._persist(self._source.settle, delivery, outcome):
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

    async def _persist(self, write: Callable[..., Awaitable[bool]], *arguments: object) -> bool:
        while (done := await self._ask(partial(write, *arguments))) is None:
            pass
        return done

    async def _ask(self, request: Callable[[], Awaitable[_T]]) -> _T | None:
        """The source's answer. After a failure it pauses, and returns None."""
        try:
            answer = await request()
        except QueueError as error:
            metrics.QUEUE_ERRORS.inc()
            if str(error) != self._problem:
                log.warning("the queue is unavailable", error=str(error))
            self._problem = str(error)
            await asyncio.sleep(self._tick)
            return None
        if self._problem:
            log.info("taking tasks", stream=self._settings.stream, worker=self._settings.consumer)
        self._problem = None
        return answer

    async def _drain(self, taking: asyncio.Task[None]) -> None:
        log.info("draining", tasks=len(self._held))

        async def idle() -> None:
            # Cancelling a read would strand the tasks that the source has already leased to us.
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
