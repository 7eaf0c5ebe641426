"""What the agent asks of a source of tools."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import mcp_types as types

from pillion_runtime.agent.task import Overrides

# The lower of the two providers' limits.
MAX_NAME_LENGTH = 64

Warn = Callable[[str], None]


@dataclass(frozen=True)
class BoundTool:
    definition: types.Tool
    # Raises `ServerError`.
    call: Callable[[dict[str, Any]], Awaitable[types.CallToolResult]]


# Returns the tools of this moment, by the names that the model sees.
Listing = Callable[[], Awaitable[dict[str, BoundTool]]]


class Toolbox(Protocol):
    async def connect(self) -> None:
        """Raises `ToolsUnavailableError` while it is too early to start a task."""

    def for_task(self, overrides: Overrides) -> AbstractAsyncContextManager[Listing]: ...

    async def close(self) -> None: ...
