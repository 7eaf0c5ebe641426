"""What a sidecar is started with. None of it changes while it runs."""

from dataclasses import dataclass
from pathlib import Path

from pillion_core import conventions
from pillion_core.mcp import names
from pillion_runtime.proxy.retry import RetryLimits
from pillion_runtime.proxy.selection import Selection


@dataclass(frozen=True)
class Settings:
    config: Path
    selection: Selection
    retry: RetryLimits
    port: int = conventions.PROXY_PORT
    admin_port: int = conventions.ADMIN_PORT
    admin_host: str = "127.0.0.1"
    wait_for: tuple[str, ...] = ()
    max_name_length: int = names.MAX_LENGTH
