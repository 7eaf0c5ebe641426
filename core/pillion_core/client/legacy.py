"""What the legacy era's two transports share: the handshake."""

from collections.abc import Mapping

from pillion_core.client.connection import Connection, Request
from pillion_core.mcp import protocol, wire
from pillion_core.server_errors import ServerError
from pillion_core.text import visible


def blames_session(refusal: bytes) -> bool:
    """Whether a 400 stands for an unknown session, as it does in the older SDKs' servers."""
    return b"-32000" in refusal or b"session" in refusal.lower()


class LegacyConnection(Connection):
    async def open(self, capabilities: Mapping[str, object]) -> None:
        hello = {
            "protocolVersion": protocol.LEGACY[-1],
            "capabilities": capabilities,
            "clientInfo": protocol.IMPLEMENTATION,
        }
        result = await self.request(Request("initialize", hello))
        version = wire.read(result, "protocolVersion", str) or "none"
        if version not in protocol.LEGACY:
            raise ServerError(f"it chose an unknown protocol version, {visible(version, limit=16)}")
        self.version = version
        self._take_info(result)
        await self._post(wire.notification("notifications/initialized"))

    @staticmethod
    def _body(identifier: int, request: Request, meta: Mapping[str, object]) -> bytes:
        params = {**request.params, "_meta": meta} if meta else request.params
        return wire.request(identifier, request.method, params)
