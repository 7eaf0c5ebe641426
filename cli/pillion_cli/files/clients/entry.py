"""One server of a client's file, in the same terms whichever client wrote it."""

from dataclasses import dataclass, field
from pathlib import Path

from pillion_core.errors import PillionError


class EntryError(PillionError):
    """One server cannot be used. The message gives the fix, and never a value."""


@dataclass(frozen=True, repr=False)
class Process:
    """A stdio server, as the client would start it."""

    words: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    cwd: Path | None = None


@dataclass(frozen=True, repr=False)
class Login:
    """What an entry says of its OAuth client."""

    client_id: str = ""
    client_secret: str = ""
    scopes: tuple[str, ...] = ()
    send_resource: bool = True


@dataclass(frozen=True, repr=False)
class Remote:
    """A server at a URL."""

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    # None means that the entry does not say which transport it has.
    sse: bool | None = None
    login: Login | None = None


@dataclass(frozen=True, repr=False)
class Entry:
    """A server with its variables filled in, and what the client restricts it to."""

    server: Process | Remote
    description: str = ""
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    start_seconds: float | None = None
    call_seconds: float | None = None
