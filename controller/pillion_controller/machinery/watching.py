"""Follows a kind in the API server, through restarts and expired watches."""

import asyncio
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from pillion_controller.machinery import metrics
from pillion_core import log
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import MODEL, NAMESPACE, QUERY, Json, Key, Kind, key_of

_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0
_NAMESPACE_POLL_SECONDS = 2.0
# An upgrade may start this process before it installs these kinds, or the right to read them.
_LATE_KINDS = (MODEL, QUERY)


class Sink(Protocol):
    """What a watch delivers objects to."""

    # False if it needs only changes, in which case the watch skips the first full list.
    wants_all: bool

    def put(self, body: Json) -> None: ...

    def remove(self, key: Key) -> None: ...

    def retain(self, namespace: str, keys: set[Key]) -> None:
        """Changes may have been missed: forget all but `keys`. No namespace means all of them."""


@dataclass
class Watch:
    """The watch of one kind, in one namespace or all, and the version that it has reached."""

    kube: Kube
    kind: Kind
    namespace: str
    sink: Sink
    query: Mapping[str, str] = field(default_factory=dict)
    metadata_only: bool = False
    synced: asyncio.Event = field(default_factory=asyncio.Event)
    _version: str = ""
    _pause: float = _SHORTEST_PAUSE
    _is_absent: bool = False

    async def run(self) -> None:
        polls = self.kind is NAMESPACE and self.namespace
        while True:
            try:
                await (self._poll_namespace() if polls else self._follow())
            except KubeError as error:
                metrics.WATCH_ERRORS.labels(self.kind.name).inc()
                # 504 is for a version from the future, as after a restore of etcd.
                if error.status in (410, 504):
                    log.info("the watch expired, so listing again", kind=self.kind.name)
                    self._version = ""
                elif error.status in (403, 404) and self.kind in _LATE_KINDS:
                    self._go_without(error)
                else:
                    log.warning("cannot watch", kind=self.kind.name, error=f"{error}{_fix(error)}")
                self._pause = min(self._pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(self._pause * random.uniform(0.5, 1))

    def _go_without(self, error: KubeError) -> None:
        """Lets the other kinds be served meanwhile. What was read before stays until a list."""
        if not self._is_absent:
            log.warning("going on without", kind=self.kind.name, error=f"{error}{_fix(error)}")
        self._version, self._is_absent = "", True
        self.synced.set()

    async def _follow(self) -> None:
        self._version = self._version or await self._list()
        self._is_absent = False
        self.synced.set()
        query = {**self.query, "resourceVersion": self._version}
        events = self.kube.watch(self.kind, self.namespace, query, self.metadata_only)
        async for change, body in events:
            self._version, self._pause = body["metadata"]["resourceVersion"], _SHORTEST_PAUSE
            if change == "DELETED":
                self.sink.remove(key_of(body))
            elif change != "BOOKMARK":
                self.sink.put(body)

    async def _list(self) -> str:
        keys: set[Key] = set()
        query = self.query if self.sink.wants_all else {"limit": "1"}
        async for page in self.kube.pages(self.kind, self.namespace, query, self.metadata_only):
            version: str = page["metadata"]["resourceVersion"]
            if not self.sink.wants_all:
                break
            for body in page.get("items") or []:
                keys.add(key_of(body))
                self.sink.put(body)
        self.sink.retain(self.namespace, keys)
        return version

    async def _poll_namespace(self) -> None:
        # A Role can allow a get of its own Namespace, but no list or watch.
        if body := await self.kube.get(NAMESPACE, "", self.namespace):
            self.sink.put(body)
        else:
            self.sink.remove(("", self.namespace))
        self.synced.set()
        await asyncio.sleep(_NAMESPACE_POLL_SECONDS)


def _fix(error: KubeError) -> str:
    return {
        403: "; give this process the chart's RBAC rules",
        404: "; install the chart's CRDs",
    }.get(error.status, "")
