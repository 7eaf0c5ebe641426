"""Finds the era and transport that a server speaks, and opens a connection in them.

The preferred way is tried first. A refusal of the modern probe proves nothing, whatever its
status, since old servers and their gateways refuse unknown methods in every way; so `initialize`
is tried as well. A failure to connect ends the search.
"""

import asyncio
from collections.abc import Mapping

from pillion_core.client.connection import NOBODY, Connection, Peer
from pillion_core.client.event_source import EventSourceConnection, NotAStream
from pillion_core.client.http.origin import Origin
from pillion_core.client.legacy import LegacyConnection
from pillion_core.client.modern import ModernConnection
from pillion_core.client.streamable import StreamableConnection
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import (
    AddressRefused,
    ConnectFailed,
    HttpStatus,
    OutcomeUnknown,
    ServerError,
    SessionLost,
    StaleSchema,
)


class _Declined(ServerError):
    """The server answered the opening request, but not as this era's servers do."""


async def connect(
    origin: Origin,
    peer: Peer = NOBODY,
    *,
    prefer_legacy: bool = False,
    capabilities: Mapping[str, object] | None = None,
) -> Connection:
    ways: list[type[ModernConnection | LegacyConnection]] = [ModernConnection, StreamableConnection]
    if prefer_legacy:
        ways.reverse()
    ways.insert(0 if origin.server.transport == "sse" else 2, EventSourceConnection)
    try:
        async with asyncio.timeout(origin.server.timeout):
            return await _first_that_works(ways, origin, peer, capabilities or {})
    except TimeoutError:
        failure: ServerError = ConnectFailed(
            f"it did not finish connecting within {origin.server.timeout:g} s"
        )
    except OutcomeUnknown as error:
        failure = ConnectFailed(f"while connecting, {error.cause}")
    except (SessionLost, StaleSchema) as error:
        failure = ConnectFailed(f"while connecting, {error}")
    except ServerError as error:
        failure = error
    failure.before_request = True
    raise failure from None


async def _first_that_works(
    ways: list[type[ModernConnection | LegacyConnection]],
    origin: Origin,
    peer: Peer,
    capabilities: Mapping[str, object],
) -> Connection:
    failures: dict[type[Connection], ServerError] = {}
    for way in ways:
        if way is EventSourceConnection and not all(map(_is_wrong_way, failures.values())):
            break
        connection = way(origin, peer)
        try:
            await _open(connection, capabilities)
        except BaseException as error:
            connection.retire()
            if not isinstance(error, ServerError) or _ends_search(way, error):
                raise
            failures[way] = error
        else:
            return connection
    # The probe's failure comes last: it tells something only if `initialize` was the wrong way.
    errors = [failures[way] for way in sorted(failures, key=lambda way: way is ModernConnection)]
    raise min(errors, key=lambda error: (_is_wrong_way(error), not isinstance(error, HttpStatus)))


def _ends_search(way: type[Connection], error: ServerError) -> bool:
    is_final = way is EventSourceConnection and not _is_wrong_way(error)
    return is_final or isinstance(error, ConnectFailed | AddressRefused)


async def _open(
    connection: ModernConnection | LegacyConnection, capabilities: Mapping[str, object]
) -> None:
    try:
        if isinstance(connection, LegacyConnection):
            await connection.open(capabilities)
            return
        # Some old servers never answer a method that they do not know.
        async with asyncio.timeout(connection.patience):
            if not await connection.open():
                raise _Declined("it speaks no protocol version that Pillion knows")
    except TimeoutError:
        raise _Declined("it did not answer server/discover") from None
    except RpcError as error:
        raise _Declined(f"it refused to connect, with JSON-RPC error {error.code}") from None


def _is_wrong_way(error: ServerError) -> bool:
    if isinstance(error, HttpStatus):
        return error.status in (400, 404, 405, 406)
    return isinstance(error, _Declined | NotAStream)
