"""The lists of one server session: how old each is, and the one request that renews it."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.servers.catalog import Catalog

# How long a list is served without asking again, whatever lifetime its server states.
MIN_LIFETIME_SECONDS = 5.0
MAX_LIFETIME_SECONDS = 60.0
# A name that is not in a list this old is worth asking again for.
MISS_SECONDS = 1.0


@dataclass(slots=True)
class Kept:
    """A list, and when it was fetched and runs out."""

    catalog: Catalog
    fetched: float = -math.inf
    expires: float = -math.inf
    # Agents have been told that this list is out of date.
    announced: bool = False

    @property
    def age(self) -> float:
        return time.monotonic() - self.fetched

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self.expires


class Refresh(NamedTuple):
    """A request for a list that is under way."""

    task: asyncio.Task[Catalog]
    started: float


class Lister(Protocol):
    """What the lists need from their session."""

    async def fetch(self, kind: Kind) -> tuple[Catalog, float]:
        """The list and its lifetime in seconds. Raises only `ServerError`."""

    def listed(self, kind: Kind, is_news: bool) -> None: ...

    def fail(self, error: ServerError) -> None: ...


class Lists:
    """Owns a session's lists and their refreshes."""

    def __init__(self, lister: Lister) -> None:
        self.kept: dict[Kind, Kept] = {}
        self.refreshes: dict[Kind, Refresh] = {}
        # The lists that an agent was given without this server's part.
        self.missed: set[Kind] = set()
        self._lister = lister
        self._reset_at = 0.0

    def refresh(self, kind: Kind) -> Refresh:
        """Asks the server for a list, unless that is under way."""
        if kind not in self.refreshes:
            self.refreshes[kind] = Refresh(spawn(self._fetch(kind)), time.monotonic())
        return self.refreshes[kind]

    async def fresh(self, kind: Kind) -> Catalog:
        return await asyncio.shield(self.refresh(kind).task)

    def expire(self, capability: str | None = None, *, announced: bool = False) -> None:
        """Marks lists as out of date, and with them any answer that is on its way."""
        for kind in {*self.kept, *self.refreshes}:
            if capability in (None, kind.capability):
                self.refreshes.pop(kind, None)
                if kept := self.kept.get(kind):
                    self.kept[kind] = Kept(kept.catalog, announced=kept.announced or announced)

    def recheck(self) -> None:
        """Lists the tools again, since the server may be a new version of itself."""
        kept = self.kept.get(listing.TOOLS)
        if kept and kept.age > MISS_SECONDS and listing.TOOLS not in self.refreshes:
            self.expire()
            self.refresh(listing.TOOLS)

    def reset(self) -> None:
        """Expires the lists, and disregards answers to requests that were made before now."""
        self._reset_at = time.monotonic()
        self.expire()

    async def _fetch(self, kind: Kind) -> Catalog:
        started = time.monotonic()
        try:
            catalog, lifetime = await self._lister.fetch(kind)
        except ServerError as error:
            error.before_request = True
            if self._settle(kind) and kind is listing.TOOLS:
                self._lister.fail(error)
            raise
        known, now = self.kept.get(kind), time.monotonic()
        if self._settle(kind):
            lifetime = min(max(lifetime, MIN_LIFETIME_SECONDS), MAX_LIFETIME_SECONDS)
            # The user may log in at any moment, so a stand-in is out of date from the start.
            times = () if catalog.is_stand_in else (now, now + lifetime)
            self.kept[kind] = Kept(catalog, *times)
            has_changed = known is not None and catalog is not known.catalog and not known.announced
            self._lister.listed(kind, has_changed or kind in self.missed)
            self.missed.discard(kind)
        elif started > self._reset_at and (known is None or known.fetched < started):
            # The list changed while this answer was on its way, but it is the newest at hand.
            self.kept[kind] = Kept(catalog, announced=known is not None and known.announced)
        return catalog

    def _settle(self, kind: Kind) -> bool:
        """Ends the running task's refresh. False if it had been called off."""
        refresh = self.refreshes.get(kind)
        if refresh is None or refresh.task is not asyncio.current_task():
            return False
        del self.refreshes[kind]
        return True
