"""Lists each server's tools: at once after a change, each `pollInterval`, sooner after a failure.

Every server has a task of its own, so one that hangs delays no other.
"""

import asyncio
import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pillion_controller.machinery import metrics
from pillion_controller.probing.catalogue import TURNS, Catalogue, probe
from pillion_controller.probing.finding import (
    NOT_PROBED,
    PER_RUN_CREDENTIALS,
    TOOL_LISTING_FAILED,
    Finding,
)
from pillion_controller.probing.hooks import Authorizer, Context
from pillion_controller.probing.services import Services
from pillion_core import config, log
from pillion_core.client.http.addresses import LoopbackRefused, is_loopback
from pillion_core.errors import PillionError
from pillion_core.server_errors import (
    HttpStatus,
    ListingFailed,
    ServerError,
    may_be_about_credentials,
)
from pillion_core.text import visible
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.duration import seconds

SHORTEST_PAUSE = 1.0
LONGEST_RETRY_PAUSE = 30.0
# Bounds the memory and CPU of a cold start. A probe gives up its slot when it is merely waiting.
_SLOTS = 32
_SLOT_SECONDS = 0.5

_LOOPBACK = Failure(
    NOT_PROBED,
    "The address is loopback, which means a server inside the agent's own pod. "
    "Sidecars use it, and the controller does not probe it",
)


@dataclass(frozen=True)
class Outcome:
    """What a probe found, with the tools if it listed them."""

    finding: Finding
    catalogue: Catalogue | None = None


@dataclass
class _Subject:
    """One server that is being polled, and its latest outcome."""

    server: MCPServer
    target: config.ServerConfig
    # A value that changes whenever anything that the result depends on does.
    stamp: object
    outcome: Outcome | None = None
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    attempt: asyncio.Task[Catalogue | ServerError] | None = None
    task: asyncio.Task[None] | None = None


def pause(interval: float, failures: int) -> float | None:
    """The seconds until the next probe, with jitter, or None for no next probe."""
    if failures:
        longest = min(interval / 2 or LONGEST_RETRY_PAUSE, LONGEST_RETRY_PAUSE)
        interval = min(1 << min(failures - 1, 10), longest)
    elif not interval:
        return None
    return max(interval, SHORTEST_PAUSE) * random.uniform(0.9, 1.1)


