"""Makes kubelets deliver a new config at once, and not at their next sync a minute or so later.

A kubelet syncs a pod's volumes when the pod's annotations change. It may see that change before
it sees the new Secret, so each pod is nudged twice, a moment apart. A lost nudge only costs time.
"""

import asyncio

from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_core import config, log
from pillion_core.conventions import CONFIG_REVISION_ANNOTATION
from pillion_kube.client.api import KubeError
from pillion_kube.resources.kinds import POD, Key

PODS_PER_SECOND = 50
_FIRST_DELAY = 0.2
_SECOND_DELAY = 1.5
_IN_FLIGHT = 10
# All namespaces share PODS_PER_SECOND, so a high concurrency adds no load.
_CONCURRENT_NAMESPACES = 500


class Nudges:
    """The revision that each namespace's pods are yet to be told of, and the rate limit."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._revisions: dict[str, str] = {}
        self._next_turn = 0.0
        self.loop = Loop("nudges", self._nudge_namespace, _CONCURRENT_NAMESPACES)

    def request(self, namespace: str, revision: str) -> None:
        self._revisions[namespace] = revision
        self.loop.add(("", namespace))

    def resume(self, namespace: str, rendered: config.Config) -> None:
        """Nudges the namespace if the previous leader may have stopped before it had done so."""
        seen = {pod["nudged"] for pod in self._cluster.mirrors[POD].all(namespace)}
        # Most pods that were never nudged started with this config. Nudge those only if the
        # config has a token, since an old config would make them call with an expired one.
        if not any(server.bearer for server in rendered.servers):
            seen.discard(None)
        if seen - {rendered.revision}:
            self.request(namespace, rendered.revision)

    async def _nudge_namespace(self, key: Key) -> None:
        namespace = key[1]
        await asyncio.sleep(_FIRST_DELAY)
        if (revision := self._revisions.pop(namespace, None)) is None:
            return
        await asyncio.gather(
            self._round(namespace, f"{revision}-early"), asyncio.sleep(_SECOND_DELAY)
        )
        # A newer config is about to get two rounds of its own.
        if namespace not in self._revisions:
            await self._round(namespace, revision)

    async def _round(self, namespace: str, value: str) -> None:
        pods = iter(list(self._cluster.mirrors[POD].names(namespace)))
        # Patch the status subresource, so that the controller needs no right to a pod's spec.
        patch = {"metadata": {"annotations": {CONFIG_REVISION_ANNOTATION: value}}}

        async def work() -> None:
            for pod in pods:
                await self._wait_for_turn()
                try:
                    await self._cluster.kube.patch(POD, namespace, pod, patch, "status")
                except KubeError as error:
                    if error.status != 404:
                        log.warning("cannot nudge a pod", error=str(error))

        await asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))

    async def _wait_for_turn(self) -> None:
        now = asyncio.get_running_loop().time()
        turn = max(now, self._next_turn)
        self._next_turn = turn + 1 / PODS_PER_SECOND
        await asyncio.sleep(turn - now)
