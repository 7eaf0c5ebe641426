"""How an agent gets Queries from its pod's sidecar, on the loopback port. It only grows.

    POST /queries/take      Take      204, or server-sent events: a Run, and later an Ended
    POST /queries/settle    Result    204, or 410 if the run has ended

The agent holds a run by keeping the answer to its `take` open, so the sidecar knows at once when
the agent dies. A request with the run's id in the header `Pillion-Run` gets that run's tools, Model
and `/agent` page. Any other refusal is a JSON-RPC error, and 503 may pass.
"""

from typing import Annotated, Literal

import msgspec

from pillion_core.broker_api import MAX_WAIT_SECONDS
from pillion_core.query_api import TargetType, Usage

TAKE_PATH = "/queries/take"
SETTLE_PATH = "/queries/settle"


class _Message(msgspec.Struct, frozen=True, rename="camel"):
    """Has camelCase keys. A reader ignores those that it does not know."""


class Take(_Message, frozen=True):
    """Asks for one Query, and waits that many seconds for it."""

    wait: Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0


class Run(_Message, frozen=True):
    """What the agent may know of a Query: not its parameters, and not its headers."""

    # Whoever has it can call with the Query's credentials, until the run ends.
    id: str
    query: str
    type: TargetType
    # A Tool's arguments are a JSON object. Its run has that one tool.
    input: str
    attempt: int = 1

    def __repr__(self) -> str:
        return f"Run({self.query})"


class Ended(_Message, frozen=True):
    """The run is over, and the sidecar refuses its further requests."""

    reason: str


class Result(_Message, frozen=True):
    """How a run ended. The fields mean what they do in `query_api.Settle`."""

    id: str
    outcome: Literal["done", "error", "failed", "handed-back"]
    content: str = ""
    usage: Usage = Usage()
    delay: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0
