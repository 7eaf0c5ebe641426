"""What a sidecar is started with. None of it changes while it runs."""

from dataclasses import dataclass
from pathlib import Path

from pillion_core import conventions
from pillion_core.client.http.network import Network
from pillion_core.mcp import names
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.policy.retry import RetryLimits
from pillion_runtime.proxy.policy.selection import Selection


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


@dataclass(frozen=True)
class Sidecar:
    """What all of a sidecar's servers share."""

    settings: Settings
    network: Network
    running: Running
