"""Asks the API server why a probe could not connect to a Service.

Nothing is watched, and nothing is asked while probes connect. It reads the Service's pods and not
its EndpointSlices, since pods tell more and the controller has the right to list them anyway.
"""

import asyncio

from pillion_controller.probing import service_faults
from pillion_controller.probing.hooks import Context
from pillion_controller.probing.service_faults import Backend
from pillion_core import config, log
from pillion_core.server_errors import ConnectFailed, ConnectionRefused, ServerError
from pillion_kube.client.api import KubeError, path_of
from pillion_kube.resources.kinds import POD, SERVICE, Json, Key

# Objects that share a Service share its answer for this long.
KEEP_SECONDS = 5.0
_CONCURRENT_READS = 4
_MAX_PODS = 50

_Seen = tuple[Json | None, list[Backend] | None]


class Services:
    """The Services behind addresses that have just failed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: dict[Key, _Seen] = {}
        self._reads = asyncio.Semaphore(_CONCURRENT_READS)

    async def explain(
        self, home: str, target: config.ServerConfig | config.Model, error: ServerError
    ) -> str:
        """The error's text, with its cause if one is found. `home` is the object's namespace."""
        asked = isinstance(error, ConnectFailed) and service_faults.address(target.url, home)
        if not asked or not self._context.watches(asked.namespace):
            return str(error)
        try:
            service, backends = await self._recent((asked.namespace, asked.name))
        except KubeError as refusal:
            # The refusal's own text has the Service's name, which may come from a Secret.
            log.warning("cannot read a Service to explain a failure", status=refusal.status)
            return str(error)
        # Whoever reads this status may have no right to see another namespace's ports.
        may_quote = asked.namespace == home and not target.secret_url
        is_refused = isinstance(error, ConnectionRefused)
        cause = service_faults.fault(asked, service, backends, is_refused, may_quote)
        if cause is None:
            return str(error)
        return f"{error.fact if isinstance(error, ConnectionRefused) else error}. {cause}"

    async def _recent(self, key: Key) -> _Seen:
        async with self._reads:
            if (seen := self._seen.get(key)) is None:
                seen = self._seen[key] = await self._read(*key)
                asyncio.get_running_loop().call_later(KEEP_SECONDS, self._seen.pop, key, None)
        return seen

    async def _read(self, namespace: str, name: str) -> _Seen:
        kube = self._context.kube
        service = await kube.get(SERVICE, namespace, name)
        if not (service and (selector := service["spec"].get("selector"))):
            return service, None
        query = {
            "labelSelector": ",".join(f"{label}={value}" for label, value in selector.items()),
            "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
            "limit": str(_MAX_PODS),
        }
        page = await kube.request("GET", path_of(POD, namespace), params=query)
        backends = [service_faults.backend(pod) for pod in page.get("items") or []]
        # A ready pod may be among those that were not read.
        is_partial = page["metadata"].get("continue") and not any(it.is_ready for it in backends)
        return service, None if is_partial else backends
