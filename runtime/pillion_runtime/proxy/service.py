"""One of the pod's servers: what the pod may do with it, and its backend for each override."""

import time
from functools import partial

from pillion_core.client import listing
from pillion_core.client.http.network import Network
from pillion_runtime.proxy import overrides
from pillion_runtime.proxy.backend import Announce, Backend
from pillion_runtime.proxy.limits import Limiter
from pillion_runtime.proxy.metrics import ServerMetrics
from pillion_runtime.proxy.overrides import Headers, OverrideRefused, RunOverrides
from pillion_runtime.proxy.selection import Grant

MAX_OVERRIDE_SETS = 64
OVERRIDE_IDLE_SECONDS = 600.0


class Service:
    def __init__(
        self, grant: Grant, limiter: Limiter, network: Network, limit: int, announce: Announce
    ) -> None:
        self.name = grant.server.name
        self.grant = grant
        self.limiter = limiter
        self.limiter.configure(grant.server.limits)
        self.metrics = ServerMetrics(grant.server.source or self.name)
        # In flight.
        self.calls = 0
        self.request_bytes = 0
        self._new_backend = partial(Backend, network=network, limit=limit, announce=announce)
        self.shared = self._new_backend(grant, ())
        self._overridden: dict[Headers, Backend] = {}
        self.shared.primary.refresh(listing.TOOLS)

    @property
    def backends(self) -> list[Backend]:
        return [self.shared, *self._overridden.values()]

    def backend(self, run: RunOverrides) -> Backend:
        given = run.get(self.name)
        if given is None:
            return self.shared
        backend = self._overridden.pop(given, None)
        if backend is None:
            self.forget_overrides(make_room=True)
            backend = self._new_backend(self.grant, given)
        self._overridden[given] = backend
        backend.used_at = time.monotonic()
        return backend

    def offers_all(self, run: RunOverrides) -> bool:
        """Whether prompts, resources and completion may be used, and not tools alone."""
        lacking = overrides.missing(self.grant.server.overrides, run.get(self.name, ()))
        return not (self.grant.is_restricted or lacking)

    def check_required(self, run: RunOverrides) -> None:
        rules = self.grant.server.overrides
        if rules.require and (lacking := overrides.missing(rules, run.get(self.name, ()))):
            raise OverrideRefused(f"{self.name} requires each run to set {', '.join(lacking)}")

    def reconfigure(self, grant: Grant) -> None:
        self.grant = grant
        self.limiter.configure(grant.server.limits)
        for backend in self.backends:
            backend.reconfigure(grant)

    def forget_overrides(self, *, make_room: bool = False) -> None:
        """Lets go of runs' credentials and sessions that are unused, oldest first."""
        for given, backend in [*self._overridden.items()]:
            crowded = make_room and len(self._overridden) >= MAX_OVERRIDE_SETS
            if not crowded and time.monotonic() - backend.used_at < OVERRIDE_IDLE_SECONDS:
                return
            in_use = any(not upstream.is_idle for upstream in backend) or backend.calls
            subscribed = any(upstream.notices.subscribers for upstream in backend)
            if not (in_use or subscribed):
                self._overridden.pop(given).close()

    def close(self) -> None:
        self.metrics.remove()
        for backend in self.backends:
            backend.close()
