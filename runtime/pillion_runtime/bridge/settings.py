"""What the bridge was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

KEY_VARIABLE = "PILLION_BRIDGE_KEY"


@dataclass(frozen=True)
class Program:
    """How to start the server. Its arguments and variables may hold credentials."""

    command: tuple[str, ...] = field(repr=False)
    # The variables that were named for the server, and those that every program needs.
    own: dict[str, str] = field(repr=False)
    base: dict[str, str]
    # The names of the variables that are credentials, whatever they look like.
    secret_names: frozenset[str] = frozenset()
    cwd: Path | None = None


@dataclass(frozen=True)
class Address:
    """Where to listen: a port, or else a Unix socket."""

    port: int | None
    host: str | None
    path: Path | None
    mode: int


@dataclass(frozen=True)
class Settings:
    """The command line and the environment, checked."""

    program: Program
    address: Address
    key: str | None = field(repr=False)
    is_shared: bool
    max_sessions: int
    idle_seconds: float
    start_seconds: float
