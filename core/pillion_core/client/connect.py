"""Finds the era, transport and version that a server speaks, and opens a connection in them.

The preferred way is tried first. A refusal of the modern probe proves nothing, whatever its
status, since old servers and their gateways refuse unknown methods in every way; so `initialize`
is tried as well. A failure to connect ends the search.
"""

import asyncio
import enum
from collections.abc import Mapping
from functools import partial

from pillion_core.client.connection import Connection
from pillion_core.client.http.origin import Origin
from pillion_core.client.legacy import LegacyConnection, VersionRefused
from pillion_core.client.modern import ModernConnection
from pillion_core.client.request import NOBODY, Peer
from pillion_core.client.transports.event_source import EventSource
from pillion_core.client.transports.streamable import Streamable
from pillion_core.mcp import protocol
from pillion_core.server_errors import (
    AddressRefused,
    ConnectFailed,
    Declined,
    HttpStatus,
    OpeningRefused,
    OutcomeUnknown,
    ServerError,
    SessionLost,
)


class _Way(enum.Enum):
    """An era over a transport."""

    MODERN = enum.auto()
    STREAMABLE = enum.auto()
    EVENT_SOURCE = enum.auto()


async def connect(
    origin: Origin,
    peer: Peer = NOBODY,
    *,
    prefer_legacy: bool = False,
    capabilities: Mapping[str, object] | None = None,
    like: Connection | None = None,
) -> Connection:
    """`like` is an earlier connection, whose transport and legacy version are tried first."""
    if origin.server.tool:
        from pillion_core.client.declared import DeclaredConnection

        return DeclaredConnection(origin, partial(connect, origin))
    ways = [_Way.STREAMABLE, _Way.MODERN] if prefer_legacy else [_Way.MODERN, _Way.STREAMABLE]
    transport = like.transport.name if like else origin.server.transport
    ways.insert(0 if transport == "sse" else 2, _Way.EVENT_SOURCE)
    versions = sorted(protocol.LEGACY, reverse=True)
    versions.sort(key=lambda version: like is None or version != like.offered)
    try:
        async with asyncio.timeout(origin.server.timeout):
            return await _Search(origin, peer, capabilities or {}, versions).first_of(ways)
    except TimeoutError:
        failure: ServerError = ConnectFailed(
            f"it did not finish connecting within {origin.server.timeout:g} s"
        )
    except OutcomeUnknown as error:
        failure = ConnectFailed(f"while connecting, {error.cause}")
    except SessionLost as error:
        failure = ConnectFailed(f"while connecting, {error}")
    except ServerError as error:
        failure = error
    failure.before_request = True
    raise failure from None


class _Search:
    """Tries the ways of connecting to one server, and the legacy versions within each."""

    def __init__(
        self, origin: Origin, peer: Peer, capabilities: Mapping[str, object], versions: list[str]
    ) -> None:
        self._origin = origin
        self._peer = peer
        self._capabilities = capabilities
        self._versions = versions

    async def first_of(self, ways: list[_Way]) -> Connection:
        failures: dict[_Way, ServerError] = {}
        for way in ways:
            if way is _Way.EVENT_SOURCE and not all(map(_is_wrong_way, failures.values())):
                break
            try:
                return await self._in_any_version(way)
            except ServerError as error:
                is_final = way is _Way.EVENT_SOURCE and not _is_wrong_way(error)
                if is_final or isinstance(error, ConnectFailed | AddressRefused):
                    raise
                failures[way] = error
        # The probe's failure comes last: it tells something only if `initialize` was the wrong way.
        errors = [failures[way] for way in sorted(failures, key=lambda way: way is _Way.MODERN)]
        telling = HttpStatus | OpeningRefused
        raise min(errors, key=lambda e: (_is_wrong_way(e), not isinstance(e, telling)))

    async def _in_any_version(self, way: _Way) -> Connection:
        causes = []
        for version in [protocol.MODERN] if way is _Way.MODERN else self._versions:
            connection = self._new(way)
            try:
                await connection.open(version, self._capabilities)
            except BaseException as error:
                connection.retire()
                if not isinstance(error, VersionRefused):
                    raise
                causes.append(error.cause)
            else:
                return connection
        raise causes[0]

    def _new(self, way: _Way) -> Connection:
        origin, is_modern = self._origin, way is _Way.MODERN
        reopen = partial(connect, origin, prefer_legacy=not is_modern)
        if way is _Way.EVENT_SOURCE:
            return LegacyConnection(origin, EventSource(origin), self._peer, reopen)
        kind = ModernConnection if is_modern else LegacyConnection
        return kind(origin, Streamable(origin, is_modern=is_modern), self._peer, reopen)


def _is_wrong_way(error: ServerError) -> bool:
    if isinstance(error, HttpStatus):
        return error.status in (400, 404, 405, 406)
    return isinstance(error, Declined)
