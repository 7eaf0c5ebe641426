"""The HTTP+SSE transport: messages go out by POST, and all answers share one event stream."""

import asyncio
import re
from collections.abc import Collection, Mapping

from aiohttp import ClientResponse
from msgspec import Raw
from yarl import URL

from pillion_core.background import spawn
from pillion_core.client.connection import Peer, Request, has_id, own_id, parse
from pillion_core.client.http.origin import (
    EVENT_STREAM,
    POST_HEADERS,
    TOO_LARGE,
    Origin,
    is_stream,
    refusal_body,
    status_error,
)
from pillion_core.client.legacy import LegacyConnection, blames_session
from pillion_core.mcp import sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import ConnectFailed, OutcomeUnknown, ServerError, SessionLost

_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*("?\d+"?)'
# A response's id is its first or last member, but for "jsonrpc".
_OUTER_ID = re.compile(
    rb"\A\s*\{\s*(?:%b\s*,\s*)?%b|%b\s*(?:,\s*%b\s*)?\}\s*\Z" % (_VERSION, _ID, _ID, _VERSION)
)
# How long a POST is left open after its call has ended. Hanging up can cut the shared stream.
_ACKNOWLEDGE_SECONDS = 60.0
_STREAM_ENDED = "its event stream ended"


def _outer_id(data: bytes) -> list[int]:
    """The id of a response that cannot be parsed, if its ends show one."""
    match = _OUTER_ID.search(data[: sse.EXCERPT_BYTES] + data[-sse.EXCERPT_BYTES :])
    return [own_id(Raw(match[1] or match[2]))] if match else []


class NotAStream(ServerError):
    """The address does not open an HTTP+SSE session."""


class EventSourceConnection(LegacyConnection):
    transport = "sse"

    def __init__(self, origin: Origin, peer: Peer) -> None:
        super().__init__(origin, peer)
        self._endpoint: URL | None = None
        self._announced: asyncio.Future[str | None] = asyncio.Future()
        self._reader: asyncio.Task[None] | None = None
        self._waiting: dict[int, tuple[asyncio.Future[Message | ServerError], Allowance]] = {}

    async def open(self, capabilities: Mapping[str, object]) -> None:
        response = await self.origin.send("GET", {"Accept": EVENT_STREAM})
        if response.status != 200 or not is_stream(response):
            response.close()
            if response.status >= 300:
                raise status_error(response)
            raise NotAStream("its address does not serve an event stream")
        self._reader = spawn(self._read_notices(response, sse.Parser(wire.MAX_MESSAGE_BYTES)))
        self._reader.add_done_callback(lambda _: self._end(response))
        # A Streamable HTTP server may hold the GET open as well, and say nothing.
        await asyncio.wait([self._announced], timeout=self.patience)
        if not self._announced.done():
            raise NotAStream("its event stream names no endpoint")
        if (endpoint := self._announced.result()) is None:
            raise ConnectFailed(f"{_STREAM_ENDED} before it named an endpoint")
        self._endpoint = self.origin.resolve(response.url, endpoint, "its endpoint event")
        await super().open(capabilities)

    async def listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        opened.set()
        if self._reader:
            await asyncio.wait([self._reader])
        raise SessionLost(_STREAM_ENDED)

    async def close(self) -> None:
        await super().close()
        if self._reader:
            self._reader.cancel()

    async def _exchange(
        self, identifier: int, request: Request, meta: Mapping[str, object], allowance: Allowance
    ) -> Message:
        answered: asyncio.Future[Message | ServerError] = asyncio.Future()
        self._waiting[identifier] = (answered, allowance)
        # Some servers acknowledge a POST only after its answer has been read from the stream.
        body = self._body(identifier, request, meta)
        posting = spawn(self._post_request(identifier, body, request.trace_headers))
        try:
            answer = await answered
        finally:
            self._waiting.pop(identifier, None)
            if not posting.done():
                timer = asyncio.get_running_loop().call_later(_ACKNOWLEDGE_SECONDS, posting.cancel)
                posting.add_done_callback(lambda _: timer.cancel())
        if isinstance(answer, ServerError):
            raise answer
        return answer

    async def _post_request(self, identifier: int, body: bytes, headers: Mapping[str, str]) -> None:
        try:
            await self._post(body, headers)
        except ServerError as error:
            self._settle(identifier, error, self.origin.allowance())

    async def _post(self, message: bytes, trace_headers: Mapping[str, str] | None = None) -> None:
        if self._reader is None or self._reader.done():
            raise SessionLost(_STREAM_ENDED)
        headers = self._headers({**POST_HEADERS, **(trace_headers or {})})
        async with await self.origin.send("POST", headers, message, self._endpoint) as response:
            body = await refusal_body(response) if response.status <= 400 else b""
            if response.status in (404, 410) or (response.status == 400 and blames_session(body)):
                raise SessionLost(f"it no longer knows its session (HTTP {response.status})")
            if response.status >= 300:
                raise status_error(response)

    def _on_event(self, event: sse.Event, allowance: Allowance) -> None:
        if event.name == b"endpoint" and not self._announced.done():
            self._announced.set_result(event.data.decode(errors="replace").strip())
        elif event.oversized:
            for identifier in _outer_id(event.data) or [*self._waiting]:
                self._settle(identifier, ServerError(TOO_LARGE), allowance)
        elif event.name == b"message":
            self._on_message(event.data, allowance)

    def _on_message(self, data: bytes, allowance: Allowance) -> None:
        messages = parse(data)
        for identifier in () if messages or b'"method"' in data else _outer_id(data):
            self._settle(identifier, OutcomeUnknown("its answer is not JSON-RPC"), allowance)
        for message in messages:
            if message.method is not None:
                self._dispatch(message.method, message, None)
            elif has_id(message):
                self._settle(own_id(message.id), message, allowance)
            elif message.error and len(self._waiting) == 1:
                self._settle(next(iter(self._waiting)), message, allowance)

    def _settle(self, identifier: int, answer: Message | ServerError, held: Allowance) -> None:
        answered, allowance = self._waiting.pop(identifier, (None, held))
        if answered and not answered.done():
            answered.set_result(answer)
            held.hand_to(allowance)

    def _end(self, response: ClientResponse) -> None:
        response.close()
        if not self._announced.done():
            self._announced.set_result(None)
        for identifier in [*self._waiting]:
            failure = OutcomeUnknown(f"{_STREAM_ENDED} before it answered")
            self._settle(identifier, failure, self.origin.allowance())
