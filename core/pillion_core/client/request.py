"""A request to a server, and whoever hears what the server says while answering it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec import Raw

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.memory import Allowance


class Peer:
    """Whoever hears a server's notices and answers its requests. This one does neither."""

    def notify(self, method: str, params: Fields) -> None:
        pass

    async def ask(self, method: str, params: Fields) -> Fields:
        raise RpcError(wire.METHOD_NOT_FOUND, "The client does not support this method")

    async def caught_up(self) -> None:
        """Returns when the peer is ready for more notices."""


NOBODY = Peer()


@dataclass(slots=True)
class Request:
    """What to ask, in terms that fit both eras."""

    method: str
    # Without `_meta`, which is in `meta`.
    params: Mapping[str, object] = field(default_factory=dict)
    meta: Mapping[str, Raw] = field(default_factory=dict)
    peer: Peer = NOBODY
    allowance: Allowance | None = None
    trace_headers: dict[str, str] = field(default_factory=dict)
    # These three reach only a modern server. A legacy one learns such things per session.
    param_headers: Mapping[str, str] = field(default_factory=dict)
    capabilities: Mapping[str, object] = field(default_factory=dict)
    log_level: str | None = None
    # Runs when a connection is at hand, just before the request leaves. It may raise to stop it.
    before_send: Callable[[], None] | None = None
