"""One delivery of a task: whether it may run, and what follows each attempt.

A task that has got anywhere is retried in place, with its conversation and its sessions. Any other
way of trying again starts it over. So before a call that is unsafe to repeat is sent, it is
recorded with the task, and a task with such a record is never started over.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pillion_core import log
from pillion_runtime.agent import metrics, task
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.queue.source import Delivery, Outcome
from pillion_runtime.agent.settings import WorkerSettings
from pillion_runtime.agent.task import Announce, Answer, Report, Task

MAX_RECORDED_CALLS = 50
# How long a task that has no tools waits before it looks again.
_TOOLS_PAUSE_SECONDS = 1.0
_NO_REPEAT = ", which starting over could repeat (AGENT_REPEAT_WRITES=true allows that)"


class Run(Protocol):
    """A task's conversation, which each attempt continues."""

    @property
    def has_progress(self) -> bool: ...

    async def attempt(self) -> Answer: ...


class Solver(Protocol):
    """What a worker needs of the model and the tools."""

    connected: bool

    async def connect(self) -> None: ...

    def start(
        self, task: Task, report: Report, announce: Announce
    ) -> AbstractAsyncContextManager[Run]: ...


class Attempts:
    """The attempts that one worker makes at a task while it holds it."""

    def __init__(
        self,
        delivery: Delivery,
        solver: Solver,
        settings: WorkerSettings,
        record: Callable[[Sequence[str]], Awaitable[bool]],
    ) -> None:
        self._delivery = delivery
        self._solver = solver
        self._settings = settings
        self._record = record
        self._writes = list(delivery.writes)
        self._number = delivery.attempt
        self._began = time.monotonic()

    async def run(self) -> Outcome:
        if self._must_not_start_over:
            return self._dead(max(self._number - 1, 1), "its worker stopped responding", _NO_REPEAT)
        if self._number > self._settings.max_retries + 1:
            reason = "its worker stopped responding during the last attempt"
            return self._dead(self._number - 1, reason)
        try:
            given = self._delivery.task or task.parse(self._delivery.fields)
            async with self._solver.start(given, self._log_step, self._announce) as run:
                return await self._continue(run)
        except TaskError as error:
            return self._after(error)

    def interrupted(self) -> Outcome:
        """The outcome when `run` was cancelled or never began."""
        if self._must_not_start_over:
            return self._dead(
                self._number, "its worker had to stop (AGENT_DRAIN_SECONDS)", _NO_REPEAT
            )
        return Outcome("handed_back", self._number - 1)

    def account(self, outcome: Outcome) -> None:
        metrics.ATTEMPTS.labels(outcome.kind).inc()
        metrics.DURATION.observe(time.monotonic() - self._began)
        fields = {"task": self._delivery.id, "attempt": self._number, "outcome": outcome.kind}
        if outcome.error:
            log.warning("attempt failed", **fields, error=outcome.error)
        else:
            log.info("attempt ended", **fields)

    async def _continue(self, run: Run) -> Outcome:
        reported = None
        while True:
            try:
                return Outcome("completed", self._number, await run.attempt())
            except TaskError as error:
                outcome = self._after(error)
            # A task with nothing to continue waits in the queue, and leaves its place to another.
            if outcome.kind == "dead" or not run.has_progress:
                return outcome
            if outcome.kind == "retried":
                self.account(outcome)
                self._number += 1
            elif outcome.error != reported:
                log.warning("waiting for the tools", task=self._delivery.id, error=outcome.error)
            reported = outcome.error
            await asyncio.sleep(outcome.delay)
            self._began = time.monotonic()

    def _after(self, error: TaskError) -> Outcome:
        if isinstance(error, ToolsUnavailableError):
            return Outcome("handed_back", self._number - 1, None, str(error), _TOOLS_PAUSE_SECONDS)
        if isinstance(error, PermanentError) or self._number > self._settings.max_retries:
            return self._dead(self._number, str(error))
        delay = self._settings.retry_delay * 2 ** min(self._number - 1, 20)
        return Outcome("retried", self._number, None, str(error), min(delay, self._settings.lease))

    async def _announce(self, calls: Sequence[str]) -> None:
        writes = [*self._writes, *calls][-MAX_RECORDED_CALLS:]
        if not await self._record(writes):
            raise PermanentError("the task was deleted, or went to another worker")
        self._writes = writes

    @property
    def _must_not_start_over(self) -> bool:
        return bool(self._writes) and not self._settings.repeat_writes

    def _dead(self, attempts: int, reason: str, remark: str = "") -> Outcome:
        # The reason is logged, so it names the tools and leaves out their arguments.
        if tools := dict.fromkeys(call.partition(" ")[0] for call in self._writes):
            reason += f"; the task had called {', '.join(tools)}{remark}"
        return Outcome("dead", attempts, error=reason, writes=self._writes)

    def _log_step(self, step: str) -> None:
        log.debug("step", task=self._delivery.id, step=step)
