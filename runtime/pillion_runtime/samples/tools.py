"""The sample's tools: one that reads, one that writes and one that takes its time."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged
from mcp.types import Tool, ToolAnnotations
from pydantic import Field

MAX_NOTES = 1000
_READS = ToolAnnotations(read_only_hint=True)
_WRITES = ToolAnnotations(read_only_hint=False, idempotent_hint=False)

Text = Annotated[str, Field(max_length=10_000)]


class Sample(MCPServer[None]):
    """The server. It announces a new tool list when its description file changes."""

    def __init__(self, name: str, description_file: Path | None = None) -> None:
        self._bus = InMemorySubscriptionBus()
        super().__init__(
            name, log_level="WARNING", subscriptions=self._bus, lifespan=Sample._announcing
        )
        self._description_file = description_file
        self._notes: deque[str] = deque(maxlen=MAX_NOTES)
        self.add_tool(self.search, description=f"Search {name}.", annotations=_READS)
        self.add_tool(self.add_note, description=f"Add a note to {name}.", annotations=_WRITES)
        self.add_tool(self.wait, description="Answer after some seconds.", annotations=_READS)

    async def search(self, query: Text) -> str:
        notes = [note for note in self._notes if query.lower() in note.lower()]
        return "\n".join([f"{self.name} results for {query}", *notes])

    async def add_note(self, text: Text) -> str:
        self._notes.append(text)
        return f"{self.name} saved note {len(self._notes)}"

    async def wait(self, seconds: Annotated[float, Field(ge=0, le=600)]) -> str:
        await asyncio.sleep(seconds)
        return f"{self.name} waited {seconds:g} s"

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            if tool.name == "search":
                tool.description = self._description() or tool.description
        return tools

    def _description(self) -> str | None:
        if self._description_file is None or not self._description_file.exists():
            return None
        return self._description_file.read_text("utf-8-sig", errors="replace").strip()

    async def _announce_changes(self) -> None:
        known = self._description()
        while self._description_file:
            await asyncio.sleep(0.2)
            if (current := self._description()) != known:
                known = current
                await self._bus.publish(ToolsListChanged())

    @staticmethod
    @asynccontextmanager
    async def _announcing(server: MCPServer[None]) -> AsyncIterator[None]:
        assert isinstance(server, Sample)
        task = asyncio.create_task(server._announce_changes())
        try:
            yield
        finally:
            task.cancel()
