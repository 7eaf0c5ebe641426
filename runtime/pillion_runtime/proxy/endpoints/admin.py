"""The port that the cluster can reach: `/healthz` and `/metrics`, and nothing that calls a tool."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily

from pillion_core.client import listing
from pillion_runtime.proxy.endpoints import status
from pillion_runtime.proxy.endpoints.app import App
from pillion_runtime.proxy.http.exchange import Http, Receive, Scope, Send
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry

_TEXT = b"text/plain; charset=utf-8"


class Admin:
    """Owns the admin port's pages, and the servers that start-up still waits for."""

    def __init__(self, registry: ServerRegistry, config_file: ConfigFile, app: App) -> None:
        self._registry = registry
        self._config_file = config_file
        self._app = app
        self._awaited = set(registry.settings.wait_for)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Http(scope, receive, send, self._registry.sidecar.network.budget)
        if scope["path"] == "/metrics":
            page = generate_latest(REGISTRY) + generate_latest(self)
            await http.respond(200, page, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())
        elif scope["path"] != "/healthz":
            await http.respond(404, b"This port serves /healthz and /metrics\n", content_type=_TEXT)
        elif awaited := self._still_awaited():
            await http.respond(503, f"waiting for {awaited}\n".encode(), content_type=_TEXT)
        else:
            await http.respond(200, b"ok\n", content_type=_TEXT)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        servers = status.servers(self._registry)
        for name, meaning, values in (
            ("server_up", "Whether the server answers", [s["state"] == "ready" for s in servers]),
            ("tools", "Tools that the pod may call", [len(s["tools"]) for s in servers]),
            ("withheld_tools", "Tools that it may not", [len(s["withheldTools"]) for s in servers]),
        ):
            family = GaugeMetricFamily(f"pillion_proxy_{name}", meaning, labels=["server"])
            for server, value in zip(servers, values, strict=True):
                family.add_metric([server["source"]], value)
            yield family
        yield GaugeMetricFamily(
            "pillion_proxy_sessions", "Legacy sessions and listen streams", self._app.session_count
        )
        is_valid = self._registry.plan is not None and self._config_file.error is None
        yield GaugeMetricFamily(
            "pillion_proxy_config_valid", "Whether the config file is in force", is_valid
        )

    def _still_awaited(self) -> str:
        """A server counts for good once it has answered, so an outage restarts nothing."""
        self._awaited -= {
            name
            for name, server in self._registry.servers.items()
            if listing.TOOLS in server.shared.primary.lists.kept or server.serves_only_runs
        }
        return ", ".join(sorted(self._awaited))
