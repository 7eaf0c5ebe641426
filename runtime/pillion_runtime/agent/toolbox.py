"""What the agent asks of a source of tools."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.agent.results import CallResult
from pillion_runtime.agent.task import Overrides

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Tool:
    """A tool's definition, under the name that its server gave it."""

    name: str
    description: str
    schema: dict[str, Any]
    is_read_only: bool
    # True unless the tool says that it is read-only or idempotent.
    is_unsafe_to_repeat: bool

    @classmethod
    def read(cls, name: str, fields: Fields) -> "Tool":
        hints = wire.read(fields, "annotations", Fields) or {}
        is_read_only = bool(wire.read(hints, "readOnlyHint", bool))
        return cls(
            name,
            wire.read(fields, "description", str) or "",
            {"type": "object", **wire.plain(wire.read(fields, "inputSchema", Fields) or {})},
            is_read_only,
            not (is_read_only or wire.read(hints, "idempotentHint", bool)),
        )


@dataclass(frozen=True)
class BoundTool:
    """A tool, and the way to call it in one task's session. A failed call is an error result."""

    definition: Tool
    call: Callable[[dict[str, Any]], Awaitable[CallResult]]


# Returns the tools of this moment, by the names that the model sees. It raises a `TaskError` when
# a fault has left the task with none.
Listing = Callable[[], Awaitable[dict[str, BoundTool]]]


class Toolbox(Protocol):
    """Where the tools of all of a process's tasks come from."""

    async def check(self) -> None:
        """Raises `ToolsUnavailableError` while no task could get any tools."""

    def for_task(self, overrides: Overrides) -> AbstractContextManager[Listing]:
        """Gives a task sessions of its own, which end with the block."""

    async def close(self) -> None: ...


def no_tools(reasons: Iterable[str | None]) -> str:
    return "no server gives any tools: " + visible("; ".join(filter(None, reasons)), limit=1000)
