"""The model and the tools that a process's tasks share."""

import asyncio

from pillion_core import log
from pillion_runtime.agent import models
from pillion_runtime.agent.direct import DirectToolbox
from pillion_runtime.agent.errors import NotStartedError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.loop import Report, Run
from pillion_runtime.agent.settings import AgentSettings
from pillion_runtime.agent.sidecar import SidecarToolbox
from pillion_runtime.agent.task import Answer, Task
from pillion_runtime.agent.toolbox import Toolbox, Warn

_RECONNECT_SECONDS = 0.5


class Solver:
    def __init__(self, settings: AgentSettings, warn: Warn) -> None:
        self._settings = settings
        self._warn = warn
        self._model = models.create(settings.model, settings.timeout)
        self._sidecar = SidecarToolbox(settings.sidecar_url, warn) if settings.sidecar_url else None
        self._tools: Toolbox = self._sidecar or DirectToolbox(settings.servers, warn)
        self.connected = False

    async def connect(self) -> None:
        """Waits until a task could start."""
        reported = None
        while not self.connected:
            try:
                await self._system_prompt()
                await self._tools.connect()
                self.connected = True
            except ToolsUnavailableError as error:
                if str(error) != reported:
                    self._warn(f"waiting: {error}")
                reported = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def solve(self, task: Task, report: Report) -> Answer:
        """Raises only `TaskError`, with none of the task's credentials in it."""
        run = Run(task, self._model, self._settings, report)
        try:
            system_prompt = await self._system_prompt()
        except TaskError as error:
            self.connected = False
            raise NotStartedError(str(error)) from None
        try:
            async with (
                self._tools.for_task(task.overrides) as list_tools,
                asyncio.timeout(self._settings.timeout),
            ):
                return await run.answer(system_prompt, list_tools)
        except TimeoutError:
            seconds = self._settings.timeout
            raise TaskError(f"no answer after {seconds:g} s (AGENT_TIMEOUT_SECONDS)") from None
        except TaskError as error:
            if isinstance(error, ToolsUnavailableError):
                self.connected = False
                # With overrides the task itself may be the cause, and must not circle for ever.
                if not (run.has_asked or task.overrides):
                    raise NotStartedError(str(error)) from None
            raise type(error)(task.redact(str(error))) from None
        except Exception as error:
            log.bug("a task failed unexpectedly", error)
            raise TaskError(f"an unexpected {type(error).__name__} in the agent") from None

    async def aclose(self) -> None:
        await self._tools.close()
        await self._model.close()

    async def _system_prompt(self) -> str:
        """Read for each task, so that an edit to the Agent needs no restart."""
        if self._sidecar and not self._settings.system_prompt:
            return await self._sidecar.system_prompt()
        return self._settings.system_prompt or ""
