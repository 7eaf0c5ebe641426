"""The modern era: each request stands alone, and closing its response cancels it."""

import asyncio
from collections.abc import Collection, Mapping

from pillion_core.client import refusals
from pillion_core.client.connection import Connection
from pillion_core.client.request import Request
from pillion_core.client.transports.base import Outgoing, Refusal
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_core.server_errors import Declined, ServerError, SessionLost, StaleSchema

_CLIENT_INFO = wire.raw(protocol.IMPLEMENTATION)


class ModernConnection(Connection):
    """A connection that opens with `server/discover`, and says who it is in every request."""

    is_modern = True
    _opened: asyncio.Event | None = None

    async def open(self, version: str, capabilities: Mapping[str, object]) -> None:
        await self.transport.open(self, self.patience)
        try:
            # Some old servers never answer a method that they do not know.
            async with asyncio.timeout(self.patience):
                result = await self._exchange(Request("server/discover"))
                if isinstance(result, Refusal) and _refuses_version(result):
                    # Only a modern server refuses in that way, and it expects a second try.
                    result = await self._exchange(Request("server/discover"))
        except TimeoutError:
            raise Declined("it did not answer server/discover") from None
        if isinstance(result, Refusal):
            raise refusals.as_declined(result)
        if version not in (wire.read(result, "supportedVersions", list[str]) or ()):
            raise Declined("it speaks no protocol version that Pillion knows")
        self._take_info(version, result)

    def receive(self, message: Message, awaited: int) -> None:
        if awaited or message.method != protocol.ACKNOWLEDGED:
            super().receive(message, awaited)
        elif self._opened:
            self._opened.set()

    def _encode(
        self, identifier: int, request: Request, meta: Mapping[str, object]
    ) -> tuple[bytes, dict[str, str]]:
        meta = {
            **meta,
            protocol.VERSION_KEY: protocol.MODERN,
            protocol.CLIENT_INFO_KEY: _CLIENT_INFO,
            protocol.CAPABILITIES_KEY: request.capabilities,
        }
        if request.log_level:
            meta[protocol.LOG_LEVEL_KEY] = request.log_level
        headers = {
            "MCP-Protocol-Version": protocol.MODERN,
            "Mcp-Method": request.method,
            **request.trace_headers,
            **request.param_headers,
        }
        if key := protocol.NAMED_BY.get(request.method):
            headers["Mcp-Name"] = protocol.to_header(str(request.params[key]))
        return wire.request(identifier, request.method, {**request.params, "_meta": meta}), headers

    async def _listen(self, uris: Collection[str], opened: asyncio.Event) -> bool | Refusal:
        wanted: dict[str, object] = {
            f"{capability}ListChanged": True
            for capability in protocol.LIST_CHANGED.values()
            if self.offers(capability, "listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        if not wanted:
            return False
        self._opened, identifier = opened, next(self._ids)
        request = Request("subscriptions/listen", {"notifications": wanted})
        body, headers = self._encode(identifier, request, {})
        return await self.transport.listen(
            opened, Outgoing(identifier, body, headers, self.origin.allowance())
        )

    async def _explain(self, method: str, refusal: Refusal) -> ServerError | RpcError:
        # The protocol has a server check these two before it acts, and answer 400.
        if refusals.status(refusal) == 400 and refusals.code(refusal) == protocol.HEADER_MISMATCH:
            return StaleSchema("it refused the request's Mcp-Name or Mcp-Param headers")
        if refusals.status(refusal) == 400 and _refuses_version(refusal):
            return SessionLost(f"it does not speak protocol version {protocol.MODERN}")
        return await super()._explain(method, refusal)


def _refuses_version(refusal: Refusal) -> bool:
    return refusals.code(refusal) == protocol.UNSUPPORTED_VERSION
