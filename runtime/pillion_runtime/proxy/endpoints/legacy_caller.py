"""A legacy client's session with the proxy, over either transport, and the table of them."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Container
from typing import NamedTuple

from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy.caller import Caller
from pillion_runtime.proxy.conversation import Conversation
from pillion_runtime.proxy.endpoints.reply import Reply
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.running import Work
from pillion_runtime.proxy.http.stream import Stream
from pillion_runtime.proxy.servers.registry import ServerRegistry

MAX_SESSIONS = 512
MAX_CAPABILITIES_BYTES = 16 << 10


class InFlight(NamedTuple):
    """A request that has not been answered."""

    work: Work
    peer: Peer
    http: Http


class LegacyCaller(Caller):
    """Owns a client's session with the proxy: its stream, its requests and the open questions."""

    is_legacy = True

    def __init__(self, route: str | None) -> None:
        super().__init__(route, protocol.LEGACY[0], {})
        self.conversation = Conversation(self)
        self.id = secrets.token_urlsafe(24)
        # The GET stream. Over HTTP+SSE it carries the responses too.
        self.stream = Stream()
        self.is_event_source = False
        self.advertised: Container[str] = ()
        # The client's requests in flight, by id.
        self.requests: dict[bytes, InFlight] = {}
        self._ids = itertools.count(1)
        self._questions: dict[bytes, asyncio.Future[Message]] = {}

    @property
    def is_listening(self) -> bool:
        return self.stream.is_open

    @property
    def is_idle(self) -> bool:
        """Whether the client shows no sign of being there."""
        return not self.stream.is_open and all(r.http.give_way for r in self.requests.values())

    def notify(self, method: str, params: Fields) -> None:
        capability = protocol.LIST_CHANGED.get(method)
        if (capability and capability not in self.advertised) or not self.wants(method, params):
            return
        is_standing = capability or method == protocol.RESOURCE_UPDATED
        stream = self.stream if is_standing else self._outlet(self)
        stream.offer(wire.notification(method, revisions.notice(params)))

    async def ask(self, method: str, params: Fields) -> Fields:
        return await self.ask_on(self, method, params)

    async def ask_on(self, via: Peer, method: str, params: Fields) -> Fields:
        if protocol.CLIENT_METHODS.get(method) not in self.capabilities or self.has_ended:
            return await super().ask_on(via, method, params)
        if self._outlet(via).is_backed_up:
            raise RpcError(wire.INTERNAL_ERROR, "The client is not reading its requests")
        identifier = next(self._ids)
        answered = self._questions[b"%d" % identifier] = asyncio.Future()
        self.answered_at = math.inf
        self._outlet(via).put(wire.request(identifier, method, params))
        try:
            return (await answered).outcome()
        except asyncio.CancelledError:
            self._outlet(via).offer(
                wire.notification(protocol.CANCELLED, {"requestId": identifier})
            )
            raise
        finally:
            del self._questions[b"%d" % identifier]
            self.answered_at = math.inf if self._questions else time.monotonic()

    def take_answer(self, message: Message) -> None:
        answered = self._questions.get(bytes(message.id))
        if answered and not answered.done():
            answered.set_result(message)

    def _outlet(self, via: Peer) -> Stream:
        """The stream of the request that a message came with, else any that the client reads."""
        others = [] if self.stream.is_open else [r.peer for r in self.requests.values()]
        for peer in (via, *others):
            if isinstance(peer, Reply) and (stream := peer.stream()):
                return stream
        return self.stream


class LegacyCallers:
    """Clients rarely say goodbye, so a full table gives up the session that idled longest."""

    def __init__(self, registry: ServerRegistry) -> None:
        self._registry = registry
        self._by_id: dict[str, LegacyCaller] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    def open(self, route: str | None) -> LegacyCaller:
        if len(self._by_id) >= MAX_SESSIONS:
            oldest = next((session for session in self._by_id.values() if session.is_idle), None)
            if oldest is None:
                raise HttpError(429, f"The proxy has {MAX_SESSIONS} sessions in use, the most")
            self.end(oldest)
        session = LegacyCaller(route)
        self._by_id[session.id] = session
        return session

    def find(
        self, identifier: str, route: str | None, *, event_source: bool = False
    ) -> LegacyCaller:
        session = self._by_id.get(identifier)
        if session is None or session.route != route or session.is_event_source != event_source:
            raise HttpError(404, "Session not found; start a new one with initialize")
        self._by_id[identifier] = self._by_id.pop(identifier)
        return session

    def end(self, session: LegacyCaller) -> None:
        if self._by_id.pop(session.id, None):
            for request in session.requests.values():
                request.work.cancel()
            session.stream.end()
            self._registry.release(session)

    def end_all(self) -> None:
        for session in [*self._by_id.values()]:
            self.end(session)
