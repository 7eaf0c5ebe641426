"""Which servers a pod may get users' tokens for."""

import asyncio
from typing import NamedTuple

from pillion_controller.broker import pods
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.servers import Server, Servers
from pillion_controller.render.selections import Selections
from pillion_core.text import visible
from pillion_core.user_api import digest
from pillion_kube.client.api import Kube

# A pod's requests come in bursts, which share one reading.
REMEMBER_SECONDS = 1.0


class _Reading(NamedTuple):
    """What the API server said of a pod and of its namespace."""

    flags: dict[str, str]
    selections: Selections


class Selected:
    """Owns the recent readings."""

    def __init__(self, kube: Kube, servers: Servers) -> None:
        self._kube, self._servers = kube, servers
        self._readings: dict[Pod, asyncio.Task[_Reading]] = {}

    async def require_sidecar(self, pod: Pod) -> None:
        await self._reading(pod)

    async def server(self, pod: Pod, name: str, address: str) -> Server:
        flags, selections = await self._reading(pod)
        if not selections.has(name, flags):
            raise pods.not_selected(pod, name)
        source = selections.taking_users(name, flags)
        server = self._servers.get(source) if source else None
        if server is None or digest(server.address) != address:
            raise Refused(
                "outdated",
                f'the sidecar and the broker differ on the address or mode of "{visible(name)}"; '
                "after a change, that lasts some seconds",
            )
        return server

    async def _reading(self, pod: Pod) -> _Reading:
        if pod not in self._readings:
            self._readings[pod] = asyncio.create_task(self._read(pod))
        return await asyncio.shield(self._readings[pod])

    async def _read(self, pod: Pod) -> _Reading:
        try:
            flags = await pods.sidecar_flags(self._kube, pod)
            return _Reading(flags, await pods.published(self._kube, pod.namespace))
        finally:
            asyncio.get_running_loop().call_later(REMEMBER_SECONDS, self._readings.pop, pod)
