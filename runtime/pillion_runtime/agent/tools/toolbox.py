"""What the agent asks of a source of tools."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pillion_core.text import visible
from pillion_runtime.agent.models.base import ToolSpec
from pillion_runtime.agent.models.results import CallResult
from pillion_runtime.agent.task import Task

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Tool(ToolSpec):
    """A tool in one task's session."""

    is_read_only: bool
    # True unless the tool says that it is read-only or idempotent.
    is_unsafe_to_repeat: bool
    # A failed call gives an error result.
    call: Callable[[dict[str, Any]], Awaitable[CallResult]]
    # False for one that a search found. It can be called, and the model has read its definition.
    is_listed: bool = True


# Returns the tools of this moment, by the names that the model sees. It raises a `TaskError` when
# a fault has left the task with none. Given True, it asks for tool search in place of the list.
Listing = Callable[[bool], Awaitable[dict[str, Tool]]]


class Toolbox(Protocol):
    """Where the tools of all of a process's tasks come from."""

    async def check(self) -> None:
        """Raises `ToolsUnavailableError` while no task could get any tools."""

    def for_task(self, task: Task) -> AbstractContextManager[Listing]:
        """Gives a task sessions of its own, which end with the block."""

    async def close(self) -> None: ...


def no_tools(reasons: Iterable[str | None]) -> str:
    return "no server gives any tools: " + visible("; ".join(filter(None, reasons)), limit=1000)
