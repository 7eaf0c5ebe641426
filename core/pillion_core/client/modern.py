"""The modern era: each request stands alone, and closing its response cancels it."""

import asyncio
from collections.abc import Collection, Mapping

from aiohttp import ClientResponse

from pillion_core.client.connection import Connection, Request, finish, has_id, parse
from pillion_core.client.http.origin import (
    POST_HEADERS,
    is_passing,
    is_stream,
    refusal_body,
    status_error,
)
from pillion_core.mcp import protocol, sse, wire
from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import EraInDoubt, SessionLost, StaleSchema

_CLIENT_INFO = wire.raw(protocol.IMPLEMENTATION)
_HEADERS = {**POST_HEADERS, "MCP-Protocol-Version": protocol.MODERN}
_REQUEST_ERRORS = (wire.INVALID_PARAMS, wire.METHOD_NOT_FOUND, protocol.MISSING_CAPABILITY)


class ModernConnection(Connection):
    _opened: asyncio.Event | None = None

    async def open(self) -> bool:
        """Whether the server says that it speaks this era."""
        try:
            result = await self.request(Request("server/discover"))
        except SessionLost:
            # Only a modern server refuses a version in that way, and it expects a second try.
            result = await self.request(Request("server/discover"))
        if protocol.MODERN not in (wire.read(result, "supportedVersions", list[str]) or ()):
            return False
        self.version = protocol.MODERN
        self._take_info(result)
        return True

    async def listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        wanted: dict[str, object] = {
            f"{capability}ListChanged": True
            for capability in protocol.LIST_CHANGED.values()
            if self.offers(capability, "listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        if not wanted:
            return False
        self._opened = opened
        request = Request("subscriptions/listen", {"notifications": wanted})
        async with await self._send(next(self._ids), request, {}) as response:
            if is_passing(response.status):
                raise status_error(response)
            if response.status != 200 or not is_stream(response):
                return False
            await self._read_notices(response, sse.Parser(wire.MAX_MESSAGE_BYTES))
        return True

    async def _exchange(
        self, identifier: int, request: Request, meta: Mapping[str, object], allowance: Allowance
    ) -> Message:
        response = await self._send(identifier, request, meta)
        if not self.version:
            # Some legacy servers open a session even for a probe that they refuse.
            self._session_id = response.headers.get("Mcp-Session-Id")
        try:
            if response.status < 300:
                parser = sse.Parser(wire.MAX_MESSAGE_BYTES)
                answer = await self._read_reply(response, identifier, allowance, parser)
            else:
                answer = await self._refusal(response)
        except BaseException:
            response.close()
            raise
        finish(response)
        code = wire.read(answer.error, "code", int) if answer.error else None
        if code == protocol.HEADER_MISMATCH:
            raise StaleSchema("it refused the request's Mcp-Name or Mcp-Param headers")
        if code == protocol.UNSUPPORTED_VERSION:
            raise SessionLost(f"it does not speak protocol version {protocol.MODERN}")
        return answer

    async def _post(self, message: bytes) -> None:
        """Nothing in this era is sent without a request."""

    def _dispatch(self, method: str, message: Message, origin: Request | None) -> None:
        if method != protocol.ACKNOWLEDGED:
            super()._dispatch(method, message, origin)
        elif self._opened:
            self._opened.set()

    async def _send(
        self, identifier: int, request: Request, meta: Mapping[str, object]
    ) -> ClientResponse:
        meta = {
            **meta,
            protocol.VERSION_KEY: protocol.MODERN,
            protocol.CLIENT_INFO_KEY: _CLIENT_INFO,
            protocol.CAPABILITIES_KEY: request.capabilities,
        }
        if request.log_level:
            meta[protocol.LOG_LEVEL_KEY] = request.log_level
        headers = {**_HEADERS, **request.trace_headers, **request.param_headers}
        headers["Mcp-Method"] = request.method
        if key := protocol.NAMED_BY.get(request.method):
            headers["Mcp-Name"] = protocol.to_header(str(request.params[key]))
        body = wire.request(identifier, request.method, {**request.params, "_meta": meta})
        return await self.origin.send("POST", headers, body)

    @staticmethod
    async def _refusal(response: ClientResponse) -> Message:
        if response.status not in (400, 404, 405):
            raise status_error(response)
        for message in parse(await refusal_body(response)):
            code = wire.read(message.error or {}, "code", int)
            if code in (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_VERSION) or (
                code in _REQUEST_ERRORS and has_id(message)
            ):
                return message
        raise status_error(response, EraInDoubt)
