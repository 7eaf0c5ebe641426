"""Stands where a declared tool's MCP server would be, so that it is listed as any other tool is."""

import asyncio
import contextlib
from collections.abc import Collection, Mapping
from functools import cached_property

from pillion_core.client.connection import Connection, Reopen
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.origin import Origin
from pillion_core.client.request import NOBODY, Request
from pillion_core.client.transports.base import Outgoing, Receiver
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Message


class DeclaredConnection(Connection):
    """Lists the one tool. Its calls are no MCP requests, so their sender uses `client`."""

    def __init__(self, origin: Origin, reopen: Reopen) -> None:
        self._listing = _Listing(self)
        super().__init__(origin, self._listing, NOBODY, reopen)

    @cached_property
    def client(self) -> HttpClient:
        return HttpClient(self.origin.network, self.origin.server, self.origin.url)

    def doubt(self) -> None:
        """A call could not connect, so the tool counts as down until its host can be reached."""
        self._listing.is_in_doubt = True

    async def open(self, version: str, capabilities: Mapping[str, object]) -> None:
        """There is no handshake."""

    def _encode(
        self, identifier: int, request: Request, meta: Mapping[str, object]
    ) -> tuple[bytes, dict[str, str]]:
        return b"", {}

    async def _listen(self, uris: Collection[str], opened: asyncio.Event) -> bool:
        return False


class _Reached(Exception):
    """Stops a request once it has a connection, and before anything is sent."""


class _Listing:
    """A transport that answers with the tool's definition from the config."""

    name, version, has_session = "http", "", False

    def __init__(self, connection: DeclaredConnection) -> None:
        self.is_in_doubt = False
        self._connection = connection

    async def open(self, receiver: Receiver, patience: float) -> None:
        pass

    async def exchange(self, request: Outgoing) -> Message:
        origin = self._connection.origin
        if self.is_in_doubt:
            with contextlib.suppress(_Reached):
                await self._connection.client.send("GET", origin.url, {}, None, _stop)
            self.is_in_doubt = False
        tool = origin.server.tool
        assert tool
        return Message(result={"tools": wire.raw([{"name": tool.name, **tool.definition}])})

    async def post(self, message: bytes) -> None:
        pass

    async def listen(self, opened: asyncio.Event, request: Outgoing | None) -> bool:
        return False

    async def close(self) -> None:
        pass


def _stop() -> None:
    raise _Reached
