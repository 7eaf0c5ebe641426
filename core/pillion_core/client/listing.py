"""Reads a whole list from a server: every page, and each item once."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Raw

from pillion_core.client.connection import Connection
from pillion_core.client.request import Request
from pillion_core.mcp import json_shape, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, ListingFailed, ListingRefused, OutcomeUnknown

MAX_PAGES = 1000
MAX_ITEMS = 10_000
# A list may take as long as connecting may, and at least this long.
MIN_SECONDS = 30.0
# What a decoded key costs, however short its text.
_KEY_BYTES = 100


class Kind(NamedTuple):
    """One of the four things that a server lists."""

    method: str
    capability: str
    # The result's field that holds the items, and the item's field that names it.
    field: str
    key: str


TOOLS = Kind("tools/list", "tools", "tools", "name")
PROMPTS = Kind("prompts/list", "prompts", "prompts", "name")
RESOURCES = Kind("resources/list", "resources", "resources", "uri")
TEMPLATES = Kind("resources/templates/list", "resources", "resourceTemplates", "uriTemplate")


class Listing(NamedTuple):
    """A whole list, by the names of its items, and how long the server says that it holds."""

    items: dict[str, Fields]
    ttl_seconds: float


async def fetch(
    connection: Connection, kind: Kind, capabilities: Mapping[str, object] | None = None
) -> Listing:
    # Servers forget to declare their tools, so those are asked for in any case.
    if kind is not TOOLS and kind.capability not in connection.capabilities:
        return Listing({}, 0)
    seconds = max(connection.origin.server.timeout, MIN_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            return await _pages(connection, kind, capabilities or {})
    except TimeoutError:
        raise ListingFailed(f"{kind.method} took longer than {seconds:g} s") from None
    except OutcomeUnknown as error:
        raise ConnectFailed(f"during {kind.method}, {error.cause}") from None
    except RpcError as error:
        is_optional = kind is not TOOLS or kind.capability not in connection.capabilities
        if error.code == wire.METHOD_NOT_FOUND and is_optional:
            return Listing({}, 0)
        raise ListingRefused(f"{kind.method} failed with JSON-RPC error {error.code}") from None


async def _pages(connection: Connection, kind: Kind, capabilities: Mapping[str, object]) -> Listing:
    items: dict[str, Fields] = {}
    cursors: set[str] = set()
    params: dict[str, str] = {}
    lifetimes, size = [], 0
    for _ in range(MAX_PAGES):
        result = await connection.request(Request(kind.method, params, capabilities=capabilities))
        # A copy, so that the items do not keep the rest of the message alive.
        text = bytes(result.get(kind.field, wire.NULL))
        size += len(text)
        for item in _items(text, kind):
            if name := wire.read(item, kind.key, str):
                items.setdefault(name, item)
                size += _KEY_BYTES * len(item)
        if size > wire.MAX_MESSAGE_BYTES or len(items) > MAX_ITEMS:
            raise ListingFailed(
                f"{kind.method} gave over {MAX_ITEMS} items or {wire.MAX_MESSAGE_BYTES >> 20} MiB"
            )
        lifetimes.append((wire.read(result, "ttlMs", float) or 0) / 1000)
        # An empty cursor is a real one. One that was seen before would repeat for ever.
        cursor = wire.read(result, "nextCursor", str)
        if cursor is None or cursor in cursors:
            return Listing(items, min(lifetimes))
        size += len(cursor)
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise ListingFailed(f"{kind.method} has more than {MAX_PAGES} pages")


def _items(text: bytes, kind: Kind) -> list[Fields]:
    if json_shape.deeper_than(text, wire.MAX_DEPTH):
        raise ListingFailed(f"{kind.method} is nested more than {wire.MAX_DEPTH} levels deep")
    # Lists nested in lists have no commas, so their brackets are counted too.
    if json_shape.wider_than(text, wire.MAX_VALUES) or json_shape.larger_than(
        text, 2 * wire.MAX_VALUES
    ):
        raise ListingFailed(f"a page of {kind.method} has more than {wire.MAX_VALUES} values")
    items = [] if text == b"null" else wire.decode(Raw(text), list[Raw])
    if items is None:
        raise ListingFailed(f"the result of {kind.method} is not a list")
    return [fields for item in items if (fields := wire.decode(item, Fields))]
