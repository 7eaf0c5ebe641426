"""What the loops ask of OAuth, and the context that OAuth and pinning are given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pillion_controller.probing.finding import Finding
from pillion_controller.render.identity import NO_CLUSTER, Platform
from pillion_core import config
from pillion_core.client.http import addresses
from pillion_core.runner import RunnerSettings
from pillion_core.server_errors import ServerError
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.mcpserver import MCPServer


class Emit(Protocol):
    """Records Events about an MCPServer."""

    def __call__(self, server: MCPServer, reason: str, message: str, warning: bool = True) -> None:
        """Records an Event, without waiting for it."""


@dataclass(frozen=True)
class Context:
    """The API client, the controller's settings, and ways to reach the loops."""

    kube: Kube
    event: Emit
    # Probes the server again soon.
    reprobe: Callable[[MCPServer], None]
    allow_loopback: bool = False
    callback_url: str | None = None
    # Empty means all.
    namespaces: tuple[str, ...] = ()
    # None if the controller is to start no services.
    runner: RunnerSettings | None = None
    # The file that holds the CA of the broker's certificate. None if there is no broker.
    broker_ca: Path | None = None
    platform: Platform = NO_CLUSTER

    def guard(self, address: addresses.Address) -> None:
        addresses.guard(address, self.allow_loopback)

    def watches(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces


class Authorizer(Protocol):
    """OAuth, as the loops see it. Calls may overlap, and are cancelled only when leading ends."""

    async def maintain(self, server: MCPServer, target: config.ServerConfig) -> float | None:
        """Gets a new token if one is due. Returns the seconds until it should be called again."""

    async def assess(
        self, server: MCPServer, target: config.ServerConfig, error: ServerError | None
    ) -> Finding | None:
        """What a probe's result means for OAuth. `error` is None if the tools were listed.

        Returns None if the token has been replaced since, so that the probe must be repeated.
        """

    def forget(self, key: Key) -> None:
        """The MCPServer is gone."""

    async def close(self) -> None:
        """Waits for the refreshes under way, whose tokens would otherwise be lost."""
