"""The legacy era over Streamable HTTP: a POST per message, within an optional session."""

import asyncio
import contextlib
import re
from collections.abc import Collection, Mapping

from aiohttp import ClientResponse

from pillion_core.client.connection import Request, finish, own_id, parse
from pillion_core.client.http.origin import (
    EVENT_STREAM,
    POST_HEADERS,
    is_passing,
    is_stream,
    refusal_body,
    status_error,
)
from pillion_core.client.legacy import LegacyConnection, blames_session
from pillion_core.mcp import protocol, sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import (
    ConnectFailed,
    EraInDoubt,
    OutcomeUnknown,
    ServerError,
    SessionLost,
)

# Resumptions in a row that may bring nothing new, and the bounds on the wait before each.
MAX_IDLE_RESUMES = 8
_RESUME_SECONDS = (0.1, 30.0)
# What the SDKs answer an unknown session with. No code means no error.
_SESSION_CODES = (None, -32000, -32001, wire.INVALID_REQUEST)
_MODERN = re.compile(rb"-3202[02]|" + re.escape(protocol.META.encode()))


class StreamableConnection(LegacyConnection):
    _last_notice_id: str | None = None
    _has_listened = False

    async def listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        async with await self._get(self._last_notice_id) as response:
            # A server without the route also says 404, so only a stream that worked is believed.
            if response.status >= 300 and (self._has_listened or is_passing(response.status)):
                self._last_notice_id = None
                raise await self._failure(response)
            if response.status != 200 or not is_stream(response):
                return False
            self._has_listened = True
            opened.set()
            parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
            await self._read_notices(response, parser)
            self._last_notice_id = parser.last_id or self._last_notice_id
        return True

    async def _exchange(
        self, identifier: int, request: Request, meta: Mapping[str, object], allowance: Allowance
    ) -> Message:
        headers = self._headers({**POST_HEADERS, **request.trace_headers})
        response = await self.origin.send("POST", headers, self._body(identifier, request, meta))
        parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
        try:
            if response.status >= 300:
                return await self._refusal(response, identifier)
            if request.method == "initialize":
                self._session_id = response.headers.get("Mcp-Session-Id")
            answer = await self._read_reply(response, identifier, allowance, parser)
        except BaseException as error:
            response.close()
            if isinstance(error, OutcomeUnknown) and parser.last_id:
                return await self._resume(identifier, allowance, parser, error)
            raise
        finish(response)
        return answer

    async def _resume(
        self, identifier: int, allowance: Allowance, cut: sse.Parser, failure: OutcomeUnknown
    ) -> Message:
        last_id, pause, idle = cut.last_id, cut.retry_seconds or 0.0, 0
        while idle < MAX_IDLE_RESUMES:
            await asyncio.sleep(min(max(pause, _RESUME_SECONDS[0]), _RESUME_SECONDS[1]))
            parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
            with contextlib.suppress(ConnectFailed, OutcomeUnknown):
                async with await self._get(last_id) as response:
                    if response.status != 200 or not is_stream(response):
                        break
                    return await self._read_reply(response, identifier, allowance, parser)
            idle = idle + 1 if parser.last_id in (None, last_id) else 0
            last_id, pause = parser.last_id or last_id, parser.retry_seconds or pause
        raise failure

    async def _post(self, message: bytes) -> None:
        response = await self.origin.send("POST", self._headers(POST_HEADERS), message)
        async with response:
            if response.status >= 300:
                raise await self._failure(response)

    async def _get(self, last_id: str | None) -> ClientResponse:
        resume = {"Last-Event-ID": last_id} if last_id else {}
        return await self.origin.send("GET", self._headers({"Accept": EVENT_STREAM, **resume}))

    async def _refusal(self, response: ClientResponse, identifier: int) -> Message:
        """Some servers give an ordinary JSON-RPC error the status 400."""
        body = await refusal_body(response) if response.status == 400 else b""
        response.release()
        for message in parse(body):
            code = wire.read(message.error or {}, "code", int)
            is_about_request = own_id(message.id) == identifier and code not in _SESSION_CODES
            if is_about_request and not _MODERN.search(body):
                return message
        raise self._classify(response, body)

    async def _failure(self, response: ClientResponse) -> ServerError:
        return self._classify(
            response, await refusal_body(response) if response.status == 400 else b""
        )

    def _classify(self, response: ClientResponse, body: bytes) -> ServerError:
        if self._session_id and (response.status == 404 or blames_session(body)):
            return SessionLost(f"it no longer knows its session (HTTP {response.status})")
        # A session may hold state, so it is given up only on a sign of the modern era.
        if response.status in (400, 404, 405) and (not self._session_id or _MODERN.search(body)):
            return status_error(response, EraInDoubt)
        return status_error(response)
