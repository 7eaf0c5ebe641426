"""One task: ask the model, run the tools that it calls, and repeat until it answers."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pillion_core import log
from pillion_core.text import visible
from pillion_runtime.agent import metrics, results
from pillion_runtime.agent.errors import PermanentError, RequestRefusedError, TaskError
from pillion_runtime.agent.models import endings
from pillion_runtime.agent.models.base import Conversation, Model, Reply, ToolCall, ToolSpec, Turn
from pillion_runtime.agent.results import CallResult, ToolResult
from pillion_runtime.agent.settings import AgentSettings
from pillion_runtime.agent.task import Announce, Answer, Report, Task
from pillion_runtime.agent.toolbox import BoundTool, Listing

MAX_PARALLEL_CALLS = 16
_CUT_OFF = ToolResult(
    "The call did not finish in time and was cut off. Its outcome is unknown: it may have acted.",
    is_error=True,
)


@dataclass
class _OpenTurn:
    """A reply whose calls do not all have results yet."""

    reply: Reply
    tools: Mapping[str, BoundTool]
    # By the call's position in the reply.
    results: dict[int, ToolResult] = field(default_factory=dict)


class Run:
    """A task's conversation. It outlasts a failed attempt, so the next repeats no tool call."""

    def __init__(
        self,
        task: Task,
        system_prompt: str,
        model: Model,
        list_tools: Listing,
        settings: AgentSettings,
        report: Report,
        announce: Announce | None,
    ) -> None:
        self._task = task
        self._model = model
        self._list_tools = list_tools
        self._settings = settings
        self._report = report
        self._announce = announce
        self._conversation = Conversation(system_prompt, task.prompt)
        self._open: _OpenTurn | None = None
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._input_tokens = self._output_tokens = 0

    @property
    def has_progress(self) -> bool:
        return bool(self._open or self._conversation.turns)

    async def attempt(self) -> Answer:
        """Goes on from where the last attempt stopped.

        Raises only `TaskError`, with none of the task's credentials in it.
        """
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await self._converse()
        except TimeoutError:
            seconds = self._settings.timeout
            raise TaskError(f"no answer after {seconds:g} s (AGENT_TIMEOUT_SECONDS)") from None
        except TaskError as error:
            raise type(error)(self._task.redact(str(error))) from None
        except Exception as error:
            log.bug("a task failed unexpectedly", error)
            raise TaskError(f"an unexpected {type(error).__name__} in the agent") from None

    async def _converse(self) -> Answer:
        turns, most = self._conversation.turns, self._settings.max_turns
        while True:
            if self._open:
                turns.append(await self._finish(self._open))
                self._open = None
            tools = await self._list_tools()
            offered = "1 tool" if len(tools) == 1 else f"{len(tools)} tools"
            self._report(f"turn {len(turns) + 1}: asking {self._settings.model.name}, {offered}")
            reply = await self._ask(tools)
            self._input_tokens += reply.input_tokens
            self._output_tokens += reply.output_tokens
            metrics.TOKENS.labels("input").inc(reply.input_tokens)
            metrics.TOKENS.labels("output").inc(reply.output_tokens)
            endings.check(reply, self._settings.model.max_tokens)
            if not reply.calls:
                text = self._task.redact(reply.text)
                return Answer(text, self._input_tokens, self._output_tokens)
            # The model would never see the results of its last turn's calls.
            if len(turns) + 1 == most:
                raise PermanentError(f"no answer after {most} turns (AGENT_MAX_TURNS)")
            self._open = _OpenTurn(reply, tools)

    async def _ask(self, tools: Mapping[str, BoundTool]) -> Reply:
        conversation = self._conversation
        specs = [
            ToolSpec(name, tool.definition.description, tool.definition.schema)
            for name, tool in tools.items()
        ]
        try:
            return await self._model.reply(conversation, specs)
        except RequestRefusedError:
            if not any(result.images for turn in conversation.turns for result in turn.results):
                raise
        # Only the API knows whether an image is damaged or too wide, or the model reads only text.
        for turn in conversation.turns:
            turn.results = [result.without_images() for result in turn.results]
        return await self._model.reply(conversation, specs)

    async def _finish(self, turn: _OpenTurn) -> Turn:
        """Runs the calls that have no result."""
        calls = {n: call for n, call in enumerate(turn.reply.calls) if n not in turn.results}
        writes = [
            self._shown(call)
            for call in calls.values()
            if call.name in turn.tools
            and call.arguments is not None
            and turn.tools[call.name].definition.is_unsafe_to_repeat
        ]
        if writes and self._announce:
            await self._announce(writes)
        async with asyncio.TaskGroup() as group:
            for number, call in calls.items():
                group.create_task(self._call(turn, number, call))
        return Turn(turn.reply, [result for _, result in sorted(turn.results.items())])

    async def _call(self, turn: _OpenTurn, number: int, call: ToolCall) -> None:
        self._report(f"  call {self._shown(call)}")
        outcome: CallResult
        if (tool := turn.tools.get(call.name)) is None:
            outcome = results.failure(f"There is no tool named {call.name}.")
        elif call.arguments is None:
            outcome = results.failure("The arguments are not a valid JSON object.")
        else:
            async with self._slots:
                if not tool.definition.is_read_only:
                    # If the attempt ends first, this stays, and the next does not send the call.
                    turn.results[number] = _CUT_OFF
                outcome = await tool.call(call.arguments)
        result = results.convert(outcome, self._settings.max_result_characters, self._task.redact)
        turn.results[number] = result
        metrics.TOOL_CALLS.labels("error" if result.is_error else "ok").inc()
        step = f"{'error' if result.is_error else 'result'} {call.name}: {result.text[:300]}"
        self._report("  " + visible(step, limit=200))

    def _shown(self, call: ToolCall) -> str:
        text = f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"
        return visible(self._task.redact(text), limit=200)
