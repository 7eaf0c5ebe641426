"""Keeps a copy of one kind's objects by a watch, and knows why when it cannot."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from pillion_cli.cluster import access
from pillion_core.errors import PillionError
from pillion_kube.client.api import Kube, KubeError, path_of
from pillion_kube.resources.kinds import NAMESPACE, Json, Key, Kind, key_of

_Kept = TypeVar("_Kept")

RETRY_SECONDS = 1.0
# For what cannot be watched, and for a right or a kind that may be added later.
POLL_SECONDS = 5.0


def whole(body: Json) -> Json:
    body["metadata"].pop("managedFields", None)
    return body


class Mirror(Generic[_Kept]):
    """`follow` runs on the client's loop, and any thread may read. `keep` makes what is stored."""

    def __init__(self, kind: Kind, namespace: str | None, keep: Callable[[Json], _Kept]) -> None:
        self.kind, self._namespace, self._keep = kind, namespace or "", keep
        self.error: KubeError | None = None
        self._lock = threading.Lock()
        self._objects: dict[Key, _Kept] | None = None
        self._copy: Mapping[Key, _Kept] | None = None

    def objects(self) -> Mapping[Key, _Kept] | None:
        """In order, and the same mapping until something changes. None until the first answer."""
        with self._lock:
            if self._copy is None and self._objects is not None:
                self._copy = {key: self._objects[key] for key in sorted(self._objects)}
            return self._copy

    async def follow(self, kube: Kube) -> None:
        retry = RETRY_SECONDS
        while True:
            pause, started = POLL_SECONDS, time.monotonic()
            try:
                if self.kind is NAMESPACE and self._namespace:
                    # A Role can allow a get of its own Namespace, but no list or watch.
                    self._replace(
                        [await kube.request("GET", path_of(NAMESPACE, "", self._namespace))]
                    )
                else:
                    await self._watch(kube, await self._list(kube))
            except KubeError as error:
                if error.status in (403, 404):
                    self._replace([], KubeError(access.reworded(error), error.status))
                else:
                    # Each attempt lists everything, so one that fails at once waits longer.
                    has_lasted = time.monotonic() - started > POLL_SECONDS
                    pause = retry = RETRY_SECONDS if has_lasted else min(2 * retry, POLL_SECONDS)
                    if error.status != 410:
                        self.error = KubeError(access.reworded(error), error.status)
            except PillionError as error:
                self.error = KubeError(str(error))
            except Exception as error:
                # A kubeconfig's plugin can fail in any way, and its text may quote a credential.
                self.error = KubeError(f"reading the cluster failed with {type(error).__name__}")
            await asyncio.sleep(pause)

    async def _list(self, kube: Kube) -> str:
        kept: dict[Key, _Kept] = {}
        async for page in kube.pages(self.kind, self._namespace, {}):
            kept.update((key_of(body), self._keep(body)) for body in page.get("items") or [])
        self._store(kept, None)
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, kube: Kube, version: str) -> None:
        """Returns if the user may list the kind but not watch it."""
        try:
            while True:
                query = {"resourceVersion": version}
                async for change, body in kube.watch(self.kind, self._namespace, query):
                    version = body["metadata"]["resourceVersion"]
                    if change != "BOOKMARK":
                        self._apply(change, body)
                await asyncio.sleep(RETRY_SECONDS)
        except KubeError as error:
            if error.status != 403:
                raise

    def _apply(self, change: str, body: Json) -> None:
        with self._lock:
            assert self._objects is not None
            if change == "DELETED":
                self._objects.pop(key_of(body), None)
            else:
                self._objects[key_of(body)] = self._keep(body)
            self._copy = None

    def _replace(self, bodies: list[Json], error: KubeError | None = None) -> None:
        self._store({key_of(body): self._keep(body) for body in bodies}, error)

    def _store(self, objects: dict[Key, _Kept], error: KubeError | None) -> None:
        with self._lock:
            self.error = error
            if objects != self._objects:
                self._objects, self._copy = objects, None
