"""What a connection needs from a transport, and the values that pass between the two."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pillion_core.mcp.wire import Message
from pillion_core.memory import Allowance
from pillion_core.server_errors import HttpStatus

# The longest wait for a message whose failure changes nothing, such as a goodbye.
COURTESY_SECONDS = 5.0


@dataclass(slots=True)
class Outgoing:
    """One encoded request."""

    id: int
    body: bytes
    headers: dict[str, str]
    allowance: Allowance
    # Set for a request that may act. It runs just before sending, and may raise to prevent that.
    before_call: Callable[[], None] | None = None


class Refusal(NamedTuple):
    """An HTTP error status, a JSON-RPC error, or both at once."""

    status: HttpStatus | None
    # The JSON-RPC error, if there is one, and whether it carries the request's id.
    response: Message | None
    is_answer: bool
    # The start of what the server said, to recognise the refusal by. It is never shown.
    text: bytes


class Receiver(Protocol):
    """Takes what a server sends besides responses. `awaited` is the request it came with, or 0."""

    def receive(self, message: Message, awaited: int) -> None: ...

    async def caught_up(self, awaited: int) -> None:
        """Returns when more may be read."""


class Transport(Protocol):
    """Carries one connection's messages. It reports what happened, and never sends twice."""

    name: str
    # The agreed protocol version, once the connection has one.
    version: str

    @property
    def has_session(self) -> bool:
        """Whether the server can tell this connection from others, and so may keep state for it."""

    async def open(self, receiver: Receiver, patience: float) -> None: ...

    async def exchange(self, request: Outgoing) -> Message | Refusal: ...

    async def post(self, message: bytes) -> Refusal | None:
        """Sends a notification or a response."""

    async def listen(self, opened: asyncio.Event, request: Outgoing | None) -> bool | Refusal:
        """Passes notices on until their stream ends. False if the server has no such stream."""

    async def close(self) -> None: ...
