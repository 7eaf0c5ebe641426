"""One run of a Query: its own servers and credentials, and what the broker is told of it."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterator

from pillion_core import executor_api, log, query_api
from pillion_core.background import spawn
from pillion_core.config import Config
from pillion_core.errors import PillionError
from pillion_core.query_api import Assignment, Plan, Progress, Settle, Write
from pillion_core.text import visible
from pillion_runtime.proxy.broker import BrokerFailed
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.executor import binding
from pillion_runtime.proxy.executor.leases import Leases
from pillion_runtime.proxy.executor.tenant import Tenant
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry

REPORT_SECONDS = 1.0


class Run:
    """Owns a Query's plan, from when the pod takes it until its lease ends."""

    def __init__(
        self,
        assignment: Assignment,
        plan: Plan,
        config: Config,
        leases: Leases,
        pod: ServerRegistry,
        file: ConfigFile,
    ) -> None:
        """Raises `PillionError` if the plan cannot run under the config that it was made for."""
        bound, agent = binding.bind(config, plan)
        self.name, self.session = assignment.lease.query, plan.session_id
        self.offer = executor_api.Run(
            secrets.token_urlsafe(24), self.name, plan.type, plan.input, assignment.attempt
        )
        self.ended: asyncio.Future[str] = asyncio.Future()
        self.tenant = Tenant(pod, file, agent, self)
        self.tenant.registry.apply(bound)
        assert self.tenant.registry.plan
        self._first = [grant.server for grant in self.tenant.registry.plan.grants.values()]
        self._lease, self._plan, self._leases = assignment.lease, plan, leases
        self._calls: dict[Callable[[], str | None], str] = {}
        self._writes: set[str] = set()
        self._reporting = spawn(self._report())
        leases.keep(assignment, self.end)
        log.info("query taken", query=self.name, session=self.session, attempt=assignment.attempt)

    def follow(self, config: Config | None) -> None:
        """A new config binds the run at once, as it does any pod."""
        try:
            if config is None:
                raise PillionError("the sidecar has no config")
            self.tenant.registry.apply(binding.rebind(config, self._plan, self._first))
        except PillionError as error:
            spawn(self.give_up(executor_api.Result("", "error", str(error))))

    @contextlib.contextmanager
    def calling(self, tool: str, awaited_approval: Callable[[], str | None]) -> Iterator[None]:
        self._calls[awaited_approval] = tool
        try:
            yield
        finally:
            del self._calls[awaited_approval]

    async def before_write(self, tool: str) -> None:
        if tool in self._writes:
            return
        try:
            if lost := await self._leases.tell("write", Write(self._lease, tool[:600])):
                raise Refused(f"the call was not sent, because {lost}")
        except BrokerFailed as error:
            raise Refused(
                f"the call was not sent, as it must be on record first: {error}"
            ) from None
        self._writes.add(tool)

    async def settle(self, result: executor_api.Result) -> bool:
        """False if the lease was lost first. After `BrokerFailed` the run goes on."""
        content, cut = query_api.fit(result.content)
        ending = Settle(self._lease, result.outcome, content, cut, result.usage, result.delay)
        lost = await self._leases.tell("settle", ending)
        self.end(lost or f"its outcome is {result.outcome}")
        return lost is None

    async def give_up(self, result: executor_api.Result) -> None:
        """Ends the run first. If the broker cannot be told, the lease runs out."""
        if not self.ended.done():
            self.end(result.content)
            with contextlib.suppress(BrokerFailed):
                await self.settle(result)

    def end(self, reason: str) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)
            self._leases.release(self._lease)
            self._reporting.cancel()
            self.tenant.close()
            log.info("run ended", query=self.name, session=self.session, reason=reason)

    async def _report(self) -> None:
        """Looks once a second, so that a quick run or a quick call costs no write."""
        told = Progress(self._lease)
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            if (now := self._progress()) != told:
                with contextlib.suppress(BrokerFailed):
                    await self._leases.tell("progress", now)
                    told = now

    def _progress(self) -> Progress:
        tools = ", ".join(dict.fromkeys(self._calls.values()))
        approvals = sorted({name for awaited in self._calls if (name := awaited())})
        step = visible(f"calling {tools}")[: query_api.MAX_STEP_LENGTH] if tools else ""
        return Progress(self._lease, step, tuple(approvals[: query_api.MAX_APPROVALS]))
