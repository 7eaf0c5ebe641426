"""Takes one request to a server: retries, a renewed token, and rounds of input from the client."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from pillion_core.client.connection import Request
from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, HttpStatus, ServerError, Unauthorized
from pillion_runtime.proxy import retry, tracing
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.breaker import TRIAL_SECONDS
from pillion_runtime.proxy.client import Inbound
from pillion_runtime.proxy.failures import Refused
from pillion_runtime.proxy.retry import RetryLimits
from pillion_runtime.proxy.upstream import Upstream

NEW_TOKEN_WAIT_SECONDS = 10.0
MAX_INPUT_ROUNDS = 10
# A legacy client that set no level gets what a legacy server would usually send.
_DEFAULT_LOG_LEVEL = "info"

_T = TypeVar("_T")


class Relay:
    def __init__(self, inbound: Inbound, backend: Backend, limits: RetryLimits) -> None:
        self.inbound = inbound
        self.backend = backend
        self.attempts = 1
        # It ended for want of attempts or time, on a failure that might have passed.
        self.is_exhausted = False
        self.trace_headers = tracing.headers_of(inbound.http.headers)
        self._limits = limits
        self._started = time.monotonic()
        self._deadline = self._started + (backend.grant.server.tool_call_timeout or float("inf"))
        self._is_trial: bool | None = None
        self._waited_for_token = False

    def on_retry(self) -> None:
        pass

    def is_unsafe_write(self) -> bool:
        return False

    async def upstream(self) -> Upstream:
        backend = self.backend
        if backend.is_closed:
            raise Refused("it was taken from this pod's servers")
        if backend.primary.last_link is None:
            await backend.primary.perform(lambda _: asyncio.sleep(0))
        return backend.upstream(self.inbound.client)

    async def persist(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Does `work` until it succeeds, fails for good, or has no attempt or time left."""
        backend = self.backend
        if self._is_trial is None:
            self._is_trial = backend.breaker.cause is not None
            if self._is_trial and not backend.breaker.admits(time.monotonic()):
                raise Refused(
                    f"failing fast, as it was unreachable just now ({backend.breaker.cause}); "
                    f"it is tried again every {TRIAL_SECONDS:g} s"
                )
        while True:
            bearer = backend.grant.server.bearer
            try:
                return await work()
            except ServerError as error:
                if not (await self._token_renewed(error, bearer) or await self._backed_off(error)):
                    self._give_up(error)
                    raise

    async def exchange(
        self, params: Mapping[str, object], send: Callable[[Request], Awaitable[Fields]]
    ) -> Fields:
        """The final result, in the client's revision."""
        inbound, client = self.inbound, self.inbound.client
        request = Request(
            inbound.method,
            params,
            inbound.meta,
            inbound.peer,
            inbound.http.allowance,
            self.trace_headers,
            capabilities=client.capabilities,
            log_level=client.log_level or (_DEFAULT_LOG_LEVEL if client.is_session else None),
        )
        for _ in range(MAX_INPUT_ROUNDS + 1):
            result = await self.persist(lambda: send(request))
            if client.is_modern or result.get("resultType") != revisions.INPUT_REQUIRED:
                return revisions.result(result, inbound.method, client.version)
            request.params = {**params, **await self._gather_input(result)}
            self._started = time.monotonic()
        raise ServerError(f"it asked for input more than {MAX_INPUT_ROUNDS} times")

    async def send(self, request: Request, upstream: Upstream | None = None) -> Fields:
        client = self.inbound.client
        upstream = upstream or await self.upstream()
        try:
            result = await upstream.send(client, request)
        except RpcError as error:
            self.backend.breaker.reset()
            from_modern = bool(upstream.last_link and upstream.last_link.is_modern)
            raise revisions.error(error, request.method, client.version, from_modern) from None
        self.backend.breaker.reset()
        return result

    def restart_budget(self) -> None:
        """Time spent in a queue is not time spent retrying."""
        if self.attempts == 1:
            self._started = time.monotonic()

    async def _gather_input(self, result: Fields) -> dict[str, object]:
        """Asks a legacy client what a modern server wants to know."""
        again: dict[str, object] = {k: v for k, v in result.items() if k == "requestState"}
        questions = wire.read(result, "inputRequests", dict[str, Fields])
        if not questions:
            await asyncio.sleep(0.25)
            return again
        answers = {}
        for key, question in questions.items():
            method, params = revisions.legacy_input_request(question)
            try:
                answers[key] = await self.inbound.peer.ask(method, params)
            except RpcError as error:
                raise ServerError(f"it needs input that the client refused: {error}") from None
        return {**again, "inputResponses": answers}

    async def _token_renewed(self, error: ServerError, bearer: str | None) -> bool:
        """A refresh can end the old token before the new one has reached this pod."""
        if not isinstance(error, Unauthorized) or not bearer or self._waited_for_token:
            return False
        if self.backend.sets_authorization:
            return False
        self._waited_for_token = True
        return await self.backend.newer_bearer(bearer, NEW_TOKEN_WAIT_SECONDS)

    async def _backed_off(self, error: ServerError) -> bool:
        policy = self.backend.grant.server.retry_policy
        if not retry.is_transient(error, policy, self.is_unsafe_write()):
            return False
        asked = error.retry_after if isinstance(error, HttpStatus) else None
        pause = retry.delay(self.attempts, random.random(), retry.retry_after(asked, time.time()))
        latest = min(self._started + self._limits.budget_seconds, self._deadline)
        self.is_exhausted = (
            self.attempts >= self._limits.attempts
            or time.monotonic() + pause > latest
            or (bool(self._is_trial) and isinstance(error, ConnectFailed))
        )
        if self.is_exhausted:
            return False
        self.attempts += 1
        self.on_retry()
        await asyncio.sleep(pause)
        return True

    def _give_up(self, error: ServerError) -> None:
        if isinstance(error, ConnectFailed):
            self.backend.breaker.trip(str(error), time.monotonic())
            self.backend.primary.fail(error)
        elif isinstance(error, HttpStatus):
            self.backend.breaker.reset()
