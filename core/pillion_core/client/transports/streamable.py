"""Streamable HTTP: a POST for each message, whose reply is JSON or an event stream."""

import asyncio
import contextlib

from pillion_core.client.http.cookies import Cookies
from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response
from pillion_core.client.transports import replies
from pillion_core.client.transports.base import COURTESY_SECONDS, Outgoing, Receiver, Refusal
from pillion_core.client.transports.replies import EVENT_STREAM, POST_HEADERS, ReplyReader
from pillion_core.mcp import sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import ConnectFailed, OutcomeUnknown, ServerError

# Resumptions in a row that may bring nothing new, and the bounds on the wait before each.
MAX_IDLE_RESUMES = 8
_RESUME_SECONDS = (0.1, 30.0)
# The refusals of a notice stream that may end by themselves, or with a new token.
_PASSING = (401, 429, 500, 502, 503, 504)
_SESSION_HEADER = "Mcp-Session-Id"


class Streamable:
    """Owns the session id and the cookies. The modern era has no session and resumes nothing."""

    name = "http"
    _receiver: Receiver

    def __init__(self, origin: Origin, *, is_modern: bool) -> None:
        self.version = ""
        self._origin = origin
        self._is_modern = is_modern
        self._session_id: str | None = None
        self._cookies = Cookies()
        self._last_notice_id: str | None = None
        self._has_listened = False

    @property
    def has_session(self) -> bool:
        return self._session_id is not None and not self._is_modern

    async def open(self, receiver: Receiver, patience: float) -> None:
        self._receiver = receiver

    async def exchange(self, request: Outgoing) -> Message | Refusal:
        headers = self._headers(POST_HEADERS | request.headers)
        response = await self._origin.send(
            "POST", headers, request.body, None, self._cookies, request.before_call
        )
        reader = ReplyReader(self._origin, self._receiver, request)
        try:
            if not self.version:
                self._take_session_id(response)
            if response.status >= 300:
                return await replies.read_refusal(self._origin, response, request.id)
            answer = await reader.read(response)
        except BaseException as error:
            response.close()
            cut = reader.parser
            if isinstance(error, OutcomeUnknown) and cut and cut.last_id and not self._is_modern:
                return await self._resume(request, cut, error)
            raise
        self._origin.network.lingering.add(response)
        return answer

    async def post(self, message: bytes) -> Refusal | None:
        with await self._send("POST", POST_HEADERS, message) as response:
            if response.status < 300:
                return None
            return await replies.refusal_of(self._origin, response)

    async def listen(self, opened: asyncio.Event, request: Outgoing | None) -> bool | Refusal:
        if request:
            response = await self._send("POST", POST_HEADERS | request.headers, request.body)
        else:
            response = await self._get(self._last_notice_id)
        with response:
            # A server without the route also says 404, so only a stream that worked is believed.
            if response.status in _PASSING or (response.status >= 300 and self._has_listened):
                self._last_notice_id = None
                return await replies.refusal_of(self._origin, response)
            if response.status != 200 or response.media_type != EVENT_STREAM:
                return False
            if request is None:
                self._has_listened = True
                opened.set()
            parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
            await replies.read_notices(self._origin, response, parser, self._on_notice)
            self._last_notice_id = parser.last_id or self._last_notice_id
        return True

    async def close(self) -> None:
        if self._session_id:
            with contextlib.suppress(ServerError, TimeoutError):
                async with asyncio.timeout(COURTESY_SECONDS):
                    with await self._send("DELETE", {_SESSION_HEADER: self._session_id}):
                        pass

    def _take_session_id(self, response: Response) -> None:
        """Some legacy servers open a session even for a request that they refuse."""
        given = response.header(_SESSION_HEADER) or None
        if given and not given.isprintable():
            raise ServerError("it gave a session id that no header can carry")
        self._session_id = given

    def _on_notice(self, event: sse.Event, allowance: Allowance) -> None:
        for message in () if event.oversized else replies.parse(self._origin, event.data):
            if message.method is not None:
                self._receiver.receive(message, 0)

    async def _resume(self, request: Outgoing, cut: sse.Parser, failure: OutcomeUnknown) -> Message:
        last_id, pause, idle = cut.last_id, cut.retry_seconds or 0.0, 0
        while idle < MAX_IDLE_RESUMES:
            await asyncio.sleep(min(max(pause, _RESUME_SECONDS[0]), _RESUME_SECONDS[1]))
            reader = ReplyReader(self._origin, self._receiver, request)
            try:
                with await self._get(last_id) as response:
                    if response.status != 200 or response.media_type != EVENT_STREAM:
                        break
                    return await reader.read(response)
            except (ConnectFailed, OutcomeUnknown):
                seen = reader.parser or sse.Parser(0)
            except ServerError as error:
                # The call was sent long ago, so no failure from here on may pass for "not run".
                raise (error if error.may_have_run else failure) from None
            idle = idle + 1 if seen.last_id in (None, last_id) else 0
            last_id, pause = seen.last_id or last_id, seen.retry_seconds or pause
        raise failure

    async def _get(self, last_id: str | None) -> Response:
        resume = {"Last-Event-ID": last_id} if last_id else {}
        return await self._send("GET", {"Accept": EVENT_STREAM, **resume})

    async def _send(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> Response:
        sent = self._headers(dict(headers))
        return await self._origin.send(method, sent, body, cookies=self._cookies)

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        if self.version:
            headers["MCP-Protocol-Version"] = self.version
        if self._session_id and not self._is_modern:
            headers[_SESSION_HEADER] = self._session_id
        return headers
