"""Holds a server's notice stream open, and keeps the resource subscriptions that ride on it."""

import asyncio
import contextlib
import time
from typing import Protocol

from pillion_core.background import spawn
from pillion_core.client.connection import Connection
from pillion_core.client.request import Request
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, ServerError, SessionLost
from pillion_runtime.proxy.caller import MAX_NAME_LENGTH, Caller

MAX_SUBSCRIPTIONS = 1000
# A stream that ends this soon, this often in a row, is taken for no stream.
BRIEF_SECONDS = 1.0
MAX_BRIEF_STREAMS = 3
MAX_FAILED_OPENINGS = 3
# Each subscriber gets a copy.
MAX_UPDATE_BYTES = 16 << 10
# Some servers send a stream's headers only with its first event, so the wait for it is short.
_OPENING_SECONDS = 0.25
_SUBSCRIBING_SECONDS = 5.0
_RETRY_SECONDS = 10


class Holder(Protocol):
    """What the notices need from their session."""

    connection: Connection | None

    async def authenticate(self) -> None:
        """Gets a token if one is due, so that the stream does not reopen with an expired one."""

    def stream_failed(self, connection: Connection, error: ServerError) -> None: ...

    def stream_resumed(self) -> None:
        """Notices were missed for a while, and the server may be a new version of itself."""


class Notices:
    """Owns the task that reads a session's notice stream, and who has subscribed to what."""

    def __init__(self, session: Holder) -> None:
        self.subscribers: dict[str, set[Caller]] = {}
        # The stream has been closed by `rest`, and is not yet open again.
        self.is_resting = False
        self._session = session
        self._confirmed: set[str] = set()
        self._gave_up = False
        self._holding: asyncio.Task[None] | None = None
        self._waking: asyncio.Task[None] | None = None

    async def start(self, connection: Connection, wait: float = _OPENING_SECONDS) -> None:
        """Opens the stream in place of the one before, and returns once notices can arrive."""
        before, opened = self._holding, asyncio.Event()
        self._holding = spawn(self._hold(connection, opened))
        self._holding.add_done_callback(lambda _: opened.set())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await opened.wait()
        finally:
            self.is_resting = False
            if before:
                before.cancel()

    def rest(self) -> None:
        """Closes the stream until `wake`. Servers take an open one for a client that is there."""
        connection = self._session.connection
        # Under HTTP+SSE the stream is the session.
        is_optional = connection and connection.transport.name != "sse"
        if is_optional and self._holding and not self._holding.done():
            self.stop()
            self.is_resting = True

    def wake(self) -> asyncio.Task[None]:
        """Ends once notices can arrive again. All who ask share one opening."""
        if self._waking is None or self._waking.done():
            self._waking = spawn(self._reopen())
        return self._waking

    async def _reopen(self) -> None:
        if self.is_resting and (connection := self._session.connection):
            await self.start(connection)
            if connection is self._session.connection:
                self._session.stream_resumed()

    def stop(self) -> None:
        self.is_resting = False
        if self._holding and self._holding is not asyncio.current_task():
            self._holding.cancel()

    def revive(self) -> None:
        """Tries again for a stream that the server's errors had made it give up."""
        if self._gave_up and (connection := self._session.connection):
            self._gave_up = False
            spawn(self.start(connection))

    async def subscribe(self, caller: Caller, uris: list[str], connection: Connection) -> None:
        if len(self.subscribers.keys() | uris) > MAX_SUBSCRIPTIONS:
            raise RpcError(
                wire.INVALID_PARAMS, f"At most {MAX_SUBSCRIPTIONS} subscriptions per server"
            )
        self.revive()
        for uri in uris:
            self.subscribers.setdefault(uri, set()).add(caller)
        try:
            if new := [uri for uri in uris if uri not in self._confirmed]:
                await self._request(connection, new)
                self._confirmed.update(self.subscribers.keys() & new)
        except BaseException:
            for uri in uris:
                self.unsubscribe(caller, uri)
            raise

    def unsubscribe(self, caller: Caller | None, only: str | None = None) -> None:
        """Ends one caller's subscriptions, or everybody's."""
        connection, ended = self._session.connection, []
        for uri in [*self.subscribers] if only is None else self.subscribers.keys() & {only}:
            self.subscribers[uri] -= {caller}
            if caller is None or not self.subscribers[uri]:
                del self.subscribers[uri]
                self._confirmed.discard(uri)
                ended.append(uri)
        if connection and ended:
            spawn(self._request(connection, ended, "resources/unsubscribe"))

    def deliver_update(self, params: Fields) -> None:
        """An update may be about a part of the resource that was subscribed to."""
        if sum(map(len, params.values())) > MAX_UPDATE_BYTES:
            params = {"uri": params.get("uri", wire.NULL)}
        uri = wire.read(params, "uri", str) or ""
        wholes = [known for known in self.subscribers if _contains(known, uri)]
        for caller in {caller for known in wholes for caller in self.subscribers[known]}:
            caller.notify(protocol.RESOURCE_UPDATED, params)

    async def _request(
        self, connection: Connection, uris: list[str], method: str = "resources/subscribe"
    ) -> None:
        if connection.is_modern:
            if connection is self._session.connection:
                await self.start(connection, wait=_SUBSCRIBING_SECONDS)
            return
        for uri in uris:
            try:
                async with asyncio.timeout(connection.origin.server.timeout):
                    await connection.request(Request(method, {"uri": uri}))
            except TimeoutError:
                raise ServerError(f"it did not answer {method}") from None

    async def _hold(self, connection: Connection, opened: asyncio.Event) -> None:
        brief, failures = 0, 0
        while brief < MAX_BRIEF_STREAMS:
            started = time.monotonic()
            try:
                await self._session.authenticate()
                if not await connection.listen(self.subscribers, opened):
                    return
            except (SessionLost, ConnectFailed) as error:
                self._session.stream_failed(connection, error)
                if connection is not self._session.connection:
                    return
                opened.set()
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            except ServerError:
                # A gateway may be answering while the server restarts, or the server has no stream.
                failures += 1
                if not opened.is_set() and failures >= MAX_FAILED_OPENINGS:
                    self._gave_up = True
                    return
                await asyncio.sleep(min(failures, _RETRY_SECONDS))
                continue
            brief, failures = brief + 1 if time.monotonic() - started < BRIEF_SECONDS else 0, 0
            await asyncio.sleep(0.25 * 2**brief)
            if brief < 2:
                self._session.stream_resumed()

    async def restore(self, connection: Connection) -> None:
        """Subscribes again, since a new connection has no subscriptions."""
        for uri in [] if connection.is_modern else [*self.subscribers]:
            with contextlib.suppress(RpcError):
                await self._request(connection, [uri])


def _contains(whole: str, part: str) -> bool:
    if len(part) > MAX_NAME_LENGTH or not part.startswith(whole):
        return False
    return whole.endswith("/") or part[len(whole) : len(whole) + 1] in ("", "/", "?", "#")
