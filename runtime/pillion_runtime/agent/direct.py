"""Tools straight from the servers in `AGENT_MCP_SERVERS`, for an agent with no sidecar."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import partial

from pillion_core.config import InlineServer
from pillion_core.mcp import names
from pillion_core.text import visible
from pillion_runtime.agent.connection import Connection, ServerError
from pillion_runtime.agent.errors import PermanentError
from pillion_runtime.agent.task import Overrides, redact
from pillion_runtime.agent.toolbox import BoundTool, Listing, Warn

_LONGEST_PAUSE = 30


class _Server:
    def __init__(
        self, entry: InlineServer, warn: Warn, headers: Mapping[str, str] | None = None
    ) -> None:
        self.entry = entry
        self._warn = warn
        self._connection = Connection(entry.url, headers)
        self._recovery: asyncio.Task[None] | None = None

    async def tools(self) -> dict[str, BoundTool]:
        """Empty at once while the server is down, so that it holds up no turn."""
        if self._recovery:
            return {}
        try:
            listed = await self._connection.list_tools()
        except ServerError as error:
            if not self._recovery:
                self._warn(f"going on without the tools of {self.entry.name}: {error}")
                self._recovery = asyncio.create_task(self._recover())
            return {}
        return {
            names.prefixed(self.entry.name, tool.name): BoundTool(
                tool, partial(self._connection.call_tool, tool.name)
            )
            for tool in listed
        }

    async def _recover(self) -> None:
        pause = 0.5
        while self._recovery:
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            with contextlib.suppress(ServerError):
                await self._connection.list_tools()
                self._recovery = None
        self._warn(f"the tools of {self.entry.name} are back")

    async def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()
        await self._connection.close()


class DirectToolbox:
    def __init__(self, entries: Sequence[InlineServer], warn: Warn) -> None:
        self._warn = warn
        self._servers = {entry.name: _Server(entry, warn) for entry in entries}

    async def connect(self) -> None:
        if not self._servers:
            self._warn("there are no tools: neither AGENT_MCP_URL nor AGENT_MCP_SERVERS names any")
        await _list(self._servers.values())

    @contextlib.asynccontextmanager
    async def for_task(self, overrides: Overrides) -> AsyncIterator[Listing]:
        if unknown := sorted(overrides.keys() - self._servers.keys()):
            raise PermanentError(
                f'overrides: AGENT_MCP_SERVERS has no server "{visible(unknown[0], limit=100)}"'
            )

        def warn(text: str) -> None:
            self._warn(redact(overrides, text))

        # A session may remember who opened it, so a task with its own headers gets its own.
        own = {
            name: _Server(self._servers[name].entry, warn, headers)
            for name, headers in overrides.items()
        }
        try:
            yield partial(_list, (self._servers | own).values())
        finally:
            await asyncio.gather(*(server.close() for server in own.values()))

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))


async def _list(servers: Iterable[_Server]) -> dict[str, BoundTool]:
    lists = await asyncio.gather(*(server.tools() for server in servers))
    return {name: tool for tools in lists for name, tool in tools.items()}
