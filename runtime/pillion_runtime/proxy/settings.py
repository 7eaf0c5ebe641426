"""What a sidecar is started with. None of it changes while it runs."""

import socket
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pillion_core import conventions
from pillion_core.client.http.network import Network
from pillion_core.mcp import names
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.policy.retry import RetryLimits
from pillion_runtime.proxy.policy.selection import Selection

if TYPE_CHECKING:
    from pillion_runtime.proxy.approval.approver import Approver
    from pillion_runtime.proxy.approval.desk import Desk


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

    def _approver(self) -> "Approver | None":
        settings = self.settings
        if settings.approval_socket:
            from pillion_runtime.proxy.approval.local import LocalApprover

            return LocalApprover(settings.approval_socket)
        if settings.broker_url:
            from pillion_core.broker_api import CA_KEY
            from pillion_runtime.proxy.approval.broker import BrokerApprover

            ca_file = settings.config.with_name(CA_KEY)
            return BrokerApprover(self.network, settings.broker_url, settings.broker_token, ca_file)
        return None
