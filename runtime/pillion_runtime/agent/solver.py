"""The model and the tools that a process's tasks share."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from pillion_core import background
from pillion_core.client.http.network import Network
from pillion_runtime.agent import models
from pillion_runtime.agent.errors import TaskError, ToolsUnavailableError
from pillion_runtime.agent.loop import Run
from pillion_runtime.agent.models.base import Conversation
from pillion_runtime.agent.settings import AgentSettings
from pillion_runtime.agent.task import Announce, Report, Task
from pillion_runtime.agent.tools.direct import DirectToolbox
from pillion_runtime.agent.tools.offer import Offer, Refusals
from pillion_runtime.agent.tools.sidecar import SidecarToolbox
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Toolbox, Warn

_RECONNECT_SECONDS = 0.5
# For the last sessions to end before the process does.
_GOODBYE_SECONDS = 1


class Solver:
    """Starts runs, and knows whether one could start now."""

    def __init__(self, settings: AgentSettings, warn: Warn) -> None:
        self._settings = settings
        self._warn = warn
        self._model = models.create(settings.model, settings.timeout)
        self._refusals = Refusals(warn)
        self._network = network = Network()
        url = settings.sidecar_url
        self._sidecar = SidecarToolbox(network, url, warn) if url else None
        self._tools: Toolbox = self._sidecar or DirectToolbox(network, settings.servers, warn)
        self.connected = False
        # What `connect` last had to wait for.
        self.obstacle: str | None = None

    async def connect(self) -> None:
        """Waits until a task could start."""
        self.obstacle = None
        while not self.connected:
            try:
                await self._system_prompt()
                await self._tools.check()
                self.connected = True
            except ToolsUnavailableError as error:
                if str(error) != self.obstacle:
                    self._warn(f"waiting: {error}")
                self.obstacle = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS)

    @contextlib.asynccontextmanager
    async def start(
        self, task: Task, report: Report, announce: Announce | None = None
    ) -> AsyncIterator[Run]:
        """A run of the task. Its sessions end with the block."""
        try:
            conversation = Conversation(await self._system_prompt(), task.prompt)
        except TaskError as error:
            self.connected = False
            raise ToolsUnavailableError(str(error)) from None
        with self._tools.for_task(task) as listing:
            limits = self._model.max_tools, self._settings.max_tool_list_characters
            offer = Offer(partial(self._list, listing), *limits, self._refusals, report)
            yield Run(task, conversation, self._model, offer, self._settings, report, announce)

    async def aclose(self) -> None:
        async with self._network:
            await self._tools.close()
            await background.settle(_GOODBYE_SECONDS)
        await self._model.close()

    async def _list(self, listing: Listing, search: bool) -> dict[str, Tool]:
        try:
            return await listing(search)
        except ToolsUnavailableError:
            self.connected = False
            raise

    async def _system_prompt(self) -> str:
        """Read for each task, so that an edit to the Agent needs no restart."""
        if self._sidecar and not self._settings.system_prompt:
            return await self._sidecar.system_prompt()
        return self._settings.system_prompt or ""
