"""A server under one set of credentials, and the sessions that the proxy holds with it.

Lists come from a shared session, in the caller's era if the server speaks both. A conversation gets
a session of its own where sharing could show: the server keeps sessions and so may keep state, or
the caller takes the server's requests or logs, which name no call.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Protocol

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.http.origin import Origin
from pillion_core.client.listing import Kind
from pillion_core.mcp import protocol
from pillion_core.server_errors import (
    ConnectFailed,
    ServerError,
    Unauthorized,
    may_be_about_credentials,
)
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.conversation import Conversation
from pillion_runtime.proxy.policy.overrides import Headers
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers import health
from pillion_runtime.proxy.servers.credentials import CredentialSource
from pillion_runtime.proxy.servers.health import Health
from pillion_runtime.proxy.servers.session import Listed, ServerSession
from pillion_runtime.proxy.settings import Scope, Sidecar
from pillion_runtime.proxy.user import User, UserKey

# The longest pause between attempts to reach a server that is down, and one that refuses.
HEAL_SECONDS = 5.0
REFUSED_HEAL_SECONDS = 30.0


class Keeper(Protocol):
    """What an account needs from the server that it belongs to."""

    name: str
    grant: Grant
    is_per_user: bool
    sidecar: Sidecar
    scope: Scope

    def announce(self, account: "Account", capability: str, only: Conversation | None) -> None: ...

    def make_room_for_session(self) -> None: ...


class Account:
    """Owns the sessions and the health that go with one set of credentials."""

    def __init__(
        self,
        server: Keeper,
        credentials: CredentialSource,
        overrides: Headers,
        user: UserKey | None = None,
    ) -> None:
        self.server = server
        self.credentials = credentials
        self.target = credentials.target()
        # What a run sets. The pod's shared account has none.
        self.overrides = overrides
        self.user = user
        # The pod's own account is kept connected, and speaks for the server's health.
        self.is_watched = not (overrides or server.is_per_user)
        # Names the account in records that outlive it, without keeping its credentials.
        self.key = server.name, hash(overrides), user
        self.max_name_length = server.sidecar.settings.max_name_length
        self.health = Health()
        self.primary = ServerSession(self)
        self.own: dict[Conversation, ServerSession] = {}
        self.calls = 0
        self.used_at = time.monotonic()
        self.is_closed = False
        self._origin: Origin | None = None
        # For legacy callers, where the primary session is modern.
        self._legacy: ServerSession | None = None
        self._healing: asyncio.Task[None] | None = None

    def __iter__(self) -> Iterator[ServerSession]:
        return iter([*self.shared_sessions, *self.own.values()])

    @property
    def shared_sessions(self) -> list[ServerSession]:
        return [self.primary, self._legacy] if self._legacy else [self.primary]

    @property
    def is_known_stateless(self) -> bool:
        """Whether modern callers can share it without seeing one another's state."""
        known = self.primary.last_connection
        is_declared = self.server.grant.server.sessions == "shared"
        return is_declared or (known is not None and not known.transport.has_session)

    def offers(self, capability: str, feature: str | None = None) -> bool:
        """Whether the server declared that when it last answered, in either era."""
        return any(
            known.offers(capability, feature) if feature else capability in known.capabilities
            for known in filter(None, (s.last_connection for s in self.shared_sessions))
        )

    def awaits_news(self, now: float) -> bool:
        """Whether it is worth keeping although nobody uses it."""
        return False

    def used_by(self, user: User | None) -> None:
        """A request has chosen the account."""
        self.used_at = time.monotonic()

    async def authenticate(self) -> None:
        if self.credentials.is_due:
            await self.credentials.obtain()

    async def listing(self, kind: Kind, fetch: Callable[[], Awaitable[Listed]]) -> Listed:
        """Lists are fetched outside of any call's stages, so a fetched token is renewed here."""
        await self.authenticate()
        token = self.target.token if self.target.server.identity else None
        try:
            return await fetch()
        except Unauthorized:
            if token is None or not await self.credentials.renew(token):
                raise
        return await fetch()

    def take_token(self) -> None:
        """Sends the credentials' new token from now on, in the same sessions."""
        self.target = self.credentials.target()
        if not self._update_origin():
            self._origin = None

    def lister(self, call: Call, kind: Kind) -> ServerSession:
        """The session whose list the caller sees."""
        own = self.own.get(call.conversation)
        if own is None and self._is_shaped_by(call.caller):
            own = self._open_own(call)
        return own if own and kind.capability in own.own_lists else self._shared(call.caller)

    async def session(self, call: Call) -> ServerSession:
        """The session for a request that is not a list. Choosing it may need a handshake."""
        if own := self.own.get(call.conversation):
            return own
        caller = call.caller
        if self.primary.last_connection is None:
            await self.primary.connected()
        if not self._is_shaped_by(caller):
            shared = self._shared(caller)
            known = shared.connection or await shared.connected()
            is_apart = self.server.grant.server.sessions == "perClient" or (
                caller.log_level and "logging" in known.capabilities
            )
            if not (is_apart and known.transport.has_session):
                return shared
        return self.own.get(call.conversation) or self._open_own(call)

    def release(self, caller: Caller) -> None:
        """Ends what is held for a caller that has left."""
        if caller.conversation:
            for owner in [*filter(caller.has, self.own)]:
                self.own.pop(owner).close()
        for session in self:
            if session.notices.subscribers:
                session.notices.unsubscribe(caller)

    def reconfigure(self, before: Grant) -> None:
        """A new token keeps the sessions. Any other change of address or credentials ends them."""
        old, self.target = self.target, self.credentials.target()
        grant = self.server.grant
        self.health.forgive()
        if old.identity != self.target.identity or not self._update_origin():
            self._origin = None
            self.health.answered(time.monotonic())
            for session in self:
                session.reset()
                if (old.server.url, old.server.socket) != (grant.server.url, grant.server.socket):
                    session.lists.kept.clear()
        for session in self:
            if grant.is_restricted or before.server.overrides != grant.server.overrides:
                session.notices.unsubscribe(None)
            is_down = session.connection is None or self.health.error
            if is_down or before.server.tools != grant.server.tools:
                session.lists.expire()
            if is_down and self._is_kept_connected(session):
                session.lists.refresh(listing.TOOLS)

    def close(self) -> None:
        self.is_closed = True
        for session in self:
            session.close()
        if self._healing:
            self._healing.cancel()

    def expire(self, capability: str) -> None:
        """Expires that list and clears recent failures, so that the next request fetches it."""
        self.health.forgive()
        for session in self:
            session.lists.expire(capability, announced=True)

    def origin(self) -> Origin:
        if self._origin is None:
            network, (server, headers, _) = self.server.sidecar.network, self.target
            is_shared = self.is_watched and not self.server.scope.tenant
            self._origin = Origin(network, server, headers, is_shared=is_shared)
        return self._origin

    def call_failed(self, error: ServerError) -> None:
        now = time.monotonic()
        self.health.call_failed(error, now)
        if isinstance(error, ConnectFailed):
            self.primary.fail(error)
        elif self.health.call_error(now) and self.is_watched:
            # If listing fails too, the server stays down until it lists again.
            self.primary.lists.recheck()

    def failed(self, session: ServerSession, error: ServerError) -> None:
        if session is self.primary or isinstance(error, ConnectFailed):
            server = self.server.grant.server
            is_foreseen = server.overrides.require and may_be_about_credentials(error)
            if self.is_watched and not is_foreseen and str(error) != str(self.health.error):
                log.warning("server unavailable", server=server.name, reason=str(error))
            self.health.listing_failed(error, time.monotonic())
        if self._healing is None and any(map(self._needs_healing, (session, self.primary))):
            self._healing = spawn(self._heal())

    def reconnected(self, session: ServerSession) -> None:
        for affected in {session, *self.shared_sessions}:
            affected.lists.recheck()

    def listed(self, session: ServerSession, kind: Kind, is_news: bool) -> None:
        self.health.fast_failure = None
        changed, only = {kind.capability} if is_news else set(), session.owner
        speaks_for_all = session is self.primary or not self.is_watched
        if kind is listing.TOOLS and speaks_for_all and self.health.error:
            self.health.error, only = None, None
            if self.is_watched:
                log.info("server available", server=self.server.name)
            changed |= {"tools", *filter(self.offers, protocol.LIST_CHANGED.values())}
        for other in self if changed and only is None else ():
            if other is not session:
                other.lists.expire(announced=True)
        for capability in sorted(changed):
            self.server.announce(self, capability, only)

    def changed(self, session: ServerSession, capability: str) -> None:
        if session.owner:
            # The change may be this session's alone, or the notice may have reached no other.
            session.own_lists.add(capability)
            session.lists.expire(capability, announced=True)
            for shared in self.shared_sessions:
                shared.lists.expire(capability)
        else:
            for affected in self:
                affected.lists.expire(capability, announced=True)
        self.server.announce(self, capability, session.owner)

    def _shared(self, caller: Caller) -> ServerSession:
        known = self.primary.last_connection
        if not (caller.is_legacy and known and known.is_modern):
            return self.primary
        self._legacy = self._legacy or ServerSession(self, prefers_legacy=True)
        return self._legacy

    def _is_shaped_by(self, caller: Caller) -> bool:
        known = self.primary.last_connection
        return known is not None and caller.shapes_session(with_modern=known.is_modern)

    def _open_own(self, call: Call) -> ServerSession:
        self.server.make_room_for_session()
        caller = call.caller
        like = self._shared(caller).last_connection
        own = ServerSession(
            self,
            prefers_legacy=not (caller.is_modern and like and like.is_modern),
            owner=call.conversation,
            capabilities=caller.session_capabilities() if self._is_shaped_by(caller) else None,
            like=like,
        )
        if self.is_closed or (caller.has_ended and caller.has(call.conversation)):
            own.close()
        else:
            self.own[call.conversation] = own
        return own

    def _update_origin(self) -> bool:
        try:
            if self._origin:
                self._origin.use_headers(self.target.headers)
        except ServerError:
            return False
        return True

    def _is_kept_connected(self, session: ServerSession) -> bool:
        """Whether to reconnect in the background. The others reconnect when next needed."""
        return (session is self.primary and self.is_watched) or bool(session.notices.subscribers)

    def _needs_healing(self, session: ServerSession) -> bool:
        is_down = session.connection is None or (session is self.primary and self.health.error)
        return bool(is_down) and self._is_kept_connected(session)

    async def _heal(self) -> None:
        pause = 0.25
        try:
            while any(map(self._needs_healing, self)):
                error = self.health.error
                is_refused = error is not None and not health.may_pass(error)
                pause = min(pause * 2, REFUSED_HEAL_SECONDS if is_refused else HEAL_SECONDS)
                await asyncio.sleep(pause)
                with contextlib.suppress(ServerError):
                    for session in self if self.health.admits(time.monotonic()) else ():
                        if self._needs_healing(session):
                            await session.lists.fresh(listing.TOOLS)
        finally:
            self._healing = None
