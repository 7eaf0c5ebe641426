"""Serves legacy clients, over Streamable HTTP and over HTTP+SSE."""

import asyncio
from collections.abc import Mapping
from functools import partial
from urllib.parse import parse_qs

from pillion_core.background import spawn
from pillion_core.client.connection import Peer
from pillion_core.mcp import protocol, sse, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_runtime.proxy import methods
from pillion_runtime.proxy.client import OVERRIDES_HEADER, Inbound, log_level, meta_of
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.running import Outcome, Running, Work
from pillion_runtime.proxy.http.stream import Stream
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.reply import Reply
from pillion_runtime.proxy.session import Session, Sessions

# A hang-up is no cancellation in this era. Still, nobody can get the answer any more.
ORPHAN_SECONDS = 600.0
MAX_CAPABILITIES_BYTES = 16 << 10
SESSION_HEADER = b"mcp-session-id"
_LAST_WITH_BATCHES = "2025-03-26"
_ROOTS_CHANGED = "notifications/roots/list_changed"


class LegacyEndpoint:
    def __init__(self, hub: Hub, running: Running) -> None:
        self.sessions = Sessions(hub)
        self._hub = hub
        self._running = running

    async def get(self, http: Http, route: str | None) -> None:
        self._running.check_room()
        if (identifier := http.header(SESSION_HEADER)) is None:
            await self._serve_event_source(http, route)
            return
        session = self.sessions.find(identifier, route)
        if session.stream.is_open:
            session.stream.end()
            session.stream = Stream()
        stream = session.stream
        await stream.serve(http)
        if session.stream is stream:
            session.stream = Stream()

    async def delete(self, http: Http, route: str | None) -> None:
        self.sessions.end(self._session_of(http, route))
        await http.respond(200)

    async def post(self, http: Http, route: str | None, body: Message | list[Message]) -> None:
        messages = body if isinstance(body, list) else [body]
        is_hello = isinstance(body, Message) and body.method == "initialize" and bool(body.id)
        session = self._event_source_of(http, route)
        if session is None:
            session = self._open(route) if is_hello else self._session_of(http, route)
        if isinstance(body, list) and session.version > _LAST_WITH_BATCHES:
            raise wire.Malformed(f"Protocol version {session.version} has no batches")
        requests = [message for message in messages if not self._absorb(session, message)]
        if not requests:
            await http.respond(202)
        elif session.is_event_source:
            self._running.enter(http)
            spawn(self._answer_on_stream(_Batch(session, requests, body, http)))
            await http.respond(202)
        else:
            self._running.enter(http)
            try:
                await self._answer_in_reply(_Batch(session, requests, body, http), is_hello)
            finally:
                self._running.leave(http)

    def _open(self, route: str | None) -> Session:
        self._running.check_room()
        return self.sessions.open(route)

    def _session_of(self, http: Http, route: str | None) -> Session:
        if (identifier := http.header(SESSION_HEADER)) is None:
            raise HttpError(400, "Mcp-Session-Id is missing; start a session with initialize")
        return self.sessions.find(identifier, route)

    def _event_source_of(self, http: Http, route: str | None) -> Session | None:
        query = http.scope["query_string"]
        if query and (found := parse_qs(query.decode("latin-1")).get("sessionId")):
            return self.sessions.find(found[0], route, event_source=True)
        return None

    async def _serve_event_source(self, http: Http, route: str | None) -> None:
        session = self.sessions.open(route)
        session.is_event_source = True
        # Some clients send their headers with the GET alone, and the run is theirs throughout.
        session.standing_overrides = http.headers.get(OVERRIDES_HEADER)
        endpoint = b"%b?sessionId=%b" % (http.scope["raw_path"], session.id.encode())
        session.stream.put_event(sse.frame(endpoint, b"endpoint"))
        try:
            await session.stream.serve(http)
        finally:
            self.sessions.end(session)

    def _absorb(self, session: Session, message: Message) -> bool:
        """Acts on a message that needs no answer. False for a request."""
        if message.method is None:
            session.take_answer(message)
        elif message.id:
            return False
        elif message.method == protocol.CANCELLED:
            identifier = bytes((message.params or {}).get("requestId", wire.ABSENT))
            if request := session.requests.get(identifier):
                request[0].cancel()
        elif message.method == _ROOTS_CHANGED:
            for backend in self._hub.backends(session):
                if (own := backend.own_upstream(session)) and own.link:
                    own.link.tell(wire.notification(_ROOTS_CHANGED))
        return True

    async def _answer_in_reply(self, batch: "_Batch", is_hello: bool) -> None:
        reply = Reply(batch.http, batch.session, batch.orphan)
        if is_hello:
            reply.headers = ((SESSION_HEADER, batch.session.id.encode()),)
        await reply.finish(await self._answer(batch, reply))

    async def _answer_on_stream(self, batch: "_Batch") -> None:
        try:
            if response := await self._answer(batch, batch.session):
                batch.session.stream.put(response)
                del response
                await batch.session.stream.flushed()
        finally:
            batch.http.allowance.release()
            self._running.leave(batch.http)

    async def _answer(self, batch: "_Batch", peer: Peer) -> bytes | None:
        responses, size = [], 0
        for message in batch.requests:
            key, session = bytes(message.id), batch.session
            if session.has_ended:
                break
            work = batch.work = Work()
            session.requests[key] = entry = (work, peer)
            try:
                if size > wire.MAX_MESSAGE_BYTES:
                    outcome: Outcome = wire.Malformed("The batch's answers are too large together")
                else:
                    outcome = await work.outcome(partial(self._handle, batch, message, peer))
            finally:
                if session.requests.get(key) is entry:
                    del session.requests[key]
            if outcome is not None:
                responses.append(wire.response(message.id, outcome))
                size += len(responses[-1])
        batch.settle()
        if batch.is_array and responses:
            return b"[%b]" % b",".join(responses)
        return responses[0] if responses else None

    async def _handle(self, batch: "_Batch", message: Message, peer: Peer) -> Mapping[str, object]:
        session = batch.session
        inbound = Inbound.of(session, message, meta_of(message), batch.http, peer)
        if message.method == "initialize":
            return await self._initialize(session, inbound)
        if message.method == "ping":
            return {}
        if message.method == "logging/setLevel":
            session.log_level = log_level(inbound.params, "level")
            for backend in self._hub.backends(session):
                for upstream in backend:
                    if session is upstream.owner or session in upstream.sessions:
                        upstream.change_log_level()
            return {}
        return await methods.answer(self._hub, inbound)

    async def _initialize(self, session: Session, inbound: Inbound) -> Mapping[str, object]:
        if session in self._hub.listeners:
            raise RpcError(wire.INVALID_REQUEST, "The session is already initialized")
        asked = inbound.text("protocolVersion")
        capabilities = bytes(inbound.params.get("capabilities", b"{}"))
        if len(capabilities) > MAX_CAPABILITIES_BYTES:
            raise RpcError(wire.INVALID_PARAMS, "The capabilities are larger than 16 KiB")
        session.version = asked if asked in protocol.LEGACY else protocol.LEGACY[-1]
        session.declare(wire.strict_object(capabilities, "capabilities", known=()))
        session.overrides = inbound.overrides
        offer = await methods.describe(self._hub, inbound)
        session.advertised = offer.capabilities
        if not session.has_ended:
            self._hub.listeners.add(session)
        hello = {"protocolVersion": session.version, "serverInfo": protocol.IMPLEMENTATION}
        return {**hello, **offer.fields()}


class _Batch:
    """The requests of one POST: nearly always one. They are answered in order."""

    def __init__(
        self,
        session: Session,
        requests: list[Message],
        body: Message | list[Message],
        http: Http,
    ) -> None:
        self.session = session
        self.requests = requests
        self.is_array = isinstance(body, list)
        self.http = http
        self.work: Work | None = None
        self._orphaned: asyncio.TimerHandle | None = None

    def orphan(self) -> None:
        if self._orphaned is None:
            self._orphaned = asyncio.get_running_loop().call_later(ORPHAN_SECONDS, self._cancel)

    def settle(self) -> None:
        if self._orphaned:
            self._orphaned.cancel()

    def _cancel(self) -> None:
        del self.requests[:]
        if self.work:
            self.work.cancel()
