"""What a sidecar is started with. None of it changes while it runs."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pillion_core import conventions
from pillion_core.client.http.network import Network
from pillion_core.mcp import names
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.policy.retry import RetryLimits
from pillion_runtime.proxy.policy.selection import Selection
from pillion_runtime.proxy.telemetry import call_log

if TYPE_CHECKING:
    from pillion_runtime.proxy.approval.approver import Approver
    from pillion_runtime.proxy.approval.desk import Desk
    from pillion_runtime.proxy.broker import Broker
    from pillion_runtime.proxy.identity.user_tokens import TokenDesk
    from pillion_runtime.proxy.identity.verdicts import Verdicts
    from pillion_runtime.proxy.paging.store import Store


@dataclass(frozen=True)
class Settings:
    """The flags and variables of `pillion proxy`."""

    config: Path
    selection: Selection
    retry: RetryLimits
    port: int = conventions.PROXY_PORT
    admin_port: int = conventions.ADMIN_PORT
    admin_host: str = "127.0.0.1"
    wait_for: tuple[str, ...] = ()
    max_name_length: int = names.MAX_LENGTH
    # Who is asked about gated calls: the broker, or else the process at the socket's other end.
    broker_url: str | None = None
    broker_token: Path = Path(conventions.BROKER_TOKEN_FILE)
    approval_socket: socket.socket | None = None
    tool_search: bool = False
    workload_tokens: Path = Path(conventions.WORKLOAD_TOKENS_FOLDER)


class QueryWatch(Protocol):
    """The run of a Query, as its calls see it."""

    name: str

    def calling(
        self, tool: str, awaited_approval: Callable[[], str | None]
    ) -> AbstractContextManager[None]:
        """The call is under way inside the block."""

    async def before_write(self, tool: str) -> None:
        """Raises unless a call that is unsafe to repeat may be sent."""


@dataclass(frozen=True, eq=False)
class Scope:
    """Whom a set of servers is for: the pod, or in an executor one Agent or one Query."""

    selection: Selection
    # If it is one of several in the pod, and may end before the pod does: a name that no other has.
    tenant: str = ""
    query: QueryWatch | None = None

    @cached_property
    def log_ending(self) -> bytes:
        return call_log.ending(
            self.selection.agent or None, self.query.name if self.query else None
        )


@dataclass(frozen=True)
class Sidecar:
    """What all of a sidecar's servers share."""

    settings: Settings
    network: Network
    running: Running

    @cached_property
    def desk(self) -> "Desk":
        """Made for the first gated call, so that a pod with no gate loads none of it."""
        from pillion_runtime.proxy.approval.desk import Desk

        return Desk(self._approver(), self.running)

    @cached_property
    def results(self) -> "Store":
        """Made for the first result that is cut."""
        from pillion_runtime.proxy.paging.store import Store

        return Store()

    @cached_property
    def verdicts(self) -> "Verdicts":
        """Made for the first request that names a user."""
        from pillion_runtime.proxy.identity.verdicts import Verdicts

        return Verdicts(self.broker)

    @cached_property
    def token_desk(self) -> "TokenDesk":
        """Made for the first user's account. With no broker, its server is withheld."""
        from pillion_runtime.proxy.identity.user_tokens import TokenDesk

        assert self.broker
        return TokenDesk(self.broker)

    @cached_property
    def broker(self) -> "Broker | None":
        settings = self.settings
        if not settings.broker_url:
            return None
        from pillion_core.broker_api import CA_KEY
        from pillion_runtime.proxy.broker import Broker

        ca_file = settings.config.with_name(CA_KEY)
        return Broker(self.network, settings.broker_url, settings.broker_token, ca_file)

    def _approver(self) -> "Approver | None":
        settings = self.settings
        if settings.approval_socket:
            from pillion_runtime.proxy.approval.local import LocalApprover

            return LocalApprover(settings.approval_socket)
        if self.broker:
            from pillion_runtime.proxy.approval.broker import BrokerApprover

            return BrokerApprover(self.broker)
        return None
