"""The tools that one caller may find, and the index of each server's list.

An index lives as long as its catalog. So users whose lists are equal share one, and the bounds on
accounts and lists bound the indexes too.
"""

import asyncio
import time
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.methods.search import documents
from pillion_runtime.proxy.methods.search.index import Document, Segment
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.policy.terms import Terms
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.registry import ServerRegistry

# How long indexing runs before other requests get their turn.
_TURN_SECONDS = 0.002


class Shelf:
    """Owns the index of what one grant offers of one list."""

    def __init__(self, catalog: Catalog, grant: Grant, is_prefixed: bool) -> None:
        self.grant = grant
        self.segment = Segment()
        # In the order of the segment's documents.
        self.entries: list[tuple[str, Tool, Terms]] = []
        self.places: dict[str, int] = {}
        # The tools that an app's page may call and a model may not.
        self.app_only: set[str] = set()
        self.filling = spawn(self._fill(catalog, is_prefixed))

    async def _fill(self, catalog: Catalog, is_prefixed: bool) -> None:
        # Lists are indexed one at a time, or each of them would take a turn between two requests.
        async with _indexing:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
            for _ in self.segment.build(self._documents(catalog, is_prefixed)):
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS

    def _documents(self, catalog: Catalog, is_prefixed: bool) -> Iterator[Document]:
        for name, tool, terms in catalog.offered(self.grant, is_prefixed=is_prefixed):
            if tool.is_app_only:
                self.app_only.add(name)
                continue
            self.places[name] = len(self.entries)
            self.entries.append((name, tool, terms))
            own_name = name if name in self.grant.aliases else tool.name
            definition = terms.shown(tool.shown(to_modern=True))
            yield documents.of(self.grant.server.name, own_name, definition)


_indexing = asyncio.Lock()
# By catalog, and by whether the names are prefixed.
_shelves: WeakKeyDictionary[Catalog, dict[bool, Shelf]] = WeakKeyDictionary()


async def current(registry: ServerRegistry, call: Call) -> list[Shelf]:
    """A filled shelf for each server, from the lists that `tools/list` would give the caller."""
    accounts = catalogs.accounts_for(registry, call, listing.TOOLS)
    found = await catalogs.current(accounts, call, listing.TOOLS)
    is_prefixed = call.caller.route is None
    # The config can change while a list is indexed, so the grants are read again after a wait.
    while True:
        shelves = [
            of(c, a.server.grant, is_prefixed=is_prefixed) for a, c in found if not a.is_closed
        ]
        if not (filling := [shelf.filling for shelf in shelves if not shelf.filling.done()]):
            return shelves
        await asyncio.wait(filling)


def of(catalog: Catalog, grant: Grant, *, is_prefixed: bool) -> Shelf:
    kept = _shelves.get(catalog) or _shelves.setdefault(catalog, {})
    shelf = kept.get(is_prefixed)
    if shelf is None or shelf.grant is not grant:
        shelf = kept[is_prefixed] = Shelf(catalog, grant, is_prefixed)
    return shelf
