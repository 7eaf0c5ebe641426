"""One conversation with a server, and what its transports have in common.

Requests go out under the connection's own ids and progress tokens, so clients' never cross.
What the server says besides its answers goes to the `Peer` of the request that it came with, or
else to the connection's own.
"""

import asyncio
import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from aiohttp import ClientResponse
from msgspec import Raw

from pillion_core.background import spawn
from pillion_core.client.http.origin import TOO_LARGE, Origin, is_stream, next_chunk
from pillion_core.mcp import protocol, sse, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.memory import Allowance
from pillion_core.server_errors import OutcomeUnknown, ServerError

MAX_STREAM_BYTES = 4 * wire.MAX_MESSAGE_BYTES
MAX_STREAM_EVENTS = 100_000
MAX_SERVER_REQUESTS = 64
MAX_PATIENCE_SECONDS = 10.0
# For messages whose failure changes nothing, such as a goodbye.
COURTESY_SECONDS = 5.0
_LINGER_SECONDS = 0.25


class Peer:
    """Whoever hears a server's notices and answers its requests. This one does neither."""

    def notify(self, method: str, params: Fields) -> None:
        pass

    async def ask(self, method: str, params: Fields) -> Fields:
        raise RpcError(wire.METHOD_NOT_FOUND, "The client does not support this method")

    async def caught_up(self) -> None:
        """Returns when the peer is ready for more notices."""


NOBODY = Peer()


@dataclass(slots=True)
class Request:
    method: str
    # Without `_meta`, which is in `meta`.
    params: Mapping[str, object] = field(default_factory=dict)
    meta: Mapping[str, Raw] = field(default_factory=dict)
    peer: Peer = NOBODY
    allowance: Allowance | None = None
    trace_headers: Mapping[str, str] = field(default_factory=dict)
    # The rest reaches only a modern server. A legacy one learns such things per session.
    param_headers: Mapping[str, str] = field(default_factory=dict)
    capabilities: Mapping[str, object] = field(default_factory=dict)
    log_level: str | None = None


