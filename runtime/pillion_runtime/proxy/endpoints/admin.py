"""The port that the cluster can reach: `/healthz` and `/metrics`, and nothing that calls a tool."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pillion_core.client import listing
from pillion_runtime.proxy.endpoints import status
from pillion_runtime.proxy.endpoints.app import App
from pillion_runtime.proxy.http.exchange import TEXT, Http
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry

if TYPE_CHECKING:
    from pillion_runtime.proxy.telemetry.exposition import Reading


class Admin:
    """Owns the admin port's pages, and the servers that start-up still waits for."""

    def __init__(self, registry: ServerRegistry, config_file: ConfigFile, app: App) -> None:
        self._registry = registry
        self._config_file = config_file
        self._app = app
        self._awaited = set(registry.settings.wait_for)

    async def __call__(self, http: Http) -> None:
        if http.path == "/metrics":
            from pillion_runtime.proxy.telemetry import exposition

            page = exposition.page(self._readings())
            await http.respond(200, page, content_type=exposition.CONTENT_TYPE)
        elif http.path != "/healthz":
            await http.respond(404, b"This port serves /healthz and /metrics\n", content_type=TEXT)
        elif awaited := self._still_awaited():
            await http.respond(503, f"waiting for {awaited}\n".encode(), content_type=TEXT)
        else:
            await http.respond(200, b"ok\n", content_type=TEXT)

    def _readings(self) -> Iterator["Reading"]:
        servers = status.servers(self._registry)
        for name, meaning, values in (
            ("server_up", "Whether the server answers", [s["state"] == "ready" for s in servers]),
            ("tools", "Tools that the pod may call", [len(s["tools"]) for s in servers]),
            ("withheld_tools", "Tools that it may not", [len(s["withheldTools"]) for s in servers]),
        ):
            keys = [(server["source"],) for server in servers]
            yield (
                f"pillion_proxy_{name}",
                meaning,
                ("server",),
                dict(zip(keys, values, strict=True)),
            )
        is_valid = self._registry.plan is not None and self._config_file.error is None
        for name, meaning, value in (
            ("sessions", "Legacy sessions and listen streams", self._app.session_count),
            ("config_valid", "Whether the config file is in force", is_valid),
        ):
            yield f"pillion_proxy_{name}", meaning, (), {(): value}

    def _still_awaited(self) -> str:
        """A server counts for good once it has answered, so an outage restarts nothing."""
        self._awaited -= {
            name
            for name, server in self._registry.servers.items()
            if listing.TOOLS in server.shared.primary.lists.kept or server.serves_only_runs
        }
        return ", ".join(sorted(self._awaited))
