"""The legacy era: a handshake agrees on a version and capabilities, once for the connection."""

import asyncio
from collections.abc import Collection, Mapping

from pillion_core.background import spawn
from pillion_core.client import refusals
from pillion_core.client.connection import Connection
from pillion_core.client.request import Request
from pillion_core.client.transports.base import COURTESY_SECONDS, Refusal
from pillion_core.mcp import protocol, wire
from pillion_core.server_errors import ServerError
from pillion_core.text import visible


class VersionRefused(ServerError):
    """The handshake failed with `cause`, and may succeed with another protocol version."""

    def __init__(self, cause: ServerError) -> None:
        super().__init__(str(cause))
        self.cause = cause


class LegacyConnection(Connection):
    """A connection that opens with `initialize`, over either transport."""

    async def open(self, version: str, capabilities: Mapping[str, object]) -> None:
        await self.transport.open(self, self.patience)
        self.offered = version
        hello = {
            "protocolVersion": version,
            "capabilities": capabilities,
            "clientInfo": protocol.IMPLEMENTATION,
        }
        result = await self._exchange(Request("initialize", hello))
        if isinstance(result, Refusal):
            failure = refusals.as_declined(result)
            is_version = refusals.may_be_about_version(result, version)
            raise VersionRefused(failure) if is_version else failure
        chosen = (wire.read(result, "protocolVersion", str) or "none").strip()
        if chosen not in protocol.LEGACY:
            failure = ServerError(
                f"it chose an unknown protocol version, {visible(chosen, limit=16)}"
            )
            raise failure if chosen == protocol.MODERN else VersionRefused(failure)
        self._take_info(chosen, result)
        await self._confirm()

    async def _confirm(self) -> None:
        """Many servers fail on this notification and work all the same, so only a complaint about
        the version counts. One that needed it refuses the next request, which shows as a loss."""
        posting = spawn(self.transport.post(wire.notification("notifications/initialized")))
        try:
            await asyncio.wait([posting], timeout=min(self.patience, COURTESY_SECONDS) / 4)
        finally:
            asyncio.get_running_loop().call_later(COURTESY_SECONDS, posting.cancel)
        refusal = posting.result() if posting.done() and not posting.exception() else None
        if refusal and refusals.names_version(refusal):
            raise VersionRefused(refusals.as_declined(refusal))

    def _encode(
        self, identifier: int, request: Request, meta: Mapping[str, object]
    ) -> tuple[bytes, dict[str, str]]:
        params = {**request.params, "_meta": meta} if meta else request.params
        return wire.request(identifier, request.method, params), request.trace_headers

    async def _listen(self, uris: Collection[str], opened: asyncio.Event) -> bool | Refusal:
        return await self.transport.listen(opened, None)
