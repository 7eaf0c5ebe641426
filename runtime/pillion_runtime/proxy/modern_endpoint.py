"""Serves modern clients. Each request stands alone, and hanging up cancels it."""

import contextlib
from collections.abc import Mapping

from msgspec import Raw

from pillion_core.client.connection import NOBODY, Peer
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy import methods, resources
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.client import Client, Inbound, log_level, meta_of
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.running import Running, Work
from pillion_runtime.proxy.http.stream import Stream
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.notices import MAX_SUBSCRIPTIONS
from pillion_runtime.proxy.reply import Reply
from pillion_runtime.proxy.session import MAX_SESSIONS

MAX_LISTEN_BYTES = 128 << 10
VERSION_HEADER = b"mcp-protocol-version"
_STATUSES = {
    wire.METHOD_NOT_FOUND: 404,
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}


class Caller(Client):
    """The sender of one request. What a session of its own says goes with the reply."""

    reply: Peer = NOBODY

    def notify(self, method: str, params: Fields) -> None:
        if method == protocol.LOG_MESSAGE:
            self.reply.notify(method, params)


class Subscription(Client):
    """A `subscriptions/listen` stream."""

    def __init__(self, route: str | None, identifier: Raw) -> None:
        super().__init__(route, protocol.MODERN, {})
        self.id = identifier.copy()
        self.stream = Stream()
        self.methods: set[str] = set()

    def notify(self, method: str, params: Fields) -> None:
        if method in self.methods:
            self.stream.offer(wire.notification(method, revisions.notice(params, self.id)))

    def end(self) -> None:
        self.stream.put(
            wire.response(self.id, revisions.notice({"resultType": revisions.COMPLETE}, self.id))
        )
        self.stream.end()


class ModernEndpoint:
    def __init__(self, hub: Hub, running: Running) -> None:
        self.subscriptions: set[Subscription] = set()
        self._hub = hub
        self._running = running

    async def post(self, http: Http, route: str | None, message: Message) -> None:
        if message.method is None:
            raise wire.Malformed(f"A client of {protocol.MODERN} sends no responses")
        if not message.id:
            await http.respond(202)
            return
        meta = meta_of(message)
        client = Caller(route, protocol.MODERN, _check_envelope(http, message, meta))
        if protocol.LOG_LEVEL_KEY in meta:
            client.log_level = log_level(meta, protocol.LOG_LEVEL_KEY)
        if message.method == "subscriptions/listen":
            subscription = Subscription(route, message.id)
            inbound = Inbound.of(subscription, message, meta, http, subscription)
            await self._listen(http, subscription, inbound)
            return
        self._running.enter(http)
        try:
            work = Work()
            reply = client.reply = Reply(http, client, work.cancel)
            outcome = await work.outcome(
                lambda: self._handle(Inbound.of(client, message, meta, http, reply))
            )
            status = status_of(outcome) if isinstance(outcome, RpcError) else 200
            response = None if outcome is None else wire.response(message.id, outcome)
            del outcome
            await reply.finish(response, status)
        finally:
            self._running.leave(http)
            client.reply = NOBODY
            if client.has_own_sessions:
                self._hub.release(client)

    async def _handle(self, inbound: Inbound) -> Mapping[str, object]:
        if inbound.method == "server/discover":
            offer = await methods.describe(self._hub, inbound)
            return {
                "supportedVersions": [protocol.MODERN],
                **offer.fields(),
                **revisions.UNCACHEABLE,
            }
        if inbound.method in methods.LEGACY_ONLY:
            raise methods.not_found(inbound.method)
        return await methods.answer(self._hub, inbound)

    async def _listen(self, http: Http, subscription: Subscription, inbound: Inbound) -> None:
        self._running.check_room()
        if len(self.subscriptions) >= MAX_SESSIONS:
            raise HttpError(429, f"The proxy has {MAX_SESSIONS} listen streams open, the most")
        if http.size > MAX_LISTEN_BYTES:
            raise HttpError(413, f"A listen request may have {MAX_LISTEN_BYTES >> 10} KiB")
        self.subscriptions.add(subscription)
        try:
            accepted = await self._accept(subscription, inbound)
            params = revisions.notice({"notifications": wire.raw(accepted)}, subscription.id)
            subscription.stream.put(wire.notification(protocol.ACKNOWLEDGED, params))
            subscription.overrides = inbound.overrides
            subscription.methods = {protocol.RESOURCE_UPDATED} | {
                method
                for method, name in protocol.LIST_CHANGED.items()
                if f"{name}ListChanged" in accepted
            }
            self._hub.listeners.add(subscription)
            await subscription.stream.serve(http)
        finally:
            self.subscriptions.remove(subscription)
            self._hub.release(subscription)

    async def _accept(self, subscription: Subscription, inbound: Inbound) -> dict[str, object]:
        """The part of the client's filter that can be honoured."""
        wanted = wire.read(inbound.params, "notifications", Fields)
        uris = wire.read(wanted or {}, "resourceSubscriptions", list[str]) or []
        if wanted is None or len(uris) > MAX_SUBSCRIPTIONS:
            raise RpcError(
                wire.INVALID_PARAMS,
                f"notifications must be an object, with up to {MAX_SUBSCRIPTIONS} URIs",
            )
        await methods.describe(self._hub, inbound)
        keys = (f"{name}ListChanged" for name in protocol.LIST_CHANGED.values())
        accepted: dict[str, object] = {key: True for key in keys if wire.read(wanted, key, bool)}
        by_backend: dict[Backend, list[str]] = {}
        for uri in dict.fromkeys(uris):
            with contextlib.suppress(RpcError):
                by_backend.setdefault(await resources.owner(self._hub, inbound, uri), []).append(
                    uri
                )
        subscribed = []
        for backend, own in by_backend.items():
            if backend.offers("resources", "subscribe"):
                with contextlib.suppress(RpcError):
                    await methods.subscribe(self._hub, inbound, backend, own)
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
    if key := protocol.NAMED_BY.get(message.method or ""):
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
