"""A watched copy of the Queries that are queued or held, and the requests that wait for a change.

The copy only says what to try. Each write names the version that it was worked out from.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from pillion_controller.broker import metrics
from pillion_controller.machinery.watching import Watch
from pillion_controller.queries import phases, records
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import QUERY, Json, Key, key_of
from pillion_kube.resources.query import HELD_PHASES, Query


class Board:
    """Owns the watches, the copy and the waiters."""

    wants_all = True

    def __init__(self, kube: Kube, namespaces: Sequence[str]) -> None:
        self._watches = {name: Watch(kube, QUERY, name, self) for name in namespaces or [""]}
        # By namespace and name, in the order of arrival.
        self._queued: dict[str, dict[str, Query]] = {}
        self.held: dict[Key, Query] = {}
        # A key with no name stands for a namespace's queue.
        self._waiters: dict[Key, set[asyncio.Event]] = {}
        # Called for each change of a held Query, and for its end.
        self.listeners: list[Callable[[Key], None]] = []
        self.is_closing = False

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches.values()))

    def has_read(self, namespace: str) -> bool:
        return (self._watches.get("") or self._watches[namespace]).synced.is_set()

    def queued(self, namespace: str) -> list[Query]:
        """Oldest first."""
        queries = self._queued.get(namespace, {}).values()
        return sorted(queries, key=lambda query: query.metadata.creation_timestamp)

    def strike(self, query: Query) -> None:
        """Takes this version out of the queue, once it is known not to be the latest."""
        namespace, name = query.key
        if self._queued.get(namespace, {}).get(name) is query:
            self._dequeue(query.key)

    @contextlib.contextmanager
    def changes(self, keys: Iterable[Key]) -> Iterator[asyncio.Event]:
        """An event that is set when one of them changes, or this replica is about to exit."""
        changed, keys = asyncio.Event(), set(keys)
        for key in keys:
            self._waiters.setdefault(key, set()).add(changed)
        try:
            yield changed
        finally:
            for key in keys:
                self._waiters[key].discard(changed)
                if not self._waiters[key]:
                    del self._waiters[key]

    def wake(self, key: Key) -> None:
        for changed in self._waiters.get(key, ()):
            changed.set()

    def release_waiters(self) -> None:
        self.is_closing = True
        for key in self._waiters:
            self.wake(key)

    def put(self, body: Json) -> None:
        status = body.get("status") or {}
        is_open = status.get("phase") in ("queued", *HELD_PHASES)
        if plan := status.get("pillion", {}).get("plan"):
            plan.pop("sealed", None)
        self._replace(key_of(body), records.parsed(body) if is_open else None)

    def remove(self, key: Key) -> None:
        self._replace(key, None)

    def retain(self, namespace: str, keys: set[Key]) -> None:
        queued = {(where, name) for where, queue in self._queued.items() for name in queue}
        for key in (queued | self.held.keys()) - keys:
            if namespace in ("", key[0]):
                self.remove(key)

    def _replace(self, key: Key, new: Query | None) -> None:
        was_held = self.held.pop(key, None)
        if new and new.phase == "queued":
            self._queued.setdefault(key[0], {})[key[1]] = new
            metrics.QUERIES_QUEUED.labels(key[0]).set(len(self._queued[key[0]]))
            self.wake((key[0], ""))
        else:
            self._dequeue(key)
        if new and phases.run_of(new):
            self.held[key] = new
        self.wake(key)
        if was_held or key in self.held:
            for listener in self.listeners:
                listener(key)

    def _dequeue(self, key: Key) -> None:
        queue = self._queued.get(key[0], {})
        if queue.pop(key[1], None):
            metrics.QUERIES_QUEUED.labels(key[0]).set(len(queue))
            if not queue:
                metrics.QUERIES_QUEUED.remove(key[0])
                del self._queued[key[0]]
