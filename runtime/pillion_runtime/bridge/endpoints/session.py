"""A legacy client's session, and the process that serves it.

A session has a process of its own, which sees the client's own handshake. There are two exceptions,
which use the common process. With `--shared`, every session does. And each of Pillion's sidecars
keeps a session only to list tools, so such a session stays there until it asks for anything else.
"""

import asyncio
import secrets
import time

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.bridge.endpoints.reply import put
from pillion_runtime.bridge.link import Call, Link, Outlet
from pillion_runtime.bridge.pool import INITIALIZED, Pool, StartFailed
from pillion_runtime.bridge.settings import Settings
from pillion_runtime.proxy.http.exchange import HttpError
from pillion_runtime.proxy.http.stream import Stream

# Of any kind; the number that have their own process is a setting.
MAX_SESSIONS = 2048
MAX_SUBSCRIPTIONS = 1024
MAX_URI_BYTES = 8 << 10
_HARMLESS = frozenset(
    ("ping", "tools/list", "prompts/list", "resources/list", "resources/templates/list")
)
_SUBSCRIBE, _UNSUBSCRIBE = "resources/subscribe", "resources/unsubscribe"


class Session:
    """Owns one client's calls in flight, and its stream for what belongs to no call."""

    def __init__(self, sessions: "Sessions", offer: Fields) -> None:
        self.id = secrets.token_urlsafe(24)
        self.version = ""
        self.stream = Stream()
        # By the client's own id.
        self.calls: dict[bytes, Call] = {}
        # The number of HTTP requests in progress, and when the last one ended.
        self.requests = 0
        self.used_at = time.monotonic()
        self.has_ended = False
        self.link: Link | None = None
        self._sessions = sessions
        self._offer = offer
        self._moving: asyncio.Task[Link] | None = None
        # Kept only on a shared process, which cannot tell its subscribers apart.
        self._uris: set[str] = set()

    async def open(self) -> Fields:
        """Gets a process, and returns its answer to the handshake."""
        if self._sessions.is_shared or _is_pillion_listing(self._offer):
            link = await self._sessions.pool.legacy.get()
            self._attach(link)
        else:
            link = await self._take_process()
        self.version = wire.read(link.hello, "protocolVersion", str) or ""
        asked = wire.read(self._offer, "protocolVersion", str)
        if not link.is_private and asked in protocol.LEGACY and asked < self.version:
            self.version = asked
            return {**link.hello, "protocolVersion": wire.raw(asked)}
        return link.hello

    async def request(self, message: Message, outlet: Outlet) -> Fields | RpcError | None:
        """The server's answer, or None if the client cancelled the request."""
        link, method = self.link, message.method or ""
        if link and not link.is_private and method not in _HARMLESS:
            if not self._sessions.is_shared:
                link = await self._move()
            elif self._answers_itself(link, message):
                return {}
        if link is None or self.has_ended:
            raise unknown_session()
        key = bytes(message.id)
        call = self.calls[key] = link.send(message, outlet)
        try:
            outcome = await call.answer
        finally:
            if self.calls.get(key) is call:
                del self.calls[key]
        if isinstance(outcome, dict) and not link.is_private:
            return revisions.result(outcome, method, self.version)
        return outcome

    def take(self, message: Message) -> None:
        """Acts on a client's notification, or on its answer to a request of the server's."""
        if message.method == protocol.CANCELLED:
            self.cancel(bytes((message.params or {}).get("requestId", wire.ABSENT)))
        elif self.link and self.link.is_private:
            self.link.pass_on(message)

    def cancel(self, key: bytes) -> None:
        if call := self.calls.get(key):
            call.cancel()

    def hear(self, message: Message) -> None:
        link, method, params = self.link, message.method or "", message.params or {}
        assert link
        if message.id and message.id != wire.NULL:
            if not self._deliver(wire.request(message.id, method, params), may_drop=False):
                refusal = RpcError(wire.INTERNAL_ERROR, "The client is not reading its stream")
                link.write(wire.response(message.id, refusal))
        elif method in protocol.LIST_CHANGED:
            self.stream.offer(wire.notification(method, params))
        elif method == protocol.RESOURCE_UPDATED:
            # A server may report a change to a part of the resource that was subscribed to.
            uri = wire.read(params, "uri", str) or ""
            if link.is_private or uri.startswith(tuple(self._uris)):
                self.stream.offer(wire.notification(method, params))
        elif link.is_private:
            self._deliver(wire.notification(method, params), may_drop=True)

    def end(self) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        self._sessions.forget(self)
        self.stream.end()
        if link := self.link:
            link.audience.discard(self)
            if link.is_private:
                link.close()
        for call in list(self.calls.values()):
            call.cancel()

    def _deliver(self, message: bytes, *, may_drop: bool) -> bool:
        """stdio does not say which call a message belongs to, so one call's stream is used only
        if no other could be meant, or if the client has no standing stream."""
        calls = list(self.calls.values())
        acting = [call for call in calls if call.method in protocol.INTERRUPTIBLE]
        if self.stream.is_open:
            calls = acting if len(acting) == 1 else []
        for call in reversed(acting if calls and acting else calls):
            if call.outlet and call.outlet.send(message, may_drop=may_drop):
                return True
        return put(self.stream, message, may_drop=may_drop)

    def _attach(self, link: Link) -> None:
        if self.link:
            self.link.audience.discard(self)
        self.link = link
        link.audience.add(self)
        if link.ending:
            self.end()

    async def _take_process(self) -> Link:
        self._sessions.reserve_process(self)
        try:
            link = await self._sessions.pool.private_link(self._offer)
        except RpcError as error:
            self._sessions.with_process.discard(self)
            if isinstance(error, StartFailed):
                log.warning("a session got no process", error=error.message)
            raise
        if self.has_ended:
            link.close()
            raise unknown_session()
        self._attach(link)
        return link

    async def _move(self) -> Link:
        async def move() -> Link:
            try:
                link = await self._take_process()
            except StartFailed:
                # The sidecar hands this answer to its agent, who may not see the server's stderr.
                raise StartFailed("The server did not start; the bridge's log says why") from None
            link.write(INITIALIZED)
            return link

        if self._moving is None or self._moving.done():
            self._moving = spawn(move())
        return await asyncio.shield(self._moving)

    def _answers_itself(self, link: Link, message: Message) -> bool:
        """Whether the request would change a shared process for the other sessions too."""
        if message.method not in (_SUBSCRIBE, _UNSUBSCRIBE):
            return message.method == "logging/setLevel"
        if (uri := wire.read(message.params or {}, "uri", str)) is None:
            return False
        if message.method == _UNSUBSCRIBE:
            self._uris.discard(uri)
            return any(isinstance(other, Session) and uri in other._uris for other in link.audience)
        if len(self._uris) >= MAX_SUBSCRIPTIONS or len(uri) > MAX_URI_BYTES:
            raise RpcError(
                wire.INVALID_PARAMS,
                f"A client may subscribe to {MAX_SUBSCRIPTIONS} URIs of {MAX_URI_BYTES >> 10} KiB",
            )
        self._uris.add(uri)
        return False


