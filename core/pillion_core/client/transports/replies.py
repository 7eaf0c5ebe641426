"""Reads messages from HTTP responses, within bounds and with credentials taken out.

Servers mislabel their bodies, so the first byte decides between JSON and an event stream, and
events of any name are read.
"""

import asyncio
import codecs
import contextlib
import re
from collections.abc import Callable

from msgspec import Raw

from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response
from pillion_core.client.transports.base import COURTESY_SECONDS, Outgoing, Receiver, Refusal
from pillion_core.mcp import sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import OutcomeUnknown, ServerError

MAX_STREAM_BYTES = 4 * wire.MAX_MESSAGE_BYTES
MAX_STREAM_EVENTS = 100_000
MAX_REFUSAL_BYTES = 256 << 10
# An event on a notice stream is skipped up to this size, and past it is taken for endless.
MAX_SKIPPED_BYTES = 1 << 30
EVENT_STREAM = "text/event-stream"
POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
TOO_LARGE = f"its answer is larger than the limit of {wire.MAX_MESSAGE_BYTES >> 20} MiB"

_PADDING = codecs.BOM_UTF8 + b" \t\r\n"
_JSON_START = re.compile(rb"[%b]*[{\[]" % _PADDING)
_REQUEST_START = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|id)"\s*:[^,]*,)*\s*"(?:method|params)"')
_END_OF_EVENT = b"\n\n"


def parse(origin: Origin, data: bytes) -> list[Message]:
    """The messages in `data`. Servers also send keep-alives and the like, which are none."""
    try:
        messages = wire.parse_from_server(data)
    except wire.Malformed:
        return []
    for redactor in origin.redactors:
        redactor.messages(messages, data)
    return messages


def has_id(message: Message) -> bool:
    return bool(message.id) and message.id != wire.NULL


def own_id(value: Raw) -> int:
    """One of this side's ids or tokens, which some servers return as a string; else 0."""
    digits = bytes(value).strip(b'"')
    return int(digits) if digits.isdigit() and len(digits) < 20 else 0


def is_not_a_response(start: bytes) -> bool:
    """Whether the start of a message that cannot be parsed shows a notice or a request."""
    return _REQUEST_START.match(start) is not None


class ReplyReader:
    """Finds one request's response in a reply, and passes on whatever else comes with it."""

    __slots__ = ("_origin", "_receiver", "_request", "parser")

    def __init__(self, origin: Origin, receiver: Receiver, request: Outgoing) -> None:
        self._origin = origin
        self._receiver = receiver
        self._request = request
        # Set once the reply has turned out to be an event stream.
        self.parser: sse.Parser | None = None

    async def read(self, response: Response) -> Message:
        chunk = await response.next_chunk()
        while 0 < len(chunk) < 64 and not chunk.strip(_PADDING) and not response.is_read:
            chunk += await response.next_chunk()
        if _JSON_START.match(chunk):
            body = chunk if response.is_read else await self._whole(response, chunk)
            answer = self._find(body)
        else:
            answer = await self._from_events(response, chunk)
        if answer is not None:
            return answer
        if response.media_type == EVENT_STREAM:
            raise OutcomeUnknown("its reply stream ended with no answer")
        raise OutcomeUnknown(f"it answered HTTP {response.status} with no JSON-RPC response")

    async def _whole(self, response: Response, first: bytes) -> bytes:
        chunks, size = [first], len(first)
        while max(size, response.announced_bytes) <= wire.MAX_MESSAGE_BYTES:
            await self._request.allowance.cover(size, self._origin.server.name)
            if response.is_read:
                return b"".join(chunks)
            chunks.append(await response.next_chunk(self._request.allowance.ahead()))
            size += len(chunks[-1])
        raise ServerError(TOO_LARGE)

    async def _from_events(self, response: Response, chunk: bytes) -> Message | None:
        parser = self.parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
        size = count = 0
        while chunk:
            events = parser.feed(chunk)
            size, count = size + len(chunk), count + len(events)
            events.reverse()
            while events:
                if answer := self._find_in(events.pop()):
                    return answer
                if events:
                    # A caller drops notices while it has a backlog, which one large event makes.
                    await self._receiver.caught_up(self._request.id)
            if size > MAX_STREAM_BYTES and parser.pending > wire.MAX_MESSAGE_BYTES:
                raise ServerError(TOO_LARGE)
            if size > MAX_STREAM_BYTES or count > MAX_STREAM_EVENTS:
                raise ServerError(
                    f"it sent over {MAX_STREAM_BYTES >> 20} MiB or {MAX_STREAM_EVENTS} events "
                    "without answering"
                )
            await self._request.allowance.cover(parser.kept, self._origin.server.name)
            await self._receiver.caught_up(self._request.id)
            chunk = await response.next_chunk(self._request.allowance.ahead())
        # Some servers leave out the last empty line. The id of such an event must not count,
        # since the event may just as well have been cut.
        last_id = parser.last_id
        events = parser.feed(_END_OF_EVENT)
        parser.last_id = last_id
        return next(filter(None, map(self._find_in, events)), None)

    def _find_in(self, event: sse.Event) -> Message | None:
        if not event.oversized:
            return self._find(event.data)
        if is_not_a_response(event.data):
            return None
        raise ServerError(TOO_LARGE)

    def _find(self, data: bytes) -> Message | None:
        answer, awaited = None, self._request.id
        for message in parse(self._origin, data):
            if message.method is not None:
                self._receiver.receive(message, awaited)
            elif own_id(message.id) == awaited or _is_response_without_id(message):
                answer = message
        return answer


def _is_response_without_id(message: Message) -> bool:
    return not has_id(message) and (message.error is not None or message.result is not None)


async def read_refusal(origin: Origin, response: Response, awaited: int = 0) -> Message | Refusal:
    """What an error status says. Its body may hold the request's response all the same."""
    arrived = bytearray()
    with response, contextlib.suppress(OutcomeUnknown, TimeoutError):
        async with asyncio.timeout(COURTESY_SECONDS):
            await response.up_to(MAX_REFUSAL_BYTES, arrived)
    body = bytes(arrived)
    parts = [body]
    if not _JSON_START.match(body):
        parts = [event.data for event in sse.Parser(len(body)).feed(body + _END_OF_EVENT)]
    found: Message | None = None
    for message in (message for part in parts for message in parse(origin, part)):
        is_answer = awaited != 0 and own_id(message.id) == awaited
        if is_answer and message.error is not None:
            return Refusal(origin.status_error(response), message, True, body)
        if is_answer and message.result is not None:
            return message
        found = message if message.error else found
    return Refusal(origin.status_error(response), found, False, body)


async def refusal_of(origin: Origin, response: Response) -> Refusal:
    """What an error status says of a message that has no response."""
    refusal = await read_refusal(origin, response)
    assert isinstance(refusal, Refusal)
    return refusal


async def read_notices(
    origin: Origin,
    response: Response,
    parser: sse.Parser,
    on_event: Callable[[sse.Event, Allowance], None],
) -> None:
    """Reads a stream that belongs to no request, to its end."""
    allowance = origin.allowance()

    # A separate function, so the last event is freed before the next read.
    def deliver(chunk: bytes) -> None:
        for event in parser.feed(chunk):
            on_event(event, allowance)
            allowance.release()

    try:
        while parser.pending <= MAX_SKIPPED_BYTES and (chunk := await response.next_chunk()):
            deliver(chunk)
            await allowance.cover(parser.kept, origin.server.name)
    except OutcomeUnknown:
        return
    finally:
        allowance.release()
