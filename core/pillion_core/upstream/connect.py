"""Finds the era and transport that a server speaks, and opens a link in them.

The preferred way is tried first. A refusal of the modern probe proves nothing, whatever its
status, since old servers and their gateways refuse unknown methods in every way; so `initialize`
is tried as well. A failure to connect ends the search.
"""

import asyncio
from collections.abc import Mapping

from pillion_core.upstream.channel import Channel
from pillion_core.upstream.errors import (
    AddressRefused,
    ConnectFailed,
    HttpStatus,
    OutcomeUnknown,
    SessionLost,
    StaleSchema,
    UpstreamError,
)
from pillion_core.upstream.event_source import EventSourceLink, NotAStream
from pillion_core.upstream.legacy import LegacyLink
from pillion_core.upstream.link import NOBODY, Link, Peer
from pillion_core.upstream.modern import ModernLink
from pillion_core.upstream.streamable import StreamableLink
from pillion_core.wire import RpcError


class _Declined(UpstreamError):
    """The server answered the opening request, but not as this era's servers do."""


async def connect(
    channel: Channel,
    peer: Peer = NOBODY,
    *,
    prefer_legacy: bool = False,
    capabilities: Mapping[str, object] | None = None,
) -> Link:
    ways: list[type[ModernLink | LegacyLink]] = [ModernLink, StreamableLink]
    if prefer_legacy:
        ways.reverse()
    ways.insert(0 if channel.server.transport == "sse" else 2, EventSourceLink)
    try:
        async with asyncio.timeout(channel.server.timeout):
            return await _first_that_works(ways, channel, peer, capabilities or {})
    except TimeoutError:
        failure: UpstreamError = ConnectFailed(
            f"it did not finish connecting within {channel.server.timeout:g} s"
        )
    except OutcomeUnknown as error:
        failure = ConnectFailed(f"while connecting, {error.cause}")
    except (SessionLost, StaleSchema) as error:
        failure = ConnectFailed(f"while connecting, {error}")
    except UpstreamError as error:
        failure = error
    failure.before_request = True
    raise failure from None


async def _first_that_works(
    ways: list[type[ModernLink | LegacyLink]],
    channel: Channel,
    peer: Peer,
    capabilities: Mapping[str, object],
) -> Link:
    failures: dict[type[Link], UpstreamError] = {}
    for way in ways:
        if way is EventSourceLink and not all(map(_is_wrong_way, failures.values())):
            break
        link = way(channel, peer)
        try:
            await _open(link, capabilities)
        except BaseException as error:
            link.retire()
            if not isinstance(error, UpstreamError) or _ends_search(way, error):
                raise
            failures[way] = error
        else:
            return link
    # The probe's failure comes last: it tells something only if `initialize` was the wrong way.
    errors = [failures[way] for way in sorted(failures, key=lambda way: way is ModernLink)]
    raise min(errors, key=lambda error: (_is_wrong_way(error), not isinstance(error, HttpStatus)))


def _ends_search(way: type[Link], error: UpstreamError) -> bool:
    is_final = way is EventSourceLink and not _is_wrong_way(error)
    return is_final or isinstance(error, ConnectFailed | AddressRefused)


async def _open(link: ModernLink | LegacyLink, capabilities: Mapping[str, object]) -> None:
    try:
        if isinstance(link, LegacyLink):
            await link.open(capabilities)
            return
        # Some old servers never answer a method that they do not know.
        async with asyncio.timeout(link.patience):
            if not await link.open():
                raise _Declined("it speaks no protocol version that Pillion knows")
    except TimeoutError:
        raise _Declined("it did not answer server/discover") from None
    except RpcError as error:
        raise _Declined(f"it refused to connect, with JSON-RPC error {error.code}") from None


def _is_wrong_way(error: UpstreamError) -> bool:
    if isinstance(error, HttpStatus):
        return error.status in (400, 404, 405, 406)
    return isinstance(error, _Declined | NotAStream)
