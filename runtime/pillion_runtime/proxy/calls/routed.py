"""A call on its way to one server, and the interfaces of what handles it."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from pillion_core.client.connection import Connection
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.policy.gates import Hold
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.server import Server
from pillion_runtime.proxy.servers.session import ServerSession


@dataclass(slots=True)
class RoutedCall:
    """Owns all that the stages find out about one call, and pass to one another."""

    # The call as the caller made it.
    original: Call
    server: Server
    account: Account
    source: "ToolSource"
    # The parameters as the server is to get them.
    params: dict[str, object]
    # The tool as the caller named it. None for any other kind of request.
    tool_name: str | None
    trace_headers: dict[str, str]
    tool: Tool | None = None
    # The grant that the call was last authorized under.
    grant: Grant | None = None
    # The approval that the call needs with its final arguments.
    hold: Hold | None = None
    session: ServerSession | None = None
    connection: Connection | None = None
    deadline: float = math.inf
    attempts: int = 1
    # It is the one call that is let through while others fail fast. None until that is decided.
    is_trial: bool | None = None
    is_queued: bool = False
    # The current attempt has left, and nothing shows that the server turned it away.
    is_sent: bool = False
    # It ended for want of attempts or time, on a failure that might have passed.
    is_exhausted: bool = False
    has_renewed_token: bool = False
    # Sentences to add to the answer, by the `_meta` key that marks each.
    notes: dict[str, str] = field(default_factory=dict)


Handler = Callable[[RoutedCall], Awaitable[Fields]]


class Stage(Protocol):
    """One step of the pipeline. It refuses the call, or passes it to `rest`."""

    async def __call__(self, rest: Handler, call: RoutedCall, /) -> Fields: ...


class ToolSource(Protocol):
    """Where a call's tool is defined, and what carries the call out."""

    def find(self, call: RoutedCall) -> Tool | None:
        """The tool, if what is at hand is recent enough to go by."""

    async def look_up(self, call: RoutedCall) -> Tool | None:
        """The tool, after asking for it if that could help."""

    async def send(self, call: RoutedCall) -> Fields:
        """Makes one attempt."""