class Connection(ABC):
    transport = "http"

    def __init__(self, origin: Origin, peer: Peer) -> None:
        self.origin = origin
        self.version = ""
        self.capabilities: Fields = {}
        self.instructions: str | None = None
        self._peer = peer
        self._session_id: str | None = None
        self._ids = itertools.count(1)
        self._pending: dict[int, Request] = {}
        self._answering: dict[bytes, asyncio.Task[None]] = {}
        self._retired = False

    @property
    def is_modern(self) -> bool:
        return self.version == protocol.MODERN

    @property
    def patience(self) -> float:
        """How long a server may stay silent before another way of connecting is tried."""
        return min(MAX_PATIENCE_SECONDS, self.origin.server.timeout / 2)

    def offers(self, capability: str, feature: str) -> bool:
        return bool(
            wire.read(wire.read(self.capabilities, capability, Fields) or {}, feature, bool)
        )

    async def request(self, request: Request) -> Fields:
        """The result. Raises the server's `RpcError`, or an `ServerError`."""
        identifier = next(self._ids)
        meta: Mapping[str, object] = request.meta
        if "progressToken" in meta:
            meta = {**meta, "progressToken": identifier}
        allowance = request.allowance or self.origin.allowance()
        self._pending[identifier] = request
        try:
            return (await self._exchange(identifier, request, meta, allowance)).outcome()
        except asyncio.CancelledError:
            if not self.is_modern and request.method not in ("initialize", "server/discover"):
                self.tell(wire.notification(protocol.CANCELLED, {"requestId": identifier}))
            raise
        finally:
            del self._pending[identifier]
            if request.allowance is None:
                allowance.release()
            if self._retired and not self._pending:
                spawn(self.close())

    def tell(self, message: bytes) -> None:
        """Sends a notification without waiting for it or minding its failure."""
        spawn(self._post_politely(message))

    def retire(self) -> None:
        """Closes the connection once its requests have ended."""
        if not self._retired:
            self._retired, self._peer = True, NOBODY
            if not self._pending:
                spawn(self.close())

    async def close(self) -> None:
        for task in self._answering.values():
            task.cancel()
        if self._session_id:
            with contextlib.suppress(ServerError, TimeoutError):
                async with asyncio.timeout(COURTESY_SECONDS):
                    (await self.origin.send("DELETE", self._headers({}))).release()

    @abstractmethod
    async def listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        """Passes notices on until their stream ends. False if the server offers no such stream."""

    @abstractmethod
    async def _exchange(
        self, identifier: int, request: Request, meta: Mapping[str, object], allowance: Allowance
    ) -> Message:
        """Sends the request and returns its response."""

    @abstractmethod
    async def _post(self, message: bytes) -> None:
        """Sends a notification or a response."""

    def _headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        headers = dict(headers)
        if self.version:
            headers["MCP-Protocol-Version"] = self.version
        if self._session_id:
            headers["Mcp-Session-Id"] = self._session_id
        return headers

    async def _post_politely(self, message: bytes) -> None:
        with contextlib.suppress(ServerError, TimeoutError):
            async with asyncio.timeout(COURTESY_SECONDS):
                await self._post(message)

    def _take_info(self, result: Fields) -> None:
        self.capabilities = wire.read(result, "capabilities", Fields) or {}
        self.instructions = wire.read(result, "instructions", str)

    async def _read_reply(
        self, response: ClientResponse, identifier: int, allowance: Allowance, parser: sse.Parser
    ) -> Message:
        """Finds a request's response in a JSON body or an event stream."""
        if not is_stream(response):
            body = await self.origin.read(response, allowance)
            if answer := self._receive(body, identifier):
                return answer
            raise OutcomeUnknown(f"it answered HTTP {response.status} with no JSON-RPC response")
        size = count = 0
        peer = self._pending[identifier].peer
        while chunk := await next_chunk(response):
            for event in parser.feed(chunk):
                count += 1
                if event.oversized:
                    raise ServerError(TOO_LARGE)
                if event.name == b"message" and (answer := self._receive(event.data, identifier)):
                    return answer
            size += len(chunk)
            if parser.pending > wire.MAX_MESSAGE_BYTES + sse.EXCERPT_BYTES:
                raise ServerError(TOO_LARGE)
            if size > MAX_STREAM_BYTES or count > MAX_STREAM_EVENTS:
                raise ServerError(
                    f"it sent over {MAX_STREAM_BYTES >> 20} MiB or {MAX_STREAM_EVENTS} events "
                    "without answering"
                )
            await allowance.cover(parser.pending, self.origin.server.name)
            await peer.caught_up()
        raise OutcomeUnknown("its reply stream ended with no answer")

    async def _read_notices(self, response: ClientResponse, parser: sse.Parser) -> None:
        """Reads a stream that belongs to no request, to its end."""
        allowance = self.origin.allowance()
        try:
            while chunk := await next_chunk(response):
                self._on_events(parser.feed(chunk), allowance)
                if parser.pending > MAX_STREAM_BYTES:
                    return
                await allowance.cover(parser.pending, self.origin.server.name)
        except OutcomeUnknown:
            return
        finally:
            allowance.release()

    def _on_events(self, events: list[sse.Event], allowance: Allowance) -> None:
        """Apart from the reader's loop, whose variable would keep the last event until the next."""
        for event in events:
            self._on_event(event, allowance)
            allowance.release()

    def _on_event(self, event: sse.Event, allowance: Allowance) -> None:
        if event.name == b"message" and not event.oversized:
            self._receive(event.data, None)

    def _receive(self, data: bytes, awaited: int | None) -> Message | None:
        """Passes on the notices and requests in `data`, and returns the awaited response."""
        answer = None
        for message in parse(data):
            if message.method is not None:
                self._dispatch(message.method, message, self._pending.get(awaited or 0))
            elif own_id(message.id) == awaited or (message.error and not has_id(message)):
                answer = message
        return answer

    def _dispatch(self, method: str, message: Message, origin: Request | None) -> None:
        params = message.params or {}
        peer = origin.peer if origin else self._peer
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


def parse(data: bytes) -> list[Message]:
    """The messages in `data`. Servers also send keep-alives and the like, which are none."""
    try:
        return wire.parse_from_server(data)
    except wire.Malformed:
        return []


def has_id(message: Message) -> bool:
    return bool(message.id) and message.id != wire.NULL


def own_id(value: Raw) -> int:
    """One of this side's ids or tokens, which some servers return as a string; else 0."""
    digits = bytes(value).strip(b'"')
    return int(digits) if digits.isdigit() and len(digits) < 20 else 0


def finish(response: ClientResponse) -> None:
    """Lets go of an answered response. The end of its body is usually close behind, and waiting
    for that saves the connection."""
    if not response.content.is_eof():
        timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, response.close)
        response.content.on_eof(timer.cancel)