class Probes:
    """The polling task of each server, and the limits that they share."""

    def __init__(
        self, context: Context, authorizer: Authorizer, concluded: Callable[[Key], None]
    ) -> None:
        self._context, self._authorizer, self._concluded = context, authorizer, concluded
        self._subjects: dict[Key, _Subject] = {}
        self._services = Services(context)
        self._slots = asyncio.Semaphore(_SLOTS)
        self._turns = asyncio.Semaphore(TURNS)

    def latest(
        self, server: MCPServer, target: config.ServerConfig, stamp: object
    ) -> Outcome | None:
        """Keeps the server probed. None until there is an outcome for this target and stamp."""
        if is_loopback(target.url) and not self._context.allow_loopback:
            self.stop(server.key)
            return Outcome(Finding(_LOOPBACK))
        subject = self._subjects.get(server.key)
        if subject is None:
            subject = self._subjects[server.key] = _Subject(server, target, stamp)
            subject.task = asyncio.create_task(self._poll(subject))
        elif (subject.target, subject.stamp) != (target, stamp):
            subject.target, subject.stamp, subject.outcome = target, stamp, None
            subject.wake.set()
            if subject.attempt:
                subject.attempt.cancel()
        subject.server = server
        return subject.outcome

    def hurry(self, key: Key) -> None:
        if subject := self._subjects.get(key):
            subject.wake.set()

    def stop(self, key: Key) -> None:
        if (subject := self._subjects.pop(key, None)) and subject.task:
            subject.task.cancel()

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            tasks = [subject.task for subject in self._subjects.values() if subject.task]
            for key in list(self._subjects):
                self.stop(key)
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self, subject: _Subject) -> None:
        failures = 0
        while True:
            subject.wake.clear()
            outcome = await self._visit(subject)
            delay: float | None = SHORTEST_PAUSE
            if outcome:
                failures = failures + 1 if subject.outcome else 1
                if outcome.finding.failure is None or outcome.finding.is_unlistable:
                    failures = 0
                delay = pause(seconds(subject.server.spec.poll_interval), failures)
                if outcome != subject.outcome:
                    subject.outcome = outcome
                    self._concluded(subject.server.key)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await subject.wake.wait()

    async def _visit(self, subject: _Subject) -> Outcome | None:
        """Probes once. Returns None if the server's settings or token changed meanwhile."""
        target, stamp = subject.target, subject.stamp
        # A change cancels only this task, since the authorizer may be in the middle of a refresh.
        attempt = subject.attempt = asyncio.create_task(self._probe(target))
        try:
            await asyncio.wait([attempt])
        finally:
            subject.attempt = None
            attempt.cancel()
        if attempt.cancelled():
            return None
        result = attempt.result()
        error = result if isinstance(result, ServerError) else None
        finding = await self._assess(subject.server, target, error)
        if finding and error and not finding.failure:
            finding = replace(finding, failure=await self._failure(subject.server, target, error))
        if finding is None or (subject.target, subject.stamp) != (target, stamp):
            return None
        metrics.PROBES.labels("failure" if error and not finding.is_unlistable else "success").inc()
        if isinstance(result, ServerError):
            return Outcome(finding)
        return Outcome(replace(finding, tool_count=result.count), result)

    async def _probe(self, target: config.ServerConfig) -> Catalogue | ServerError:
        await self._slots.acquire()
        with contextlib.ExitStack() as slot, metrics.PROBE_SECONDS.time():
            slot.callback(self._slots.release)
            slot.callback(asyncio.get_running_loop().call_later(_SLOT_SECONDS, slot.close).cancel)
            result: Catalogue | ServerError
            try:
                result = await probe(target, self._context.guard, self._turns)
            except ServerError as error:
                # Its traceback, and those of its causes, would keep what was read alive.
                result = error.with_traceback(None)
                result.__context__ = result.__cause__ = None
            except Exception as error:
                log.bug("a probe failed", error, object=target.source)
                result = ServerError("the controller met an internal error; see its log")
        return result

    async def _assess(
        self, server: MCPServer, target: config.ServerConfig, error: ServerError | None
    ) -> Finding | None:
        if may_be_about_credentials(error) and (lacking := _lacking(server, target)):
            return Finding(_per_run_credentials(server, lacking))
        try:
            return await self._authorizer.assess(server, target, error)
        except PillionError as failure:
            log.warning("cannot assess OAuth", object=target.source, error=str(failure))
        except Exception as failure:
            log.bug("cannot assess OAuth", failure, object=target.source)
        return Finding(authorization=server.status.authorization)

    async def _failure(
        self, server: MCPServer, target: config.ServerConfig, error: ServerError
    ) -> Failure:
        if isinstance(error, LoopbackRefused):
            return _LOOPBACK
        if isinstance(error, ListingFailed):
            return Failure(TOOL_LISTING_FAILED, f"Connected, but cannot list the tools: {error}")
        text = await self._services.explain(server.metadata.namespace, target, error)
        is_forbidden = isinstance(error, HttpStatus) and error.status == 403
        if is_forbidden and server.spec.headers and target.headers and not target.bearer:
            names = visible(", ".join(target.headers), limit=200)
            text += f" to the header configured in spec.headers ({names}), so check its value"
        return Failure("ClientCreationFailed", f"Cannot connect to the server: {text}")


def _lacking(server: MCPServer, target: config.ServerConfig) -> list[str]:
    """The headers that runs must set and the probe did not, whose absence explains a refusal."""
    # With spec.authorization, the controller is meant to have a token that the server accepts.
    if server.spec.authorization or target.identity:
        return []
    sent = {name.lower() for name in target.headers}
    return [name for name in target.overrides.require if name.lower() not in sent]


def _per_run_credentials(server: MCPServer, headers: list[str]) -> Failure:
    message = (
        f"The server answers, and takes each run's own {', '.join(headers)}. The controller has "
        "none, so it cannot list the tools and generates no Tools"
    )
    if server.spec.pillion.tools.pin:
        message += ". It cannot pin them either, so any that are not yet approved stay withheld"
    return Failure(PER_RUN_CREDENTIALS, message)
