"""A call on its way to one server, and the interfaces of what handles it."""

import math
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from pillion_core.client.connection import Connection
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.policy.gates import Hold
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.policy.terms import PLAIN, Terms
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.server import Server
from pillion_runtime.proxy.servers.session import ServerSession

if TYPE_CHECKING:
    from pillion_runtime.proxy.approval.record import Approval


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
    # What binds the tool under that grant, and what the call has been checked against.
    offered: Terms = PLAIN
    terms: Terms = PLAIN
    # The approval that the call needs with its final arguments.
    hold: Hold | None = None
    # Set from when the call is first held. No later stage sees it unless the call may be sent.
    approval: "Approval | None" = None
    session: ServerSession | None = None
    connection: Connection | None = None
    deadline: float = math.inf
    clock: "Clock | None" = None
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
    # It is or concerns a task, which only the modern era has.
    needs_tasks: bool = False
    # It reads the page of a tool that the caller may use, which even a pod with only tools may.
    is_app_page: bool = False


Handler = Callable[[RoutedCall], Awaitable[Fields]]


class Stage(Protocol):
    """One step of the pipeline. It refuses the call, or passes it to `rest`."""

    async def __call__(self, rest: Handler, call: RoutedCall, /) -> Fields: ...


class Clock(Protocol):
    """What ends a call at its deadline."""

    def stopped(self) -> AbstractContextManager[None]:
        """Time that passes inside the block does not count."""


class ToolSource(Protocol):
    """Where a call's tool is defined, and what carries the call out."""

    def find(self, call: RoutedCall) -> Tool | None:
        """The tool, if what is at hand is recent enough to go by."""

    async def look_up(self, call: RoutedCall) -> Tool | None:
        """The tool, after asking for it if that could help."""

    async def send(self, call: RoutedCall) -> Fields:
        """Makes one attempt."""
