"""Runs pure code against the cluster, and says when something that it read has changed.

MCPServers, Agents, Tools, Models, Namespaces and injected pods are mirrored. Secrets, ConfigMaps
and Services are not: only their metadata is watched, and one is fetched, and kept, only while some
object refers to it.
"""

import asyncio
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from pillion_controller.machinery.loop import Loop
from pillion_controller.machinery.mirror import Mirror, without_bulk
from pillion_controller.machinery.watching import Watch
from pillion_controller.render import resolve, tools
from pillion_core import config
from pillion_core.conventions import (
    AGENTS_ANNOTATION,
    CONFIG_REVISION_ANNOTATION,
    IMPORT_ANNOTATION,
    INJECT_LABEL,
    INJECTED_LABEL,
    MODELS_ANNOTATION,
)
from pillion_core.errors import PillionError
from pillion_core.runner import RUN_LABEL
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import (
    AGENT,
    CONFIG_MAP,
    MCP_SERVER,
    MODEL,
    NAMESPACE,
    POD,
    SECRET,
    SERVICE,
    TOOL,
    Json,
    Key,
    Kind,
    key_of,
)
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer

# An object or, with no name, all of a kind's in a namespace.
_Place = tuple[Kind, str, str]
_Reader = tuple[Loop, Key]
_Result = TypeVar("_Result")

_SOURCE_KINDS = (SECRET, CONFIG_MAP, SERVICE)
_CONCURRENT_FETCHES = 16
_RUNNING_SIDECARS = {
    "labelSelector": f"{INJECTED_LABEL}=true",
    "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
}


class Cluster:
    """The mirrors and fetched objects, and which loop's key last read each of them."""

    def __init__(self, kube: Kube, namespaces: Sequence[str] = ()) -> None:
        self.kube, self.namespaces = kube, namespaces
        self.mirrors = {
            NAMESPACE: Mirror(_trim_namespace),
            MCP_SERVER: Mirror(without_bulk),
            AGENT: Mirror(without_bulk),
            MODEL: Mirror(without_bulk),
            TOOL: Mirror(tools.outline),
            POD: Mirror(_trim_pod),
        }
        for kind, mirror in self.mirrors.items():
            mirror.listeners.append(functools.partial(self._mirror_changed, kind))
        # Rendering reads a few of the Tools, and must not decode thousands of others to find them.
        self.rendered_tools = Mirror(without_bulk)
        self.sources: dict[_Place, asyncio.Task[Json | None]] = {}
        self._fetches = asyncio.Semaphore(_CONCURRENT_FETCHES)
        self._reads: dict[_Reader, set[_Place]] = {}
        self._readers: dict[_Place, set[_Reader]] = {}

    def watches(self) -> list[Watch]:
        watches = []
        for namespace in self.namespaces or [""]:
            watch = functools.partial(Watch, self.kube, namespace=namespace)
            for kind, mirror in self.mirrors.items():
                query = _RUNNING_SIDECARS if kind is POD else {}
                metadata_only = kind in (POD, NAMESPACE)
                watches.append(watch(kind, sink=mirror, query=query, metadata_only=metadata_only))
            for kind in _SOURCE_KINDS:
                watches.append(watch(kind, sink=_SourceChanges(self, kind), metadata_only=True))
        return watches

    async def read(self, loop: Loop, key: Key, compute: Callable[[Lookup], _Result]) -> _Result:
        """Computes, and from then on adds `key` to `loop` whenever what was read changes."""
        reader = loop, key
        while True:
            view = _View(self)
            try:
                result = compute(view)
                if not view.unfetched:
                    return result
            except PillionError:
                if not view.unfetched:
                    raise
            finally:
                # An incomplete pass may not have reached all it needs, so keep what was read.
                kept = self._reads.get(reader, set()) if view.unfetched else set()
                self._subscribe(reader, view.places | kept)
            for place in view.unfetched - self.sources.keys():
                self.sources[place] = asyncio.create_task(self._fetch(place))
            await self._await_sources(view.unfetched)

    def forget(self, loop: Loop, key: Key) -> None:
        self._subscribe((loop, key), set())

    def is_terminating(self, namespace: str) -> bool:
        body = self.mirrors[NAMESPACE].get(("", namespace))
        return body is not None and is_deleted(body)

    def changed(self, place: _Place) -> None:
        self.sources.pop(place, None)
        for loop, key in self._readers.get(place, ()):
            loop.add(key)

    async def _await_sources(self, places: set[_Place]) -> None:
        tasks = {place: self.sources[place] for place in places}
        await asyncio.wait(tasks.values())
        errors = {place: error for place, task in tasks.items() if (error := task.exception())}
        for place in errors:
            if self.sources.get(place) is tasks[place]:
                del self.sources[place]
        for error in errors.values():
            raise error

    async def _fetch(self, place: _Place) -> Json | None:
        async with self._fetches:
            body = await self.kube.get(*place)
        return body and without_bulk(body)

    def _subscribe(self, reader: _Reader, places: set[_Place]) -> None:
        before = self._reads.pop(reader, set())
        if places:
            self._reads[reader] = places
        for place in places - before:
            self._readers.setdefault(place, set()).add(reader)
        for place in before - places:
            self._readers[place].discard(reader)
            if not self._readers[place]:
                del self._readers[place]
                self.sources.pop(place, None)

    def _mirror_changed(self, kind: Kind, key: Key, old: Json | None, new: Json | None) -> None:
        if _intent(old) == _intent(new):
            return
        self.changed((kind, *key))
        if kind is TOOL:
            if new and tools.is_rendered(new):
                self.rendered_tools.put(new)
            elif old and tools.is_rendered(old):
                self.rendered_tools.remove(key)
            else:
                return
        self.changed((kind, key[0], ""))


