"""The model and the tools that a process's tasks share."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from pillion_core import background
from pillion_core.client.http.network import Network
from pillion_runtime.agent import models
from pillion_runtime.agent.briefing import Briefing, for_query, for_task
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.loop import Run
from pillion_runtime.agent.models.base import Conversation, Model
from pillion_runtime.agent.settings import AgentSettings, ModelSettings
from pillion_runtime.agent.task import Announce, Report, Task
from pillion_runtime.agent.tools.direct import DirectToolbox
from pillion_runtime.agent.tools.offer import Offer, Refusals
from pillion_runtime.agent.tools.sidecar import SidecarToolbox
from pillion_runtime.agent.tools.single_call import SingleCall
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Toolbox, Warn

_RECONNECT_SECONDS = 0.5
# For one reply of a model, however long its task may take.
_REPLY_SECONDS = 3600
# For the last sessions to end before the process does.
_GOODBYE_SECONDS = 1


class Solver:
    """Starts runs, and knows whether one could start now."""

    def __init__(self, settings: AgentSettings, warn: Warn, *, for_queries: bool = False) -> None:
        self._settings = settings
        self._warn = warn
        # By the name of the Model resource, which is empty for the variables' model.
        self._models: dict[str, tuple[ModelSettings, Model]] = {}
        if settings.model.name:
            self._model(settings.model)
        self._refusals: defaultdict[str, Refusals] = defaultdict(partial(Refusals, warn))
        self._network = network = Network()
        url = settings.sidecar_url
        self._sidecar = SidecarToolbox(network, url, warn) if url else None
        self._tools: Toolbox = self._sidecar or DirectToolbox(network, settings.servers, warn)
        # Each Query brings its own tools and Model, so there is nothing to wait for before one.
        self.connected = for_queries
        # What `connect` last had to wait for.
        self.obstacle: str | None = None

    async def connect(self) -> None:
        """Waits until a task could start."""
        self.obstacle = None
        while not self.connected:
            try:
                self._model((await self._briefing(Task(""))).model)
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
    ) -> AsyncIterator[Run | SingleCall]:
        """A run of the task. Its sessions end with the block."""
        with self._tools.for_task(task) as all_tools:
            listing = partial(self._list, task, all_tools)
            if task.target == "tool":
                yield SingleCall(task, listing, self._settings, report)
                return
            try:
                briefing = await self._briefing(task)
            except TaskError as error:
                is_final = task.target and isinstance(error, PermanentError)
                raise (error if is_final else self._unavailable(task, error)) from None
            resource, schema = briefing.model.resource, briefing.output_schema
            headers = task.sidecar_headers if resource else {}
            conversation = Conversation(briefing.prompt, task.prompt, [], schema, headers)
            model = self._model(briefing.model)
            limits = model.max_tools, self._settings.max_tool_list_characters
            offer = Offer(listing, *limits, self._refusals[resource], report)
            yield Run(task, briefing, conversation, model, offer, self._settings, report, announce)

    async def aclose(self) -> None:
        async with self._network:
            await self._tools.close()
            await background.settle(_GOODBYE_SECONDS)
        for _, model in self._models.values():
            await model.close()

    def _model(self, settings: ModelSettings) -> Model:
        """Tasks share it, with its connections and what it has learned of its API."""
        known = self._models.get(settings.resource)
        if known is None or known[0] != settings:
            known = settings, models.create(settings, min(self._settings.timeout, _REPLY_SECONDS))
            self._models[settings.resource] = known
        return known[1]

    async def _list(self, task: Task, listing: Listing, search: bool) -> dict[str, Tool]:
        try:
            return {} if task.target == "model" else await listing(search)
        except ToolsUnavailableError as error:
            raise self._unavailable(task, error) from None

    def _unavailable(self, task: Task, error: TaskError) -> TaskError:
        """A queue's tasks wait for the pod's tools. A Query's own may be the cause, so it pays."""
        if task.target:
            return TaskError(str(error))
        self.connected = False
        return ToolsUnavailableError(str(error))

    async def _briefing(self, task: Task) -> Briefing:
        """Read for each task, so that an edit to the Agent or its Model needs no restart."""
        agent = await self._sidecar.agent(task.sidecar_headers) if self._sidecar else None
        return (for_query if task.target else for_task)(self._settings, agent)
