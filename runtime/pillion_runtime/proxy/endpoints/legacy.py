"""Serves legacy clients, over Streamable HTTP and over HTTP+SSE."""

import asyncio
from collections.abc import Mapping
from functools import partial
from urllib.parse import parse_qs

from pillion_core.background import spawn
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, sse, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_runtime.proxy.caller import OWN_HEADERS, Call, log_level
from pillion_runtime.proxy.calls import unrouted
from pillion_runtime.proxy.endpoints.legacy_caller import (
    MAX_CAPABILITIES_BYTES,
    InFlight,
    LegacyCaller,
    LegacyCallers,
)
from pillion_runtime.proxy.endpoints.reply import Reply
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.running import Outcome, Work
from pillion_runtime.proxy.http.stream import Stream
from pillion_runtime.proxy.methods import dispatch, offer
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.session import ServerSession

# A hang-up is no cancellation in this era. Still, nobody can get the answer any more.
ORPHAN_SECONDS = 600.0
SESSION_HEADER = b"mcp-session-id"
_LAST_WITH_BATCHES = "2025-03-26"
_ROOTS_CHANGED = "notifications/roots/list_changed"


class LegacyEndpoint:
    """Owns the legacy callers, and answers the methods that concern their sessions."""

    def __init__(self, registry: ServerRegistry) -> None:
        self.callers = LegacyCallers(registry)
        self._registry = registry
        self._running = registry.sidecar.running

    async def get(self, http: Http, route: str | None) -> None:
        self._running.check_room()
        if (identifier := http.header(SESSION_HEADER)) is None:
            await self._serve_event_source(http, route)
            return
        caller = self.callers.find(identifier, route)
        if caller.stream.is_open:
            caller.stream.end()
            caller.stream = Stream()
        stream = caller.stream
        await stream.serve(http)
        if caller.stream is stream:
            caller.stream = Stream()

    async def delete(self, http: Http, route: str | None) -> None:
        self.callers.end(self._caller_of(http, route))
        await http.respond(200)

    async def post(self, http: Http, route: str | None, body: Message | list[Message]) -> None:
        messages = body if isinstance(body, list) else [body]
        is_hello = isinstance(body, Message) and body.method == "initialize" and bool(body.id)
        caller = self._event_source_of(http, route)
        if caller is None:
            caller = self._open(route) if is_hello else self._caller_of(http, route)
        if isinstance(body, list) and caller.version > _LAST_WITH_BATCHES:
            raise wire.Malformed(f"Protocol version {caller.version} has no batches")
        requests = [message for message in messages if not self._absorb(caller, message)]
        if not requests:
            await http.respond(202)
        elif caller.is_event_source:
            self._running.enter(http)
            spawn(self._answer_on_stream(_Batch(caller, requests, body, http)))
            await http.respond(202)
        else:
            self._running.enter(http)
            try:
                await self._answer_in_reply(_Batch(caller, requests, body, http), is_hello)
            finally:
                self._running.leave(http)

    def _open(self, route: str | None) -> LegacyCaller:
        self._running.check_room()
        return self.callers.open(route)

    def _caller_of(self, http: Http, route: str | None) -> LegacyCaller:
        if (identifier := http.header(SESSION_HEADER)) is None:
            raise HttpError(400, "Mcp-Session-Id is missing; start a session with initialize")
        return self.callers.find(identifier, route)

    def _event_source_of(self, http: Http, route: str | None) -> LegacyCaller | None:
        query = http.query
        if query and (found := parse_qs(query.decode("latin-1")).get("sessionId")):
            return self.callers.find(found[0], route, event_source=True)
        return None

    async def _serve_event_source(self, http: Http, route: str | None) -> None:
        caller = self.callers.open(route)
        caller.is_event_source = True
        # Some clients send their headers with the GET alone, and the run is theirs throughout.
        own = http.headers.keys() & OWN_HEADERS
        caller.standing_headers = {name: http.headers[name] for name in own}
        endpoint = b"%b?sessionId=%b" % (http.raw_path, caller.id.encode())
        caller.stream.put_event(sse.frame(endpoint, b"endpoint"))
        try:
            await caller.stream.serve(http)
        finally:
            self.callers.end(caller)

    def _absorb(self, caller: LegacyCaller, message: Message) -> bool:
        """Acts on a message that needs no answer. False for a request."""
        if message.method is None:
            caller.take_answer(message)
        elif message.id:
            return False
        elif message.method == protocol.CANCELLED:
            identifier = bytes((message.params or {}).get("requestId", wire.ABSENT))
            if request := caller.requests.get(identifier):
                request.work.cancel()
        elif message.method == _ROOTS_CHANGED:
            for own in self._server_sessions(caller):
                if own.connection:
                    own.connection.tell(wire.notification(_ROOTS_CHANGED))
        return True

    def _server_sessions(self, caller: LegacyCaller) -> list[ServerSession]:
        """The sessions with servers that speak to this client alone."""
        accounts = self._registry.accounts(caller)
        return [own for a in accounts for owner, own in a.own.items() if owner.client is caller]

    async def _answer_in_reply(self, batch: "_Batch", is_hello: bool) -> None:
        reply = Reply(batch.http, batch.caller, partial(self._abandon, batch))
        if is_hello:
            reply.headers = ((SESSION_HEADER, batch.caller.id.encode()),)
        await reply.finish(await self._answer(batch, reply))

    def _abandon(self, batch: "_Batch") -> None:
        if batch.timer is None:
            batch.timer = asyncio.get_running_loop().call_later(ORPHAN_SECONDS, batch.cancel)
            self._running.abandon(batch.http, batch.cancel)

    async def _answer_on_stream(self, batch: "_Batch") -> None:
        try:
            if response := await self._answer(batch, batch.caller):
                batch.caller.stream.put(response)
                del response
                await batch.caller.stream.flushed()
        finally:
            batch.http.allowance.release()
            self._running.leave(batch.http)

    async def _answer(self, batch: "_Batch", peer: Peer) -> bytes | None:
        responses, size = [], 0
        for message in batch.requests:
            key, caller = bytes(message.id), batch.caller
            if caller.has_ended:
                break
            work = batch.work = Work()
            caller.requests[key] = entry = InFlight(work, peer, batch.http)
            try:
                if size > wire.MAX_MESSAGE_BYTES:
                    refusal = wire.Malformed("The batch's answers are too large together")
                    unrouted.turned_away(
                        self._registry, batch.http, caller.route, [message], refusal
                    )
                    outcome: Outcome = refusal
                else:
                    outcome = await work.outcome(partial(self._handle, batch, message, peer))
            finally:
                if caller.requests.get(key) is entry:
                    del caller.requests[key]
            if outcome is not None:
                responses.append(wire.response(message.id, outcome))
                size += len(responses[-1])
        if batch.timer:
            batch.timer.cancel()
        if batch.is_array and responses:
            return b"[%b]" % b",".join(responses)
        return responses[0] if responses else None

    async def _handle(self, batch: "_Batch", message: Message, peer: Peer) -> Mapping[str, object]:
        caller = batch.caller
        call = unrouted.call_of(self._registry, caller, message, batch.http, peer)
        if message.method == "initialize":
            return await self._initialize(caller, call)
        if message.method == "ping":
            return {}
        if message.method == "logging/setLevel":
            caller.log_level = log_level(call.params, "level")
            for own in self._server_sessions(caller):
                own.ask_for_logs(caller)
            return {}
        return await dispatch.answer(self._registry, call)

    async def _initialize(self, caller: LegacyCaller, call: Call) -> Mapping[str, object]:
        if caller in self._registry.listeners:
            raise RpcError(wire.INVALID_REQUEST, "The session is already initialized")
        asked = call.text("protocolVersion")
        capabilities = bytes(call.params.get("capabilities", b"{}"))
        if len(capabilities) > MAX_CAPABILITIES_BYTES:
            raise RpcError(wire.INVALID_PARAMS, "The capabilities are larger than 16 KiB")
        caller.version = asked if asked in protocol.LEGACY else protocol.LEGACY[-1]
        caller.declare(wire.strict_object(capabilities, "capabilities", known=()))
        offered = await offer.describe(self._registry, call)
        caller.advertised = offered.capabilities
        if not caller.has_ended:
            self._registry.add_listener(call)
        hello = {"protocolVersion": caller.version, "serverInfo": protocol.IMPLEMENTATION}
        return {**hello, **offered.fields()}


class _Batch:
    """The requests of one POST: nearly always one. They are answered in order."""

    def __init__(
        self,
        caller: LegacyCaller,
        requests: list[Message],
        body: Message | list[Message],
        http: Http,
    ) -> None:
        self.caller = caller
        self.requests = requests
        self.is_array = isinstance(body, list)
        self.http = http
        self.work: Work | None = None
        # Runs from the moment at which the client hangs up.
        self.timer: asyncio.TimerHandle | None = None

    def cancel(self) -> None:
        del self.requests[:]
        if self.work:
            self.work.cancel()
