"""One visit to a server: connect, list its tools, say goodbye."""

from typing import Any

from pillion_core import credentials
from pillion_core.client import listing
from pillion_core.client.connect import connect
from pillion_core.client.http import challenge
from pillion_core.client.http.dialing import Guard
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.config import ServerConfig
from pillion_core.mcp import wire
from pillion_core.server_errors import (
    HttpStatus,
    ListingFailed,
    ServerError,
    may_be_about_credentials,
)


async def probe(server: ServerConfig, guard: Guard | None = None) -> list[dict[str, Any]]:
    """The server's tools. `guard` sees each address before a connection is made to it."""
    async with Network(guard) as network:
        found = await visit(Origin(network, server, credentials.headers_for(server)))
    tools: list[dict[str, Any]] = wire.plain(list(found.items.values()))
    return tools


async def visit(origin: Origin) -> listing.Listing:
    connection = await connect(origin)
    try:
        return await listing.fetch(connection, listing.TOOLS)
    except ServerError as error:
        if _wants_credential(error, origin.server):
            raise
        raise ListingFailed(str(error)) from None
    finally:
        await connection.close()


def _wants_credential(error: ServerError, server: ServerConfig) -> bool:
    if (server.overrides.require or server.identity) and may_be_about_credentials(error):
        return True
    return isinstance(error, HttpStatus) and (
        error.status == 401 or challenge.parse(error.challenges).insufficient_scope
    )
