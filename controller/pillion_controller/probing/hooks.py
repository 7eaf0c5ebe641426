"""What the controller's loops ask of OAuth and of pinning, and what those may use in return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from pillion_core import config
from pillion_core.client.http import addresses
from pillion_core.server_errors import ServerError
from pillion_kube.resources.authorization import AuthorizationStatus
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import Json, Key
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.tool import ToolStatus

if TYPE_CHECKING:
    from pillion_kube.client.api import Kube


class Emit(Protocol):
    def __call__(self, server: MCPServer, reason: str, message: str, warning: bool = True) -> None:
        """Records an Event, without waiting for it."""


@dataclass(frozen=True)
class Context:
    kube: "Kube"
    event: Emit
    # Probes the server again soon.
    reprobe: Callable[[MCPServer], None]
    allow_loopback: bool = False
    callback_url: str | None = None
    # Empty means all.
    namespaces: tuple[str, ...] = ()

    def guard(self, address: addresses.Address) -> None:
        addresses.guard(address, self.allow_loopback)

    def watches(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces


@dataclass(frozen=True)
class Verdict:
    """What a probe's result means for OAuth."""

    authorization: AuthorizationStatus | None = None
    # Replaces the probe's own account of what went wrong.
    failure: Failure | None = None
    # Added to the message of the Available condition.
    note: str = ""
    # A new token was just stored, so this result is out of date and another probe should follow.
    again: bool = False


class Authorizer(Protocol):
    """Its calls may overlap, and are cancelled only when the controller stops leading."""

    async def maintain(self, server: MCPServer, target: config.ServerConfig) -> float | None:
        """Gets a new token if one is due. Returns the seconds until it should be called again."""

    async def assess(
        self, server: MCPServer, target: config.ServerConfig, error: ServerError | None
    ) -> Verdict:
        """Follows every probe. `error` is None if the tools were listed."""

    def forget(self, key: Key) -> None:
        """The MCPServer is gone."""

    async def close(self) -> None:
        """Finishes what must not be cut short."""


class Reviewer(Protocol):
    async def review(self, server: MCPServer, tools: list[Json]) -> Mapping[str, ToolStatus]:
        """The state of each tool of a pinned server that is not Ready. It is called often."""

    def forget(self, key: Key) -> None:
        """The MCPServer is gone, or no longer pinned."""