class Sessions:
    """Owns the open sessions, and keeps their number and their idle time within the limits."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self.pool = pool
        self.is_shared = settings.is_shared
        self.with_process: set[Session] = set()
        self._settings = settings
        self._by_id: dict[str, Session] = {}

    def add(self, offer: Fields) -> Session:
        if len(self._by_id) >= MAX_SESSIONS:
            _end_least_used(set(self._by_id.values()), f"{MAX_SESSIONS} clients")
        session = Session(self, offer)
        self._by_id[session.id] = session
        return session

    def find(self, identifier: str) -> Session:
        if (session := self._by_id.get(identifier)) is None:
            raise unknown_session()
        return session

    def reserve_process(self, session: Session) -> None:
        if len(self.with_process) >= (most := self._settings.max_sessions):
            _end_least_used(self.with_process, f"{most} clients with a process of their own")
        self.with_process.add(session)

    def forget(self, session: Session) -> None:
        del self._by_id[session.id]
        self.with_process.discard(session)

    def end_idle(self) -> None:
        oldest = time.monotonic() - self._settings.idle_seconds
        for session in list(self._by_id.values()):
            if not session.requests and session.used_at < oldest:
                session.end()


def unknown_session() -> HttpError:
    return HttpError(404, "The session has ended; start another with initialize")


def _end_least_used(sessions: set[Session], limit: str) -> None:
    unused = [session for session in sessions if not session.requests]
    if not unused:
        log.warning("a client was refused", limit=limit)
        raise HttpError(429, f"The bridge serves {limit}, the most", ((b"retry-after", b"1"),))
    log.warning("ending the longest unused session to make room", limit=limit)
    min(unused, key=lambda session: session.used_at).end()


def _is_pillion_listing(offer: Fields) -> bool:
    """Whether this is the handshake that the bridge itself gave the common process."""
    client = wire.read(offer, "clientInfo", Fields) or {}
    return (
        wire.read(client, "name", str) == protocol.IMPLEMENTATION["name"]
        and wire.read(offer, "capabilities", Fields) == {}
    )
