"""`/queries/take` and `/queries/settle`: the agent's way to the broker, less all credentials."""

import asyncio
import contextlib
import time
from typing import Any, TypeVar

import msgspec

from pillion_core import conventions, executor_api, log, query_api, query_seal
from pillion_core.background import spawn
from pillion_core.config import Config
from pillion_core.errors import PillionError
from pillion_core.executor_api import Ended, Result
from pillion_core.mcp import sse
from pillion_core.query_api import Assignment, Settle
from pillion_runtime.proxy.broker import BrokerFailed
from pillion_runtime.proxy.executor.leases import Leases
from pillion_runtime.proxy.executor.run import Run
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry

# The key that does not open a plan may be about to be replaced.
_UNSEAL_DELAY_SECONDS = 2
_NO_BROKER = "Queries need the broker; set the chart's broker.enabled and restart this pod"

_T = TypeVar("_T")


class Queries:
    """Owns the runs that the pod holds, by the ids that it gave the agent."""

    def __init__(self, pod: ServerRegistry, file: ConfigFile) -> None:
        self.runs: dict[str, Run] = {}
        self._pod, self._file = pod, file
        broker = pod.sidecar.broker
        self._leases = Leases(broker) if broker else None
        self._takes = 0
        # Ends the waits at the broker, which are for one revision of the config.
        self._outdated: asyncio.Future[None] = asyncio.Future()
        pod.sidecar.running.on_drain.append(self._interrupt)

    def follow(self, config: Config | None) -> None:
        self._interrupt()
        for run in self.runs.values():
            if not run.ended.done():
                run.follow(config)

    async def take(self, http: Http) -> None:
        wait = (await _read(http, executor_api.Take)).wait
        if self._takes >= query_api.MAX_HELD:
            raise HttpError(429, f"A pod may run or wait for {query_api.MAX_HELD} Queries at once")
        self._takes += 1
        try:
            taken = await self._await_assignment(http, wait)
            if run := taken and await self._start(*taken):
                await self._hold(http, run)
            else:
                await http.respond(204)
        except BrokerFailed as error:
            raise HttpError(503, str(error)) from None
        finally:
            self._takes -= 1

    async def settle(self, http: Http) -> None:
        result = await _read(http, Result)
        run = self.runs.get(result.id)
        try:
            is_settled = run is not None and not run.ended.done() and await run.settle(result)
        except BrokerFailed as error:
            raise HttpError(503, str(error)) from None
        await http.respond(204 if is_settled else 410)

    async def hand_back(self) -> None:
        stopped = Result("", "handed-back", "its executor's pod was stopped")
        await asyncio.gather(*(run.give_up(stopped) for run in self.runs.values()))

    def _interrupt(self) -> None:
        self._outdated.set_result(None)
        self._outdated = asyncio.Future()

    async def _await_assignment(self, http: Http, wait: float) -> tuple[Assignment, Config] | None:
        """A Query, with the config that it was resolved against."""
        if self._leases is None:
            raise HttpError(503, _NO_BROKER)
        deadline = time.monotonic() + wait
        while not http.gone().done():
            self._pod.sidecar.running.check_room()
            if (config := self._pod.config) is None:
                raise HttpError(503, f"The sidecar has no Agents: {self._pod.why_no_plan}")
            taking = spawn(self._leases.take(config.revision, max(deadline - time.monotonic(), 0)))
            try:
                await _first(taking, http.gone(), self._outdated)
                if taking.done():
                    return (assignment, config) if (assignment := taking.result()) else None
            finally:
                taking.cancel()
        return None

    async def _start(self, assignment: Assignment, config: Config) -> Run | None:
        """None if the Query cannot run here, which the broker is then told."""
        assert self._leases
        key = self._pod.settings.config.with_name(conventions.TASK_KEY)
        lease, delay = assignment.lease, _UNSEAL_DELAY_SECONDS
        try:
            plan = query_seal.unseal(assignment.sealed, key.read_bytes(), assignment.uid)
            run = Run(assignment, plan, config, self._leases, self._pod, self._file)
            if config is not self._pod.config:
                run.follow(self._pod.config)
            return run
        except OSError as error:
            reason = f"the executor cannot read {key}: {error.strerror}"
            ending = Settle(lease, "handed-back", reason, delay=delay)
        except query_seal.SealError as error:
            ending = Settle(lease, "handed-back", str(error), delay=delay)
        except PillionError as error:
            ending = Settle(lease, "error", query_api.fit(str(error))[0])
        log.warning("query not run", query=lease.query, reason=ending.content)
        await self._leases.tell("settle", ending)
        return None

    async def _hold(self, http: Http, run: Run) -> None:
        self.runs[run.offer.id] = run
        try:
            await http.start_stream()
            await http.write(sse.frame(msgspec.json.encode(run.offer), b"run"))
            await _first(run.ended, http.gone())
            if run.ended.done():
                await http.write(
                    sse.frame(msgspec.json.encode(Ended(run.ended.result())), b"ended")
                )
                await http.end()
        finally:
            del self.runs[run.offer.id]
            await run.give_up(Result("", "failed", "its executor's agent stopped"))


async def _read(http: Http, kind: type[_T]) -> _T:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(await http.body() or b"{}", type=kind)
    raise HttpError(400, f"The body is not a valid {kind.__name__}")


async def _first(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
