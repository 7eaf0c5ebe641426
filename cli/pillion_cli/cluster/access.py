"""Lets the commands, which are plain blocking code, use the asynchronous Kubernetes client."""

import asyncio
import copy
import re
import threading
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, Self, TypeVar

import aiohttp

from pillion_core.conventions import GROUP
from pillion_kube.client import kubeconfig as kubeconfigs
from pillion_kube.client.api import Kube, KubeError, path_of
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind

_Result = TypeVar("_Result")

TIMEOUT_SECONDS = 20.0
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_COMPLETED = {
    kind.plural: kind
    for kind in (
        *(kinds.MCP_SERVER, kinds.AGENT, kinds.MODEL, kinds.TOOL, kinds.QUERY),
        *(kinds.NAMESPACE, kinds.POD, kinds.TOOL_APPROVAL),
    )
}


class Cluster:
    """The client and the thread that runs its event loop, for the length of a `with` block."""

    def __init__(
        self,
        namespace: str | None = None,
        context: str | None = None,
        kubeconfig: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.target = kubeconfigs.load(kubeconfig, context)
        self.namespace = (namespace or self.target.namespace).strip()
        self._timeout = aiohttp.ClientTimeout(connect=timeout, sock_read=timeout)

    def __enter__(self) -> Self:
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._live(started)], daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *details: object) -> None:
        self._loop.call_soon_threadsafe(self._done.set)
        # After Ctrl-C, a name lookup that hangs must not hold up the exit.
        self._thread.join(2)

    async def _live(self, started: threading.Event) -> None:
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        self.kube = Kube(self.target, "pillion")
        self.kube.timeout = self._timeout
        started.set()
        await self._done.wait()
        await self.kube.close()

    def within(self, namespace: str) -> Self:
        """The same connection with another default namespace, as `-n` would give."""
        check_names(namespace)
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Waits for `work`, from any thread. A refusal is reworded for someone at a terminal."""
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except KubeError as error:
            raise KubeError(reworded(error), error.status) from None

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Json:
        return self.request("GET", path(kind, namespace, name))

    def find(self, kind: Kind, name: str, namespace: str | None = None) -> Json | None:
        check_names(namespace, name)
        return self.run(self.kube.get(kind, namespace or "", name))

    def items(self, kind: Kind, namespace: str | None = None, labels: str = "") -> list[Json]:
        """A kind's objects in a namespace or, with None, in the whole cluster."""
        check_names(namespace)
        return self.run(_items(self.kube.pages(kind, namespace or "", {"labelSelector": labels})))

    def patch(self, kind: Kind, name: str, namespace: str, changes: Json) -> Json:
        """A JSON merge patch. With `metadata.resourceVersion` it is conditional."""
        return self.run(self.kube.patch(kind, namespace, name, changes))

    def request(self, method: str, location: str, **options: Any) -> Json:
        return self.run(self.kube.request(method, location, **options))


async def _items(pages: AsyncIterator[Json]) -> list[Json]:
    return [item async for page in pages for item in page.get("items") or []]


def reworded(error: KubeError) -> str:
    if error.status == 401:
        return "the cluster refused your credentials; log in to it again"
    if error.status == 404 and not error.said and GROUP in str(error):
        return "this cluster lacks Pillion's CRDs; install the chart"
    return error.said or str(error)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_names(*names: str | None) -> None:
    for name in names:
        if name is not None and not is_name(name):
            raise KubeError(f"{name!r} is not a Kubernetes name: use a-z, 0-9, '-' and '.'")


def path(kind: Kind, namespace: str | None = None, name: str | None = None) -> str:
    check_names(namespace, name)
    return path_of(kind, namespace or "", name or "")


def completions(plural: str, flags: Mapping[str, Any]) -> list[str]:
    """Names for the shell to offer. Any failure gives none, since a shell cannot show an error."""
    try:
        if plural == "contexts":
            return kubeconfigs.contexts(flags.get("kubeconfig"))
        target = {name: flags.get(name) for name in ("namespace", "context", "kubeconfig")}
        with Cluster(timeout=3, **target) as cluster:
            scope = None if plural == "namespaces" else cluster.namespace
            return [item["metadata"]["name"] for item in cluster.items(_COMPLETED[plural], scope)]
    except Exception:
        return []
