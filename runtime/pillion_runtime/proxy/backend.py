"""A server under one set of credentials, and the conversations that the proxy holds with it.

Clients share a conversation, in their own era if the server speaks both. A legacy session fixes
capabilities and log level, and carries requests and notices that name no call, so a client that
needs those gets a session to itself.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from pillion_core import headers, log
from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin, credentials
from pillion_core.client.listing import Kind
from pillion_core.mcp import protocol
from pillion_core.server_errors import ConnectFailed, HttpStatus, ServerError, SessionLost
from pillion_runtime.proxy.breaker import Breaker
from pillion_runtime.proxy.catalog import Catalog
from pillion_runtime.proxy.client import Client
from pillion_runtime.proxy.overrides import Headers
from pillion_runtime.proxy.selection import Grant
from pillion_runtime.proxy.upstream import Upstream

MAX_OWN_SESSIONS = 32
# The longest pause between attempts to reach a server that is down, and one that refuses.
HEAL_SECONDS = 5.0
REFUSED_HEAL_SECONDS = 30.0

Announce = Callable[["Backend", str, Client | None], None]


class Backend:
    def __init__(
        self, grant: Grant, overrides: Headers, network: Network, limit: int, announce: Announce
    ) -> None:
        self.grant = grant
        self.overrides = overrides
        self.max_name_length = limit
        self.breaker = Breaker()
        self.primary = Upstream(self)
        self.is_closed = False
        self.calls = 0
        self.used_at = time.monotonic()
        self._network = network
        self._announce = announce
        self._origin: Origin | None = None
        self._legacy: Upstream | None = None
        self._own: dict[Client, Upstream] = {}
        self._healing: dict[Upstream, asyncio.Task[None]] = {}
        self._reconfigured = asyncio.Event()

    def __iter__(self) -> Iterator[Upstream]:
        return iter([self.primary, *filter(None, [self._legacy]), *self._own.values()])

    @property
    def sets_authorization(self) -> bool:
        """Whether an Agent or a run replaces the server's own Authorization."""
        return "authorization" in map(str.lower, [*self.grant.headers, *dict(self.overrides)])

    def offers(self, capability: str, feature: str | None = None) -> bool:
        """Whether the server declared that when it last answered, in either era."""
        links = filter(
            None, (upstream.last_link for upstream in (self.primary, self._legacy) if upstream)
        )
        return any(
            link.offers(capability, feature) if feature else capability in link.capabilities
            for link in links
        )

    def origin(self) -> Origin:
        if self._origin is None:
            self._origin = Origin(self._network, self.grant.server, self._credentials())
        return self._origin

    def upstream(self, client: Client) -> Upstream:
        """The client's conversation. Until the server has answered once, that is the primary."""
        link = self.primary.last_link
        if own := self._own.pop(client, None):
            self._own[client] = own
            return own
        if link is None:
            return self.primary
        for shared in (self._legacy, self.primary) if client.is_session else ():
            if shared and client in shared.sessions:
                return shared
        if client.is_session:
            needs_own = client.is_interactive or (
                client.log_level and "logging" in link.capabilities
            )
        else:
            needs_own = client.log_level is not None and link.transport == "sse"
        if needs_own and not client.has_ended:
            return self._open_own(client)
        if client.is_session and link.is_modern:
            self._legacy = self._legacy or Upstream(self, legacy=True)
            return self._legacy
        return self.primary

    def own_upstream(self, client: Client) -> Upstream | None:
        return self._own.get(client)

    def catalog(self, client: Client, kind: Kind) -> Catalog | None:
        """The best list at hand, without asking the server."""
        upstream = self.upstream(client)
        catalog = upstream.catalogs.get(kind)
        if catalog is None:
            upstream.missed.add(kind)
        elif catalog.is_stale:
            catalog.announced = False
        return catalog or self.primary.catalogs.get(kind)

    def release(self, client: Client) -> None:
        if own := self._own.pop(client, None):
            own.close()
        for upstream in self:
            upstream.sessions.discard(client)
            if upstream.notices.subscribers:
                upstream.notices.unsubscribe(client)

    def reconfigure(self, grant: Grant) -> None:
        """A new token keeps the sessions. Any other change of address or credentials ends them."""
        before, self.grant = self.grant, grant
        self.breaker.reset()
        if _identity(before) != _identity(grant) or not self._take_token():
            self._origin = None
            for upstream in self:
                upstream.reset()
                if before.server.url != grant.server.url:
                    upstream.catalogs.clear()
        for upstream in self:
            if grant.is_restricted or before.server.overrides != grant.server.overrides:
                upstream.notices.unsubscribe(None)
            if before.server.tools != grant.server.tools:
                upstream.expire()
            if upstream.link is None or upstream.error:
                upstream.expire()
                if self._heals(upstream):
                    upstream.refresh(listing.TOOLS)
        self._reconfigured.set()
        self._reconfigured.clear()

    async def newer_bearer(self, rejected: str, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.grant.server.bearer == rejected:
                    await self._reconfigured.wait()
        return self.grant.server.bearer not in (None, rejected)

    def close(self) -> None:
        self.is_closed = True
        for upstream in self:
            upstream.close()
        for task in self._healing.values():
            task.cancel()

    def failed(self, upstream: Upstream, error: ServerError) -> None:
        if upstream is self.primary and not self.overrides and str(error) != str(upstream.error):
            log.warning("server unavailable", server=self.grant.server.name, reason=str(error))
        if upstream is not self.primary and isinstance(error, ConnectFailed):
            self.primary.fail(error)
        if upstream not in self._healing and self._heals(upstream):
            self._healing[upstream] = spawn(self._heal(upstream))

    def listed(self, upstream: Upstream, kind: Kind, changed: bool) -> None:
        self.breaker.reset()
        capabilities = {kind.capability} if changed or kind in upstream.missed else set()
        upstream.missed.discard(kind)
        if kind is listing.TOOLS and upstream is self.primary and upstream.error:
            if not self.overrides:
                log.info("server available", server=self.grant.server.name)
            offered = upstream.last_link.capabilities if upstream.last_link else {}
            capabilities |= {"tools", *(offered.keys() & protocol.LIST_CHANGED.values())}
        if capabilities and upstream.owner is None:
            for other in self:
                if other is not upstream:
                    other.expire(announced=True)
                    other.failed_at = 0.0
        for capability in sorted(capabilities):
            self._announce(self, capability, upstream.owner)

    def changed(self, upstream: Upstream, capability: str) -> None:
        for affected in [upstream] if upstream.owner else self:
            affected.expire(capability, announced=True)
        self._announce(self, capability, upstream.owner)

    def doubt(self, capability: str) -> None:
        """Has the server asked again for that list, even if it failed a moment ago."""
        self.breaker.reset()
        for upstream in self:
            upstream.expire(capability, announced=True)
            upstream.failed_at = 0.0

    def _credentials(self) -> dict[str, str]:
        return credentials(self.grant.server, self.grant.headers, dict(self.overrides))

    def _take_token(self) -> bool:
        try:
            if self._origin:
                self._origin.use_headers(self._credentials())
        except ServerError:
            return False
        return True

    def _open_own(self, client: Client) -> Upstream:
        if len(self._own) >= MAX_OWN_SESSIONS:
            idle = (
                c for c, own in self._own.items() if own.is_idle and not own.notices.subscribers
            )
            if oldest := next(idle, None):
                self._own.pop(oldest).close()
        client.has_own_sessions = True
        self._own[client] = Upstream(self, legacy=True, owner=client)
        return self._own[client]

    def _heals(self, upstream: Upstream) -> bool:
        """The others connect again when they are next needed."""
        is_watched = upstream is self.primary and not self.overrides
        return is_watched or bool(upstream.notices.subscribers)

    async def _heal(self, upstream: Upstream) -> None:
        pause = 0.25
        try:
            while upstream.error and upstream in self and self._heals(upstream):
                longest = HEAL_SECONDS if _passes(upstream.error) else REFUSED_HEAL_SECONDS
                pause = min(pause * 2, longest)
                await asyncio.sleep(pause)
                if upstream.error and self.breaker.admits(time.monotonic()):
                    with contextlib.suppress(ServerError):
                        await upstream.fresh(listing.TOOLS)
        finally:
            del self._healing[upstream]


def _passes(error: ServerError) -> bool:
    if isinstance(error, HttpStatus):
        return error.status == 429 or error.status >= 500
    return isinstance(error, ConnectFailed | SessionLost)


def _identity(grant: Grant) -> object:
    server = grant.server
    address = (server.url, server.secret_url, server.transport, server.ca, server.timeout)
    return address, headers.merge(server.headers), grant.headers, server.bearer is None
