"""One handshake with a server, and the requests that follow it.

Requests go out under the connection's own ids and progress tokens, so clients' never cross. What
the server says besides its answers goes to the `Peer` of the request that it came with, or else to
the connection's own.

A connection never sends a request twice. When a refusal might mean that the server has forgotten
it, it asks for the tool list. `SessionLost` is raised only if that is refused in the same way.
"""

import asyncio
import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping

from msgspec import Raw

from pillion_core.background import spawn
from pillion_core.client import refusals
from pillion_core.client.http.origin import Origin
from pillion_core.client.request import NOBODY, Peer, Request
from pillion_core.client.transports.base import COURTESY_SECONDS, Outgoing, Refusal, Transport
from pillion_core.client.transports.replies import has_id, own_id
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.server_errors import ServerError, SessionLost

MAX_SERVER_REQUESTS = 64
MAX_PATIENCE_SECONDS = 10.0

Reopen = Callable[[], Awaitable["Connection"]]


class Connection(ABC):
    """Owns what the server said in its handshake, and the requests in flight both ways."""

    is_modern = False

    def __init__(self, origin: Origin, transport: Transport, peer: Peer, reopen: Reopen) -> None:
        self.origin = origin
        self.transport = transport
        self.capabilities: Fields = {}
        self.extensions: Fields = {}
        self.instructions: str | None = None
        # The version that the handshake offered, which the server may have answered with another.
        self.offered = ""
        self._peer = peer
        self._reopen = reopen
        self._ids = itertools.count(1)
        self._pending: dict[int, Request] = {}
        self._answering: dict[bytes, asyncio.Task[None]] = {}
        self._requests = 0
        self._failures_in_a_row = 0
        self._checking: asyncio.Task[Refusal | None] | None = None
        # How the server refuses this connection, once it is known to have forgotten it.
        self._loss: Refusal | None = None
        self._retired = False

    @property
    def version(self) -> str:
        return self.transport.version

    @property
    def patience(self) -> float:
        """How long a server may stay silent before another way of connecting is tried."""
        return min(MAX_PATIENCE_SECONDS, self.origin.server.timeout / 2)

    def offers(self, capability: str, feature: str) -> bool:
        return bool(
            wire.read(wire.read(self.capabilities, capability, Fields) or {}, feature, bool)
        )

    @abstractmethod
    async def open(self, version: str, capabilities: Mapping[str, object]) -> None: ...

    async def request(self, request: Request) -> Fields:
        """The result. Raises the server's `RpcError`, or a `ServerError`."""
        if self._loss:
            raise self._lost(self._loss)
        self._requests += 1
        try:
            reply = await self._exchange(request)
            if isinstance(reply, Refusal):
                raise await self._explain(request.method, reply)
            self._failures_in_a_row = 0
            return reply
        finally:
            self._requests -= 1
            if self._retired and not self._requests:
                spawn(self.close())

    async def listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        """Passes notices on until their stream ends. False if the server offers no such stream."""
        outcome = await self._listen(uris, opened)
        if not isinstance(outcome, Refusal):
            return outcome
        if refusals.is_suspect(outcome, self.transport.has_session):
            await self._check()
        if self._loss:
            raise self._lost(self._loss)
        raise refusals.as_error(outcome, prefer_status=True)

    def tell(self, message: bytes) -> None:
        """Sends a notification without waiting for it or minding its failure."""
        spawn(self._post_politely(message))

    def retire(self) -> None:
        """Closes the connection once its requests have ended."""
        if not self._retired:
            self._retired, self._peer = True, NOBODY
            if not self._requests:
                spawn(self.close())

    async def close(self) -> None:
        for task in self._answering.values():
            task.cancel()
        await self.transport.close()

    def receive(self, message: Message, awaited: int) -> None:
        method, params = message.method or "", message.params or {}
        came_with = self._pending.get(awaited)
        peer = came_with.peer if came_with else self._peer
        if has_id(message):
            self._on_request(bytes(message.id), method, params, peer)
        elif method == protocol.PROGRESS:
            request = self._pending.get(own_id(params.get("progressToken", wire.ABSENT)))
            if request and (token := request.meta.get("progressToken")):
                request.peer.notify(method, {**params, "progressToken": token})
        elif method == protocol.CANCELLED:
            if task := self._answering.get(bytes(params.get("requestId", wire.ABSENT))):
                task.cancel()
        elif method in protocol.LIST_CHANGED or method == protocol.RESOURCE_UPDATED:
            self._peer.notify(method, params)
        else:
            peer.notify(method, params)

    async def caught_up(self, awaited: int) -> None:
        await self._pending[awaited].peer.caught_up()

    @abstractmethod
    def _encode(
        self, identifier: int, request: Request, meta: Mapping[str, object]
    ) -> tuple[bytes, dict[str, str]]:
        """The body and the headers of a request in this era."""

    @abstractmethod
    async def _listen(self, uris: Collection[str], opened: asyncio.Event) -> bool | Refusal: ...

    def _take_info(self, version: str, result: Fields) -> None:
        self.transport.version = version
        self.capabilities = wire.read(result, "capabilities", Fields) or {}
        self.extensions = revisions.extensions(self.capabilities)
        self.instructions = wire.read(result, "instructions", str)

    async def _exchange(self, request: Request) -> Fields | Refusal:
        identifier = next(self._ids)
        meta: Mapping[str, object] = request.meta
        if "progressToken" in meta:
            meta = {**meta, "progressToken": identifier}
        allowance = request.allowance or self.origin.allowance()
        body, headers = self._encode(identifier, request, meta)
        self._pending[identifier] = request
        try:
            reply = await self.transport.exchange(
                Outgoing(identifier, body, headers, allowance, request.before_send)
            )
        except asyncio.CancelledError:
            if self.version and not self.is_modern:
                self.tell(wire.notification(protocol.CANCELLED, {"requestId": identifier}))
            raise
        finally:
            del self._pending[identifier]
            if request.allowance is None:
                allowance.release()
        if isinstance(reply, Refusal):
            return reply
        return (reply.result or {}) if reply.error is None else refusals.of_error(reply)

    async def _explain(self, method: str, refusal: Refusal) -> ServerError | RpcError:
        self._failures_in_a_row += 1
        # A lost session may also show as an ordinary error that never stops, so the second error
        # in a row is checked too, then the fourth, and so on.
        count = self._failures_in_a_row
        persists = refusal.status is None and count > 1 and count.bit_count() == 1
        check = None
        if persists or refusals.is_suspect(refusal, self.transport.has_session):
            check = await self._check()
        if self._loss and refusals.was_turned_away(refusal, self._loss):
            return self._lost(self._loss)
        # A list's failure is for Pillion, which acts on the status. So is a refused credential.
        is_for_pillion = method.endswith("/list") and refusals.status(refusal) not in (400, 404)
        lacks_login = check and refusals.status(check) == refusals.status(refusal) == 401
        return refusals.as_error(refusal, prefer_status=is_for_pillion or bool(lacks_login))

    async def _check(self) -> Refusal | None:
        """How the server refuses a harmless request, if it does. All who ask share one check."""
        if self._loss:
            return self._loss
        if self._checking is None or self._checking.done():
            self._checking = spawn(self._look_for_loss())
        return await asyncio.shield(self._checking)

    async def _look_for_loss(self) -> Refusal | None:
        check = None
        with contextlib.suppress(ServerError, TimeoutError):
            async with asyncio.timeout(2 * self.patience):
                check = await self._ask_harmlessly()
                if check and not refusals.proves_loss(check):
                    # The server may be refusing everybody, and then the session is worth keeping.
                    if not await self._another_works():
                        return check
                    check = await self._ask_harmlessly()
                self._loss = check
        return check

    async def _another_works(self) -> bool:
        other = await self._reopen()
        try:
            return await other._ask_harmlessly() is None
        finally:
            other.retire()

    async def _ask_harmlessly(self) -> Refusal | None:
        """Servers answer `ping` even before a handshake, so it is the tool list that tells."""
        reply = await self._exchange(Request("tools/list"))
        if isinstance(reply, Refusal) and refusals.code(reply) != wire.METHOD_NOT_FOUND:
            return reply
        return None

    def _lost(self, loss: Refusal) -> SessionLost:
        if loss.status and not self.transport.has_session:
            return SessionLost(str(loss.status))
        sign = f"HTTP {loss.status.status}" if loss.status else f"error {refusals.code(loss)}"
        return SessionLost(f"it does not accept its session ({sign})")

    async def _post_politely(self, message: bytes) -> None:
        with contextlib.suppress(ServerError, TimeoutError):
            async with asyncio.timeout(COURTESY_SECONDS):
                if not self.is_modern:
                    await self.transport.post(message)

    def _on_request(self, identifier: bytes, method: str, params: Fields, peer: Peer) -> None:
        if self.is_modern or identifier in self._answering:
            return
        if len(self._answering) < MAX_SERVER_REQUESTS:
            task = spawn(self._answer(Raw(identifier), method, params, peer))
            self._answering[identifier] = task
            task.add_done_callback(lambda _: self._answering.pop(identifier))

    async def _answer(self, identifier: Raw, method: str, params: Fields, peer: Peer) -> None:
        outcome: Fields | RpcError
        try:
            outcome = {} if method == "ping" else await peer.ask(method, params)
        except RpcError as error:
            outcome = error
        await self._post_politely(wire.response(identifier, outcome))
