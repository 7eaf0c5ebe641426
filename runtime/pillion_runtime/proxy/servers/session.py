"""One lasting session with a server: its connection, lists and notices, through outages."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.connect import connect
from pillion_core.client.connection import Connection
from pillion_core.client.http.origin import Origin
from pillion_core.client.listing import Kind
from pillion_core.client.request import NOBODY, Peer, Request
from pillion_core.mcp import protocol
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, ServerError, SessionLost
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.conversation import Conversation
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.lists import Lists
from pillion_runtime.proxy.servers.notices import Notices

_epochs = itertools.count(1)
# A list, and its lifetime in seconds.
Listed = tuple[Catalog, float]


class Host(Protocol):
    """What a session needs from the account that it belongs to."""

    max_name_length: int

    def origin(self) -> Origin: ...

    async def authenticate(self) -> None: ...

    async def listing(self, kind: Kind, fetch: Callable[[], Awaitable[Listed]]) -> Listed: ...

    def failed(self, session: "ServerSession", error: ServerError) -> None: ...

    def reconnected(self, session: "ServerSession") -> None: ...

    def listed(self, session: "ServerSession", kind: Kind, is_news: bool) -> None: ...

    def changed(self, session: "ServerSession", capability: str) -> None: ...


class ServerSession(Peer):
    """Owns one connection at a time, and hears what the server says outside of any request."""

    def __init__(
        self,
        host: Host,
        *,
        prefers_legacy: bool = False,
        owner: Conversation | None = None,
        capabilities: Fields | None = None,
        like: Connection | None = None,
    ) -> None:
        # The conversation that has it to itself, if any.
        self.owner = owner
        self.connection: Connection | None = None
        # The newest connection, even if it is gone. It tells the server's era and capabilities.
        self.last_connection: Connection | None = None
        # Differs for every connection that this process makes.
        self.epoch = 0
        # A tool that is not read-only has run on the connection.
        self.holds_state = False
        # The capabilities whose lists may differ from the shared ones, for an owner.
        self.own_lists = set(protocol.LIST_CHANGED.values() if capabilities else ())
        self.lists = Lists(self)
        self.notices = Notices(self)
        self.used_at = time.monotonic()
        self._host = host
        self._prefers_legacy = prefers_legacy
        self._capabilities = capabilities or {}
        self._like = like
        self._connecting: asyncio.Task[Connection] | None = None
        self._log_level: str | None = None
        self._setting_level: asyncio.Task[None] | None = None
        self._in_flight: list[Peer] = []
        # The conversations that have used it. Two are enough to know that there are several.
        self._users = {owner} if owner else set[Conversation]()
        self._is_closed = False

    @property
    def is_idle(self) -> bool:
        is_busy = self._in_flight or self.lists.refreshes or self._connecting
        return not (is_busy or self.notices.subscribers)

    async def connected(self) -> Connection:
        """The connection, opened once for all who wait."""
        if self.connection:
            return self.connection
        if self._is_closed:
            raise _superseded()
        if self._connecting is None:
            self._connecting = spawn(self._connect())
        return await asyncio.shield(self._connecting)

    def enter(self, call: Call) -> None:
        self._in_flight.append(call.peer)
        if len(self._users) < 2:
            self._users.add(call.conversation)

    def leave(self, call: Call) -> None:
        self._in_flight.remove(call.peer)
        self.used_at = time.monotonic()

    def ask_for_logs(self, caller: Caller) -> asyncio.Task[None] | None:
        """Tells the server the caller's log level. Returns that request while it is under way."""
        # In a session that others use too, each caller's level is applied on the way to it.
        is_sole = self.owner is not None and caller.has(self.owner)
        level = caller.log_level if is_sole else protocol.LOG_LEVELS[0]
        if level != self._log_level:
            self._log_level = level
            if self.connection:
                self._setting_level = spawn(self._set_log_level(self.connection))
        return (
            None if not self._setting_level or self._setting_level.done() else self._setting_level
        )

    def drop(self, connection: Connection | None) -> None:
        if connection is not None and connection is self.connection:
            self.connection, self.holds_state = None, False
            self.notices.stop()
            connection.retire()

    def reset(self) -> None:
        """Starts afresh at the next request. Those in flight finish on the old connection."""
        self._connecting = self.last_connection = self._like = None
        self.drop(self.connection)
        self.lists.reset()

    def close(self) -> None:
        self._is_closed = True
        self.reset()

    def notify(self, method: str, params: Fields) -> None:
        if capability := protocol.LIST_CHANGED.get(method):
            self._host.changed(self, capability)
        elif method == protocol.RESOURCE_UPDATED:
            self.notices.deliver_update(params)
        elif len(self._users) == 1:
            # Nothing says whose notice this is, so it is passed on only if it can be no other's.
            (user,) = self._users
            sole_request = self._in_flight[0] if len(self._in_flight) == 1 else NOBODY
            (user.client or sole_request).notify(method, params)

    async def ask(self, method: str, params: Fields) -> Fields:
        """A modern client can be asked only through a call, and it must be that client's own."""
        owner, calls = self.owner, self._in_flight
        if owner is None:
            return await NOBODY.ask(method, params)
        is_certain = len(calls) == 1 or (calls and not owner.is_anonymous)
        return await (owner.client or (calls[-1] if is_certain else NOBODY)).ask(method, params)

    async def authenticate(self) -> None:
        await self._host.authenticate()

    async def fetch(self, kind: Kind) -> Listed:
        try:
            return await self._host.listing(kind, partial(self._list, kind))
        except Exception as cause:
            raise _expected(cause) from None

    def listed(self, kind: Kind, is_news: bool) -> None:
        self._host.listed(self, kind, is_news)
        self.notices.revive()

    def fail(self, error: ServerError) -> None:
        if not self._is_closed:
            self._host.failed(self, error)

    def stream_failed(self, connection: Connection, error: ServerError) -> None:
        # A server that is out of reach may still have the session, and its owner's state in it.
        if not (isinstance(error, ConnectFailed) and self.owner):
            self.drop(connection)
        self.fail(error)

    def stream_resumed(self) -> None:
        if self.owner is None or self.own_lists:
            self.lists.expire()
            self.lists.refresh(listing.TOOLS)

    async def _list(self, kind: Kind) -> Listed:
        connection = await self.connected()
        try:
            found = await listing.fetch(connection, kind, self._capabilities)
        except SessionLost:
            self.drop(connection)
            connection = await self.connected()
            found = await listing.fetch(connection, kind, self._capabilities)
        server, limit = connection.origin.server.name, self._host.max_name_length
        return Catalog.of(kind, found.items, server, limit, connection.is_modern), found.ttl_seconds

    async def _connect(self) -> Connection:
        this = asyncio.current_task()
        try:
            await self._host.authenticate()
            connection = await connect(
                self._host.origin(),
                self,
                prefer_legacy=self._prefers_legacy,
                capabilities=self._capabilities,
                like=self.last_connection or self._like,
            )
        except Exception as cause:
            error = _expected(cause)
            if self._connecting is not this:
                raise _superseded() from None
            self._connecting = None
            self.fail(error)
            raise error from None
        await self._set_log_level(connection)
        if self._connecting is not this:
            connection.retire()
            raise _superseded()
        was_connected, self.epoch = self.epoch > 0, next(_epochs)
        self.connection = self.last_connection = connection
        self._connecting = self._like = None
        if was_connected:
            spawn(self.notices.restore(connection))
            self._host.reconnected(self)
        await self.notices.start(connection)
        return connection

    async def _set_log_level(self, connection: Connection) -> None:
        if self._log_level and not connection.is_modern and "logging" in connection.capabilities:
            with contextlib.suppress(ServerError, RpcError, TimeoutError):
                async with asyncio.timeout(connection.origin.server.timeout):
                    request = Request("logging/setLevel", {"level": self._log_level})
                    await connection.request(request)


def _expected(cause: Exception) -> ServerError:
    """A fault in Pillion must not leave a server stuck half connected."""
    if isinstance(cause, ServerError):
        return cause
    log.bug("talking to a server failed", cause)
    error = ServerError("the proxy failed on its answer; the proxy's log says where")
    error.before_request = True
    return error


def _superseded() -> SessionLost:
    return SessionLost("its configuration changed while connecting")
