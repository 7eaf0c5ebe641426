"""Serves modern clients. Each request stands alone, and hanging up cancels it."""

import asyncio
import contextlib
import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw

from pillion_core.background import spawn
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy.caller import Call, Caller, log_level, meta_of
from pillion_runtime.proxy.calls import unrouted
from pillion_runtime.proxy.endpoints.legacy_caller import MAX_CAPABILITIES_BYTES, MAX_SESSIONS
from pillion_runtime.proxy.endpoints.reply import Reply
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.running import Work
from pillion_runtime.proxy.http.stream import Stream
from pillion_runtime.proxy.methods import dispatch, offer, resources
from pillion_runtime.proxy.servers.notices import MAX_SUBSCRIPTIONS
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

if TYPE_CHECKING:
    from pillion_runtime.proxy.endpoints.held_calls import HeldCalls
    from pillion_runtime.proxy.methods.tasks.notices import Watch

MAX_LISTEN_BYTES = 128 << 10
VERSION_HEADER = b"mcp-protocol-version"
_STATUSES = {
    wire.METHOD_NOT_FOUND: 404,
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}


class Subscription(Caller):
    """A `subscriptions/listen` stream."""

    def __init__(self, route: str | None, identifier: Raw, capabilities: Fields) -> None:
        super().__init__(route, protocol.MODERN, capabilities)
        self.id = identifier.copy()
        self.stream = Stream()
        self.methods: set[str] = set()
        self.watches: list[Watch] = []

    def notify(self, method: str, params: Fields) -> None:
        if method in self.methods:
            self.stream.offer(wire.notification(method, revisions.notice(params, self.id)))

    async def tell_of_task(self, state: Fields) -> None:
        """Unlike other notices it is never dropped, since a task's last state comes only once."""
        self.stream.put(wire.notification(protocol.TASK_CHANGED, revisions.notice(state, self.id)))
        await self.stream.flushed()

    def end(self) -> None:
        self.stream.put(
            wire.response(self.id, revisions.notice({"resultType": revisions.COMPLETE}, self.id))
        )
        self.stream.end()


