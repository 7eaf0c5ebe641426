"""One task's session with one MCP server, which may be the sidecar.

A call is sent again only if it certainly did not run. If the session is lost after it ran a tool
that is not read-only, the server may have lost state that the model relies on. Until the model has
been refused one such call, reads carry a note and other calls are not sent.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.connect import connect
from pillion_core.client.connection import Connection
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.client.request import Request
from pillion_core.config import ServerConfig
from pillion_core.mcp import param_headers, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, NotRun, ServerError, SessionLost
from pillion_core.text import visible
from pillion_runtime.agent.models import results
from pillion_runtime.agent.models.results import CallResult
from pillion_runtime.agent.tools.approval import ApprovalWatch
from pillion_runtime.agent.tools.toolbox import Tool

CONNECT_SECONDS = 10.0
_MAX_ROUNDS = 10
_ROUND_SECONDS = 0.25
_STATE_LOST = (
    "The session was lost, and with it any state that earlier calls set up there, such as a "
    "chosen database or an open transaction."
)

_T = TypeVar("_T")


class _StateLost(Exception):
    """The call was not sent, because it may depend on state that is gone."""


class Session:
    """Opens on first use, and again after a loss.

    `pauses` are the waits between tries of a call that cannot reach the server.
    """

    def __init__(
        self,
        network: Network,
        name: str,
        url: str,
        headers: dict[str, str] | None = None,
        pauses: Sequence[float] = (),
    ) -> None:
        # An address does not name its transport. The path only decides which is tried first.
        is_sse = urlsplit(url).path.rstrip("/").endswith("/sse")
        server = ServerConfig(
            name, url=url, transport="sse" if is_sse else "http", timeout=CONNECT_SECONDS
        )
        self._origin = partial(Origin, network, server, headers or {})
        # It goes with every list and call.
        self.meta: Fields = {}
        self._pauses = pauses
        # Whether the sidecar may hold a call of that tool for approval.
        self.is_gated: Callable[[str], bool] = lambda _: False
        self._connection: Connection | None = None
        self._opening = asyncio.Lock()
        self._may_hold_state = False
        self._has_lost_state = False
        self._has_refused_call = False
        self.listings = 0

    async def tools(self) -> dict[str, Tool]:
        """The tools by the server's own names. Raises `ServerError` or `RpcError`."""
        # The calls of one reply are all refused. A listing comes before the next model call, which
        # reads those refusals.
        if self._has_refused_call:
            self._has_lost_state = self._has_refused_call = False
        # A listing is safe to repeat, and an open connection can have gone stale in many ways.
        listed = await self._send(self._list, ServerError if self._connection else SessionLost)
        self.listings += 1
        return {name: self.tool(name, fields) for name, fields in listed.items()}

    def close(self) -> None:
        """Ends the session in the background, so that a slow server delays no answer."""
        if self._connection:
            spawn(self._connection.close())
        self._connection = None

    async def _list(self, connection: Connection) -> dict[str, Fields]:
        if not self.meta:
            return (await listing.fetch(connection, listing.TOOLS)).items
        # Only the sidecar gets `meta`, and it gives its list in one page.
        async with asyncio.timeout(listing.MIN_SECONDS):
            page = await connection.request(Request("tools/list", meta=self.meta))
        items = wire.read(page, "tools", list[Fields]) or []
        return {wire.read(item, "name", str) or "": item for item in items}

    def tool(self, name: str, fields: Fields) -> Tool:
        """The tool with that definition, whose calls go to this session."""
        hints = wire.read(fields, "annotations", Fields) or {}
        is_read_only = bool(wire.read(hints, "readOnlyHint", bool))
        tool: Tool = Tool(
            wire.read(fields, "description", str) or "",
            {"type": "object", **wire.plain(wire.read(fields, "inputSchema", Fields) or {})},
            is_read_only,
            not (is_read_only or wire.read(hints, "idempotentHint", bool)),
            lambda arguments: self._call(tool, {"name": name, "arguments": arguments}),
        )
        return tool

    async def _call(self, tool: Tool, params: dict[str, Any]) -> CallResult:
        try:
            result = results.read(await self._send_patiently(partial(self._call_on, tool, params)))
        except _StateLost:
            self._has_refused_call = True
            return results.failure(
                f"This call was not sent. {_STATE_LOST} Set that state up again before you go on."
            )
        except (ServerError, RpcError) as error:
            result = results.failure(f"The call failed: {visible(str(error), limit=2000)}")
        return result.with_note(_STATE_LOST) if self._has_lost_state else result

    async def _call_on(self, tool: Tool, params: dict[str, Any], connection: Connection) -> Fields:
        if self._has_lost_state and not tool.is_read_only:
            raise _StateLost
        # With `before_send`, a redirect that may follow an action is not taken for a refusal.
        request = Request("tools/call", params, self.meta, before_send=lambda: None)
        if connection.is_modern:
            return await _call_stateless(connection, request, tool)
        may_have_run = not tool.is_read_only
        try:
            return await self._request(connection, request)
        except NotRun:
            may_have_run = False
            raise
        finally:
            if may_have_run and connection is self._connection:
                self._may_hold_state = True
            elif may_have_run:
                # A parallel call found the session lost while this one was running in it.
                self._has_lost_state = True

    async def _request(self, connection: Connection, request: Request) -> Fields:
        if not self.is_gated(str(request.params["name"])):
            return await connection.request(request)
        with ApprovalWatch() as request.peer:
            # The connection puts a token of its own in this one's place.
            request.meta = {**request.meta, "progressToken": wire.raw(0)}
            return await connection.request(request)

    async def _send_patiently(self, request: Callable[[Connection], Awaitable[_T]]) -> _T:
        for pause in self._pauses:
            try:
                return await self._send(request, SessionLost)
            except ConnectFailed:
                await asyncio.sleep(pause)
        return await self._send(request, SessionLost)

    async def _send(
        self, request: Callable[[Connection], Awaitable[_T]], resend_on: type[ServerError]
    ) -> _T:
        try:
            return await self._send_once(request)
        except resend_on:
            return await self._send_once(request)

    async def _send_once(self, request: Callable[[Connection], Awaitable[_T]]) -> _T:
        async with self._opening:
            # Only the legacy era has sessions, which keep one task's state from another's.
            connection = self._connection or await connect(self._origin(), prefer_legacy=True)
            self._connection = connection
        try:
            return await request(connection)
        except SessionLost:
            if connection is self._connection:
                self._has_lost_state |= self._may_hold_state
                self._may_hold_state = False
                self.close()
            raise


async def _call_stateless(connection: Connection, request: Request, tool: Tool) -> Fields:
    """Calls a tool in the modern era, where a server may answer "ask again with this state"."""
    try:
        mirrored = param_headers.mirrored(tool.schema)
    except ValueError as error:
        raise ServerError(f"the tool's definition is not valid: {error}") from None
    request.param_headers = param_headers.derive(mirrored, wire.raw(request.params["arguments"]))
    for _ in range(_MAX_ROUNDS):
        answer = await connection.request(request)
        if wire.read(answer, "resultType", str) != "input_required":
            return answer
        if wire.read(answer, "inputRequests", Fields) or "requestState" not in answer:
            raise ServerError("the tool asks its user for input, and this agent has no user")
        request.params = {**request.params, "requestState": answer["requestState"]}
        await asyncio.sleep(_ROUND_SECONDS)
    raise ServerError(f"the tool had no result after {_MAX_ROUNDS} rounds")
