"""A task at its server: the requests about it, and the pace at which it is asked for its state."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from pillion_core.background import spawn
from pillion_core.client.connection import Connection
from pillion_core.client.request import Peer, Request
from pillion_core.client.transports.base import COURTESY_SECONDS
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.memory import Allowance
from pillion_core.server_errors import HttpStatus, OutcomeUnknown, ServerError
from pillion_runtime.proxy.calls import mcp_source
from pillion_runtime.proxy.calls.errors import TermsChanged
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.calls.tasks.ids import Reference

# A request about a task may take as long as connecting may, and at least this long.
MIN_REQUEST_SECONDS = 30.0
# For how long a task's server may be out of reach before the task is given up.
OUTAGE_SECONDS = 300.0
FIRST_PAUSE_SECONDS = 0.05
# The bounds on the interval that a server asks for.
INTERVAL_SECONDS = (0.1, 30.0)
_DEFAULT_INTERVAL_SECONDS = 1.0


def has_ended(state: Fields) -> bool:
    return wire.read(state, "status", str) in ("completed", "failed", "cancelled")


def pause(interval_ms: float | None, waited: float) -> float:
    """The wait before the next poll. It grows to the server's interval, which is often seconds
    long, so that a quick task does not make a slow call."""
    interval = _DEFAULT_INTERVAL_SECONDS if interval_ms is None else interval_ms / 1000
    shortest, longest = INTERVAL_SECONDS
    return min(max(interval, shortest), longest, max(waited / 2, FIRST_PAUSE_SECONDS))


class Task:
    """Owns what is known of one task. Each request about it is authorized as its tool's call is."""

    def __init__(self, call: RoutedCall, send: Handler, reference: Reference) -> None:
        # The latest request about it, which has its tool's current terms.
        self.call = call
        self.reference = reference
        self._send = send
        self._connection = call.connection
        self._interval_ms: float | None = None
        self._waiting_since = time.monotonic()
        self._failing_since: float | None = None

    @property
    def next_pause(self) -> float:
        return pause(self._interval_ms, time.monotonic() - self._waiting_since)

    async def ask(
        self, method: str, params: Mapping[str, object], allowance: Allowance | None = None
    ) -> Fields:
        """Raises the server's `RpcError`, a `ServerError`, or the proxy's own refusal."""
        params = {**params, "taskId": self.reference.own_id}
        seconds = max(self.call.server.grant.server.timeout, MIN_REQUEST_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                return await self._request(Request(method, params, allowance=allowance))
        except TimeoutError:
            raise OutcomeUnknown(f"it did not answer {method} within {seconds:g} s") from None

    async def poll(self, allowance: Allowance | None = None) -> Fields | None:
        """The task's state, or None during an outage that may still end."""
        state = await self._patiently(protocol.TASK_GET, {}, allowance)
        if state is not None:
            self._interval_ms = wire.read(state, "pollIntervalMs", float)
        return state

    async def answer(self, responses: Mapping[str, object]) -> None:
        """A server ignores an answer that it already has, so this is safe to repeat."""
        while await self._patiently(protocol.TASK_UPDATE, {"inputResponses": responses}) is None:
            await asyncio.sleep(self.next_pause)
        self._waiting_since = time.monotonic()

    async def listen(self, own_ids: list[str], peer: Peer) -> None:
        """Passes on the server's notices about these tasks, until it ends their stream."""
        wanted = {"notifications": {"taskIds": own_ids}}
        await self._request(Request("subscriptions/listen", wanted, peer=peer))

    def abandon(self) -> None:
        """Cancels the task in the background, even if the pod has lost its tool or its server."""
        if self._connection:
            spawn(self._cancel(self._connection))

    async def _cancel(self, connection: Connection) -> None:
        params, capabilities = {"taskId": self.reference.own_id}, revisions.with_tasks({})
        with contextlib.suppress(ServerError, RpcError, TimeoutError):
            async with asyncio.timeout(COURTESY_SECONDS):
                await connection.request(
                    Request(protocol.TASK_CANCEL, params, capabilities=capabilities)
                )

    async def _patiently(
        self, method: str, params: Mapping[str, object], allowance: Allowance | None = None
    ) -> Fields | None:
        try:
            answer = await self.ask(method, params, allowance)
        except (ServerError, RpcError) as error:
            self._failing_since = self._failing_since or time.monotonic()
            is_over = time.monotonic() - self._failing_since > OUTAGE_SECONDS
            if is_over or self.call.server.shared.is_closed or not _may_pass(error):
                raise
            return None
        self._failing_since = None
        return answer

    async def _request(self, request: Request) -> Fields:
        last = self.call
        request.trace_headers = last.trace_headers
        request.capabilities = revisions.with_tasks(last.original.caller.capabilities)
        account = last.server.account_for(last.original)
        source = _Source(request, self.reference)
        call = RoutedCall(
            last.original,
            last.server,
            account,
            source,
            {},
            self.reference.tool_name,
            last.trace_headers,
            terms=last.terms,
            needs_tasks=True,
        )
        while True:
            try:
                return await self._send(call)
            except TermsChanged:
                # The tool has been started, so this must not reach the stage that starts it anew.
                call.terms = call.offered
            finally:
                self.call, self._connection = call, call.connection or self._connection


class _Source(mcp_source.McpSource):
    """Sends one request about a task, if its tool's name still stands for the tool that made it."""

    def __init__(self, request: Request, reference: Reference) -> None:
        self._request = request
        self._own_name = reference.own_tool_name

    def find(self, call: RoutedCall) -> Tool | None:
        return self._if_same(super().find(call))

    async def look_up(self, call: RoutedCall) -> Tool | None:
        return self._if_same(await super().look_up(call))

    def _if_same(self, tool: Tool | None) -> Tool | None:
        return tool if tool and tool.name == self._own_name else None

    async def _exchange(self, call: RoutedCall, connection: Connection) -> Fields:
        # After a restart, no call has told the redactor of the secrets that the task was given.
        if secrets := [call.terms.fixed[name] for name in call.terms.secret]:
            connection.origin.redactors[0].learn(f"{call.server.name} {call.tool_name}", secrets)
        self._request.before_send = lambda: mcp_source.leave(call)
        return await connection.request(self._request)


def _may_pass(error: ServerError | RpcError) -> bool:
    if isinstance(error, RpcError):
        return error.code == wire.INTERNAL_ERROR
    if isinstance(error, HttpStatus):
        return error.status == 429 or error.status >= 500
    return isinstance(error, OutcomeUnknown) or not error.may_have_run
