"""What one Agent, or one run of a Query, has to itself in a sidecar that serves several."""

import secrets

from pillion_runtime.proxy.endpoints.app import App
from pillion_runtime.proxy.policy.selection import Selection
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.settings import QueryWatch, Scope


class Tenant:
    """Owns servers, sessions and endpoints of its own. The servers' limits stay the pod's."""

    def __init__(
        self, pod: ServerRegistry, file: ConfigFile, agent: str, query: QueryWatch | None = None
    ) -> None:
        selection = Selection(agent=agent, run=pod.scope.selection.run)
        scope = Scope(selection, secrets.token_hex(8), query)
        self.registry = ServerRegistry(pod.sidecar, scope, pod.limiters)
        self.app = App(self.registry, file)

    def close(self) -> None:
        """Cancels its calls in flight, and refuses any that were on their way in."""
        self.app.end_sessions()
        self.registry.why_no_plan = "its Agent or its run is gone"
        self.registry.serve_nothing()
