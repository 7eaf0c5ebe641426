"""One lasting conversation with a server: its link, its lists and its notices, through outages."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.connect import connect
from pillion_core.client.connection import NOBODY, Connection, Peer, Request
from pillion_core.client.http.origin import Origin
from pillion_core.client.listing import Kind, Listing
from pillion_core.mcp import protocol
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import EraInDoubt, ServerError, SessionLost
from pillion_runtime.proxy.catalog import Catalog
from pillion_runtime.proxy.client import Client
from pillion_runtime.proxy.notices import Notices

_T = TypeVar("_T")


class Host(Protocol):
    """What a conversation needs from the server that it belongs to."""

    max_name_length: int

    def origin(self) -> Origin: ...

    def failed(self, upstream: "Upstream", error: ServerError) -> None: ...

    def listed(self, upstream: "Upstream", kind: Kind, changed: bool) -> None: ...

    def changed(self, upstream: "Upstream", capability: str) -> None: ...


class Refresh(NamedTuple):
    task: asyncio.Task[Catalog]
    started: float


class Upstream(Peer):
    def __init__(self, host: Host, *, legacy: bool = False, owner: Client | None = None) -> None:
        self.owner = owner
        self.link: Connection | None = None
        # The newest link, even if it is gone: it tells the server's era and capabilities.
        self.last_link: Connection | None = None
        self.catalogs: dict[Kind, Catalog] = {}
        # Why the last attempt to connect or to list tools failed, and when.
        self.error: ServerError | None = None
        self.failed_at = 0.0
        # The lists that an agent was given without this server's part.
        self.missed: set[Kind] = set()
        self.notices = Notices(self)
        self.requests = 0
        # The legacy clients that have used it, whose state it may hold.
        self.sessions: set[Client] = set()
        self._host = host
        self._prefers_legacy = legacy
        self._connecting: asyncio.Task[Connection] | None = None
        self._setting_level: asyncio.Task[None] | None = None
        self._refreshes: dict[Kind, Refresh] = {}
        # Who has called through the link: nobody yet, one client, or (this object) several.
        self._caller: Peer | None = owner
        self._reset_at = 0.0
        self._closed = False

    @property
    def is_idle(self) -> bool:
        return not (self.requests or self._refreshes or self._connecting)

    async def linked(self) -> Connection:
        """The link, opened once for all who wait."""
        if self.link:
            return self.link
        if self._closed:
            raise _superseded()
        if self._connecting is None:
            self._connecting = spawn(self._connect())
        return await asyncio.shield(self._connecting)

    async def send(self, client: Client, request: Request) -> Fields:
        await self.join(client)
        return await self.perform(lambda link: link.request(request))

    async def join(self, client: Client) -> None:
        """Notes that the client leaves traces in this session, and waits for its log level."""
        if self._caller is not client and self.owner is None:
            self._caller = client if self._caller is None and client.is_session else self
        if client.is_session and not client.has_ended:
            self.sessions.add(client)
        if self._setting_level and not self._setting_level.done():
            await asyncio.shield(self._setting_level)

    async def perform(self, work: Callable[[Connection], Awaitable[_T]]) -> _T:
        """Does `work`, and does it again on a new link if the old one turns out to be dead."""
        self.requests += 1
        link = None
        try:
            link = self.link or await self.linked()
            return await work(link)
        except (SessionLost, EraInDoubt) as error:
            if link is None and isinstance(error, EraInDoubt):
                raise
            self.drop(link)
            new = await self.linked()
            if link and isinstance(error, EraInDoubt) and new.version == link.version:
                raise
            return await work(new)
        finally:
            self.requests -= 1

    def refresh(self, kind: Kind) -> Refresh:
        """Asks the server for a list, unless that is under way."""
        if kind not in self._refreshes:
            self._refreshes[kind] = Refresh(spawn(self._fetch(kind)), time.monotonic())
        return self._refreshes[kind]

    def refreshing(self, kind: Kind) -> Refresh | None:
        return self._refreshes.get(kind)

    async def fresh(self, kind: Kind) -> Catalog:
        return await asyncio.shield(self.refresh(kind).task)

    def expire(self, capability: str | None = None, *, announced: bool = False) -> None:
        """Marks lists as out of date, and with them any answer that is on its way."""
        for kind in {*self.catalogs, *self._refreshes}:
            if capability in (None, kind.capability):
                self._refreshes.pop(kind, None)
                if catalog := self.catalogs.get(kind):
                    catalog.expire()
                    catalog.announced |= announced

    def fail(self, error: ServerError) -> None:
        if not self._closed:
            self._host.failed(self, error)
            self.error, self.failed_at = error.detached(), time.monotonic()

    def drop(self, link: Connection | None) -> None:
        if link is not None and link is self.link:
            self.link = None
            self.notices.stop()
            link.retire()

    def reset(self) -> None:
        """Starts afresh at the next request. Those in flight finish on the old link."""
        self._connecting, self.failed_at, self._reset_at = None, 0.0, time.monotonic()
        self.drop(self.link)
        self.expire()

    def close(self) -> None:
        self._closed = True
        self.reset()

    def notify(self, method: str, params: Fields) -> None:
        if capability := protocol.LIST_CHANGED.get(method):
            self._host.changed(self, capability)
        elif method == protocol.RESOURCE_UPDATED:
            self.notices.deliver_update(params)
        elif self._caller is not None and self._caller is not self:
            # Nothing says whose notice this is, so it is passed on only if it can be no other's.
            self._caller.notify(method, params)

    async def ask(self, method: str, params: Fields) -> Fields:
        return await (self.owner or NOBODY).ask(method, params)

    async def _connect(self) -> Connection:
        this = asyncio.current_task()
        try:
            link = await connect(
                self._host.origin(),
                self,
                prefer_legacy=self._prefers_legacy,
                capabilities=self.owner.capabilities
                if self.owner and self.owner.is_session
                else {},
            )
        except Exception as cause:
            error = _expected(cause)
            if self._connecting is not this:
                raise _superseded() from None
            self._connecting = None
            self.fail(error)
            raise error from None
        await self._set_log_level(link)
        if self._connecting is not this:
            link.retire()
            raise _superseded()
        if self.last_link:
            spawn(self.notices.restore(link))
        self.link = self.last_link = link
        self._connecting = None
        await self.notices.start(link)
        return link

    def change_log_level(self) -> None:
        """Tells the server a client's new level, ahead of that client's next request."""
        if self.link:
            self._setting_level = spawn(self._set_log_level(self.link))

    async def _set_log_level(self, link: Connection) -> None:
        level = self.owner.log_level if self.owner else None
        if self.owner is None and any(client.log_level for client in self.sessions):
            # Each client's own level is applied on the way to it.
            level = protocol.LOG_LEVELS[0]
        if level and not link.is_modern and "logging" in link.capabilities:
            with contextlib.suppress(ServerError, RpcError, TimeoutError):
                async with asyncio.timeout(link.origin.server.timeout):
                    await link.request(Request("logging/setLevel", {"level": level}))

    async def _fetch(self, kind: Kind) -> Catalog:
        capabilities, started = self.owner.capabilities if self.owner else {}, time.monotonic()
        try:
            found = await self.perform(lambda link: listing.fetch(link, kind, capabilities))
            catalog = self._catalog(kind, found)
        except Exception as cause:
            error = _expected(cause)
            error.before_request = True
            if self._settle(kind) and kind is listing.TOOLS:
                self.fail(error)
            raise error from None
        known = self.catalogs.get(kind)
        if self._settle(kind):
            changed = known is not None and catalog is not known and not known.announced
            catalog.renew(found.ttl_seconds)
            self.catalogs[kind] = catalog
            self._host.listed(self, kind, changed)
            self.error = None if kind is listing.TOOLS else self.error
            self.notices.revive()
        elif started > self._reset_at and (known is None or known.fetched < started):
            # The list changed while this answer was on its way, but it is the newest at hand.
            catalog.expire()
            self.catalogs[kind] = catalog
        return catalog

    def _catalog(self, kind: Kind, found: Listing) -> Catalog:
        known, link = self.catalogs.get(kind), self.last_link
        assert link
        if known and known.items == found.items and known.from_modern == link.is_modern:
            return known
        limit = self._host.max_name_length
        return Catalog(kind, found, link.origin.server.name, limit, link.is_modern)

    def _settle(self, kind: Kind) -> bool:
        """Ends the running task's refresh. False if it had been called off."""
        refresh = self._refreshes.get(kind)
        if refresh is None or refresh.task is not asyncio.current_task():
            return False
        del self._refreshes[kind]
        return True


def _expected(cause: Exception) -> ServerError:
    """A fault in Pillion must not leave a server stuck half connected."""
    if isinstance(cause, ServerError):
        return cause
    log.bug("talking to a server failed", cause)
    return ServerError("the proxy failed on its answer; the proxy's log says where")


def _superseded() -> SessionLost:
    return SessionLost("its configuration changed while connecting")