class ModernEndpoint:
    """Owns the listen streams, and answers the methods that only this era has."""

    def __init__(self, registry: ServerRegistry) -> None:
        self.subscriptions: set[Subscription] = set()
        self._registry = registry
        self._running = registry.sidecar.running

    async def post(self, http: Http, route: str | None, message: Message) -> None:
        if message.method is None:
            raise wire.Malformed(f"A client of {protocol.MODERN} sends no responses")
        if not message.id:
            await http.respond(202)
            return
        meta = meta_of(message)
        caller = Caller(route, protocol.MODERN, _check_envelope(http, message, meta))
        if protocol.LOG_LEVEL_KEY in meta:
            caller.log_level = log_level(meta, protocol.LOG_LEVEL_KEY)
        if message.method == "subscriptions/listen":
            subscription = Subscription(route, message.id, caller.capabilities)
            call = self._call(subscription, message, meta, http, subscription)
            await self._listen(http, subscription, call)
            return
        self._running.enter(http)
        try:
            work = Work()
            reply = Reply(http, caller, work.cancel)
            outcome = await work.outcome(
                lambda: self._handle(self._call(caller, message, meta, http, reply))
            )
            status = status_of(outcome) if isinstance(outcome, RpcError) else 200
            response = None if outcome is None else wire.response(message.id, outcome)
            del outcome
            await reply.finish(response, status)
        finally:
            self._running.leave(http)

    def _call(self, caller: Caller, message: Message, meta: Fields, http: Http, peer: Peer) -> Call:
        call = unrouted.call_of(self._registry, caller, message, http, peer, meta)
        if caller.shapes_session(with_modern=False):
            declared = wire.encode(caller.session_capabilities())
            if len(declared) > MAX_CAPABILITIES_BYTES:
                raise RpcError(wire.INVALID_PARAMS, "The capabilities are larger than 16 KiB")
            # A session's capabilities are fixed, and requests that differ in them come from
            # different clients.
            if call.conversation.is_anonymous:
                digest = hashlib.sha256(declared).digest()
                call.conversation = self._registry.conversations.anonymous_with(digest)
        return call

    @cached_property
    def _held_calls(self) -> "HeldCalls":
        from pillion_runtime.proxy.endpoints.held_calls import HeldCalls

        return HeldCalls(self._registry)

    async def _handle(self, call: Call) -> Mapping[str, object]:
        if call.method == "server/discover":
            offered = await offer.describe(self._registry, call)
            versions = protocol.LEGACY if self._needs_session(call) else [protocol.MODERN]
            return {"supportedVersions": versions, **offered.fields(), **revisions.UNCACHEABLE}
        if call.method in dispatch.LEGACY_ONLY:
            raise dispatch.not_found(call.method)
        may_be_asked = call.caller.takes_requests or "requestState" in call.params
        if may_be_asked and call.method in protocol.INTERRUPTIBLE:
            return await self._held_calls.answer(call)
        return await dispatch.answer(self._registry, call)

    def _needs_session(self, call: Call) -> bool:
        """Whether to steer the client to `initialize`, which tells it apart from other clients."""
        if not call.conversation.is_anonymous:
            return False
        # Node's fetch sends this header. The TypeScript SDK asks only if its user has opted in to
        # this era, and fails if it was pinned to it and is not offered it.
        if b"sec-fetch-mode" in call.http.headers:
            return False
        accounts = [s.account_for(call) for s in self._registry.in_scope(call.caller)]
        return not (accounts and all(account.is_known_stateless for account in accounts))

    async def _listen(self, http: Http, subscription: Subscription, call: Call) -> None:
        self._running.check_room()
        if len(self.subscriptions) >= MAX_SESSIONS:
            raise HttpError(429, f"The proxy has {MAX_SESSIONS} listen streams open, the most")
        if http.size > MAX_LISTEN_BYTES:
            raise HttpError(413, f"A listen request may have {MAX_LISTEN_BYTES >> 10} KiB")
        self.subscriptions.add(subscription)
        watching: list[asyncio.Task[None]] = []
        try:
            accepted = await self._accept(subscription, call)
            params = revisions.notice({"notifications": wire.raw(accepted)}, subscription.id)
            subscription.stream.put(wire.notification(protocol.ACKNOWLEDGED, params))
            subscription.methods = {protocol.RESOURCE_UPDATED} | {
                method
                for method, name in protocol.LIST_CHANGED.items()
                if f"{name}ListChanged" in accepted
            }
            self._registry.add_listener(call)
            watching += (spawn(w.run(subscription.tell_of_task)) for w in subscription.watches)
            await subscription.stream.serve(http)
        finally:
            for each in watching:
                each.cancel()
            self.subscriptions.remove(subscription)
            self._registry.release(subscription)

    async def _accept(self, subscription: Subscription, call: Call) -> dict[str, object]:
        """The part of the client's filter that can be honoured."""
        wanted = wire.read(call.params, "notifications", Fields)
        uris = wire.read(wanted or {}, "resourceSubscriptions", list[str]) or []
        if wanted is None or len(uris) > MAX_SUBSCRIPTIONS:
            raise RpcError(
                wire.INVALID_PARAMS,
                f"notifications must be an object, with up to {MAX_SUBSCRIPTIONS} URIs",
            )
        await offer.describe(self._registry, call)
        keys = (f"{name}ListChanged" for name in protocol.LIST_CHANGED.values())
        accepted: dict[str, object] = {key: True for key in keys if wire.read(wanted, key, bool)}
        if wanted.get("taskIds", wire.NULL) != wire.NULL:
            from pillion_runtime.proxy.methods.tasks import notices

            subscription.watches = notices.watches(self._registry, call, wanted)
            accepted["taskIds"] = [i for watch in subscription.watches for i in watch.identifiers]
        by_server: dict[Server, list[str]] = {}
        for uri in dict.fromkeys(uris):
            with contextlib.suppress(RpcError):
                server = await resources.owner(self._registry, call, uri)
                by_server.setdefault(server, []).append(uri)
        subscribed = []
        for server, own in by_server.items():
            if server.account_for(call).offers("resources", "subscribe"):
                with contextlib.suppress(RpcError):
                    await resources.subscribe_to(call, server, own)
                    subscribed += own
        return {**accepted, "resourceSubscriptions": subscribed} if subscribed else accepted


def status_of(error: RpcError) -> int:
    return _STATUSES.get(error.code, error.status)


def _check_envelope(http: Http, message: Message, meta: Fields) -> Fields:
    """Holds the headers to the body, and returns the client's capabilities."""
    version = wire.read(meta, protocol.VERSION_KEY, str)
    capabilities = wire.read(meta, protocol.CAPABILITIES_KEY, Fields)
    if version is None or capabilities is None:
        raise wire.Malformed(
            f"params._meta needs {protocol.VERSION_KEY} and {protocol.CAPABILITIES_KEY}",
            wire.INVALID_PARAMS,
        )
    if http.header(VERSION_HEADER) != version:
        raise _mismatch("MCP-Protocol-Version")
    if http.header(b"mcp-method") != message.method:
        raise _mismatch("Mcp-Method")
    if key := protocol.name_key(message.method, has_header=b"mcp-name" in http.headers):
        name = wire.read(message.params or {}, key, str)
        if name is not None and protocol.from_header(http.header(b"mcp-name")) != name:
            raise _mismatch("Mcp-Name")
    if version != protocol.MODERN:
        raise RpcError(
            protocol.UNSUPPORTED_VERSION,
            "Unsupported protocol version",
            {"supported": [protocol.MODERN], "requested": version},
        )
    return capabilities


def _mismatch(header: str) -> RpcError:
    return RpcError(protocol.HEADER_MISMATCH, f"The header {header} does not match the body")
