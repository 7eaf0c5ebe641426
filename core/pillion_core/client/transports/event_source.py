"""The HTTP+SSE transport: messages go out by POST, and all answers share one event stream."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Raw
from yarl import URL

from pillion_core.background import spawn
from pillion_core.client.http.cookies import Cookies
from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response
from pillion_core.client.transports import replies
from pillion_core.client.transports.base import Outgoing, Receiver, Refusal
from pillion_core.client.transports.replies import EVENT_STREAM, POST_HEADERS, own_id
from pillion_core.errors import ExpectedError
from pillion_core.mcp import sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import (
    ConnectFailed,
    Declined,
    OutcomeUnknown,
    ServerError,
    SessionLost,
)

_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*("?\d+"?)'
# A response's id is its first or last member, but for "jsonrpc".
_OUTER_ID = re.compile(
    rb"\A\s*\{\s*(?:%b\s*,\s*)?%b|%b\s*(?:,\s*%b\s*)?\}\s*\Z" % (_VERSION, _ID, _ID, _VERSION)
)
# How long a POST is left open after its call has ended. Hanging up can cut the shared stream.
_ACKNOWLEDGE_SECONDS = 60.0
_STREAM_ENDED = "its event stream ended"

_Outcome = Message | Refusal | ExpectedError


@dataclass(slots=True)
class _Waiting:
    """A request whose response has not come."""

    request: Outgoing
    outcome: asyncio.Future[_Outcome]
    is_sent: bool = False


class EventSource:
    """Owns the event stream, which is the session, and the requests that wait on it."""

    name = "sse"
    has_session = True
    _receiver: Receiver

    def __init__(self, origin: Origin) -> None:
        self.version = ""
        self._origin = origin
        self._cookies = Cookies()
        self._endpoint: URL | None = None
        self._announced: asyncio.Future[str | None] = asyncio.Future()
        self._reader: asyncio.Task[None] | None = None
        self._waiting: dict[int, _Waiting] = {}

    async def open(self, receiver: Receiver, patience: float) -> None:
        self._receiver, origin = receiver, self._origin
        response = await origin.send("GET", {"Accept": EVENT_STREAM}, cookies=self._cookies)
        if response.status >= 300:
            response.close()
            raise origin.status_error(response)
        parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
        self._reader = spawn(replies.read_notices(origin, response, parser, self._on_event))
        self._reader.add_done_callback(lambda _: self._end(response))
        # A Streamable HTTP server may hold the GET open as well, and say nothing.
        await asyncio.wait([self._announced], timeout=patience)
        if self._announced.done() and (endpoint := self._announced.result()) is not None:
            self._endpoint = origin.resolve(response.url, endpoint, "its endpoint event")
        elif response.media_type != EVENT_STREAM:
            raise Declined("its address does not serve an event stream")
        elif self._announced.done():
            raise ConnectFailed(f"{_STREAM_ENDED} before it named an endpoint")
        else:
            raise Declined("its event stream names no endpoint")

    async def exchange(self, request: Outgoing) -> Message | Refusal:
        self._check_stream()
        waiting = self._waiting[request.id] = _Waiting(request, asyncio.Future())
        # Some servers acknowledge a POST only after its answer has been read from the stream.
        posting = spawn(self._post_request(waiting))
        try:
            outcome = await waiting.outcome
        finally:
            self._waiting.pop(request.id, None)
            # The POST may stay open for long yet, and must not keep the answer in memory.
            del waiting.outcome
            if not waiting.is_sent:
                posting.cancel()
            elif not posting.done():
                timer = asyncio.get_running_loop().call_later(_ACKNOWLEDGE_SECONDS, posting.cancel)
                posting.add_done_callback(lambda _: timer.cancel())
        if isinstance(outcome, ExpectedError):
            raise outcome
        return outcome

    async def post(self, message: bytes) -> Refusal | None:
        self._check_stream()
        with await self._send(message, {}, None) as response:
            if response.status < 300:
                return None
            return await replies.refusal_of(self._origin, response)

    async def listen(self, opened: asyncio.Event, request: Outgoing | None) -> bool | Refusal:
        opened.set()
        if self._reader:
            await asyncio.wait([self._reader])
        raise SessionLost(_STREAM_ENDED)

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()

    def _check_stream(self) -> None:
        if self._reader is None or self._reader.done():
            raise SessionLost(_STREAM_ENDED)

    async def _send(
        self, body: bytes, headers: dict[str, str], before_call: Callable[[], None] | None
    ) -> Response:
        version = {"MCP-Protocol-Version": self.version} if self.version else {}
        sent = POST_HEADERS | headers | version
        return await self._origin.send(
            "POST", sent, body, self._endpoint, self._cookies, before_call
        )

    async def _post_request(self, waiting: _Waiting) -> None:
        request = waiting.request

        def before_call() -> None:
            if request.id not in self._waiting:
                raise SessionLost(_STREAM_ENDED)
            if request.before_call:
                request.before_call()
            waiting.is_sent = True

        # Only a request that may act needs to know the very moment of its sending.
        waiting.is_sent = request.before_call is None
        hook = before_call if request.before_call else None
        try:
            with await self._send(request.body, request.headers, hook) as response:
                if response.status >= 300:
                    refusal = await replies.read_refusal(self._origin, response, request.id)
                    self._settle(request.id, refusal)
                else:
                    # A body that is left unread would cost the connection.
                    with contextlib.suppress(OutcomeUnknown):
                        await response.next_chunk()
        except ExpectedError as error:
            self._settle(request.id, error)

    def _on_event(self, event: sse.Event, allowance: Allowance) -> None:
        if event.name.lower() == b"endpoint":
            if not self._announced.done():
                self._announced.set_result(event.data.decode(errors="replace").strip())
            return
        messages = [] if event.oversized else replies.parse(self._origin, event.data)
        if not messages and not replies.is_not_a_response(event.data):
            ends = event.data[: sse.EXCERPT_BYTES] + event.data[-sse.EXCERPT_BYTES :]
            if match := _OUTER_ID.search(ends):
                not_json = OutcomeUnknown("its answer is not JSON-RPC")
                failure = ServerError(replies.TOO_LARGE) if event.oversized else not_json
                self._settle(own_id(Raw(match[1] or match[2])), failure)
        for message in messages:
            if message.method is not None:
                self._receiver.receive(message, 0)
            elif replies.has_id(message):
                self._settle(own_id(message.id), message, allowance)
            elif message.error and len(self._waiting) == 1:
                self._settle(next(iter(self._waiting)), message, allowance)

    def _settle(self, identifier: int, outcome: _Outcome, held: Allowance | None = None) -> None:
        waiting = self._waiting.pop(identifier, None)
        if waiting and not waiting.outcome.done():
            waiting.outcome.set_result(outcome)
            if held:
                held.hand_to(waiting.request.allowance)

    def _end(self, response: Response) -> None:
        response.close()
        if not self._announced.done():
            self._announced.set_result(None)
        for identifier, waiting in [*self._waiting.items()]:
            cut = OutcomeUnknown(f"{_STREAM_ENDED} before it answered")
            self._settle(identifier, cut if waiting.is_sent else SessionLost(_STREAM_ENDED))