class _View:
    """A `Lookup` that notes what is read. A source that is yet to be fetched looks absent."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.places: set[_Place] = set()
        self.unfetched: set[_Place] = set()

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        place, allowed = (kind, namespace, name), self._cluster.namespaces
        if kind in _SOURCE_KINDS and allowed and namespace not in allowed:
            raise Unresolved(
                f'{kind.name} "{name}" is in namespace {namespace}, which this installation '
                "is not allowed to read; add that namespace to the chart's, or write the URL"
            )
        self.places.add(place)
        if kind not in _SOURCE_KINDS:
            body = self._cluster.mirrors[kind].get((namespace, name))
            return None if body is None or (is_deleted(body) and kind is not NAMESPACE) else body
        fetch = self._cluster.sources.get(place)
        if fetch and fetch.done() and not fetch.exception():
            return fetch.result()
        self.unfetched.add(place)
        return None

    def all(self, kind: Kind, namespace: str) -> Sequence[Json]:
        self.places.add((kind, namespace, ""))
        mirror = self._cluster.rendered_tools if kind is TOOL else self._cluster.mirrors[kind]
        return [body for body in mirror.all(namespace) if not is_deleted(body)]


class _SourceChanges:
    """The sink of a metadata watch. It drops the fetched copy of each object that changes."""

    wants_all = False

    def __init__(self, cluster: Cluster, kind: Kind) -> None:
        self._cluster, self._kind = cluster, kind

    def put(self, body: Json) -> None:
        self.remove(key_of(body))

    def remove(self, key: Key) -> None:
        self._cluster.changed((self._kind, *key))

    def retain(self, namespace: str, keys: set[Key]) -> None:
        for kind, where, name in list(self._cluster.sources):
            if kind is self._kind and namespace in ("", where):
                self.remove((where, name))


async def resolve_now(kube: Kube, server: MCPServer) -> config.ServerConfig:
    """Resolves one server from fresh reads, for a replica that does not lead."""

    async def nothing(key: Key) -> None: ...

    reader = Loop("once", nothing)
    return await Cluster(kube).read(reader, server.key, functools.partial(resolve.server, server))


def is_deleted(body: Json) -> bool:
    """An object that only waits for a finalizer already counts as gone."""
    return bool(body["metadata"].get("deletionTimestamp"))


def _intent(body: Json | None) -> Json | None:
    """The object without its status and version, so that a status write counts as no change.

    The metadata that was discovered for a mode other than shared stays, since rendering reads it.
    """
    found = ((body or {}).get("status") or {}).get("authorization") or {}
    read = found if found.get("mode") else None
    return body and {**body, "status": read, "metadata": body["metadata"] | {"resourceVersion": ""}}


def _trim_pod(body: Json) -> Json:
    metadata = body["metadata"]
    annotations = metadata.get("annotations") or {}
    nudged = annotations.get(CONFIG_REVISION_ANNOTATION)
    trimmed = {"metadata": {"name": metadata["name"]}, "nudged": nudged}
    if agents := annotations.get(AGENTS_ANNOTATION):
        trimmed["runs"] = [agents, annotations.get(MODELS_ANNOTATION, "")]
    return trimmed


def _trim_namespace(body: Json) -> Json:
    metadata = body["metadata"]
    labels = metadata.get("labels") or {}
    return {
        "metadata": {
            "name": metadata["name"],
            "uid": metadata["uid"],
            "deletionTimestamp": metadata.get("deletionTimestamp"),
            "labels": {name: labels.get(name, "") for name in (INJECT_LABEL, RUN_LABEL)},
            "annotations": {
                IMPORT_ANNOTATION: (metadata.get("annotations") or {}).get(IMPORT_ANNOTATION, "")
            },
        }
    }
