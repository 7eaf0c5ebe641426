"""One visit to a server: connect, list its tools, say goodbye."""

from typing import Any

from pillion_core import wire
from pillion_core.config import Server
from pillion_core.upstream import challenge, listing
from pillion_core.upstream.channel import Channel, credentials
from pillion_core.upstream.connect import connect
from pillion_core.upstream.errors import HttpStatus, ListingFailed, UpstreamError
from pillion_core.upstream.network import Guard, Network


async def probe(server: Server, guard: Guard | None = None) -> list[dict[str, Any]]:
    """The server's tools. `guard` sees each address before a connection is made to it."""
    async with Network(guard) as network:
        found = await visit(Channel(network, server, credentials(server)))
    tools: list[dict[str, Any]] = wire.plain(list(found.items.values()))
    return tools


async def visit(channel: Channel) -> listing.Listing:
    link = await connect(channel)
    try:
        return await listing.fetch(link, listing.TOOLS)
    except UpstreamError as error:
        if _wants_login(error):
            raise
        raise ListingFailed(str(error)) from None
    finally:
        await link.close()


def _wants_login(error: UpstreamError) -> bool:
    return isinstance(error, HttpStatus) and (
        error.status == 401 or challenge.parse(error.challenges).insufficient_scope
    )
