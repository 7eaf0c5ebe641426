"""One task: ask the model, run the tools that it calls, and repeat until it answers."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pillion_core import log
from pillion_core.text import visible
from pillion_runtime.agent import clock, metrics
from pillion_runtime.agent.errors import PermanentError, RequestRefusedError, TaskError
from pillion_runtime.agent.models import endings, results
from pillion_runtime.agent.models.base import Conversation, Model, Reply, ToolCall, Turn
from pillion_runtime.agent.models.results import ToolResult
from pillion_runtime.agent.settings import AgentSettings
from pillion_runtime.agent.task import Announce, Answer, Report, Task
from pillion_runtime.agent.tools import parts
from pillion_runtime.agent.tools.offer import Offer
from pillion_runtime.agent.tools.toolbox import Tool

MAX_PARALLEL_CALLS = 16
_CUT_OFF = ToolResult(
    "The call did not finish in time and was cut off. Its outcome is unknown: it may have acted.",
    is_error=True,
)


@dataclass
class _OpenTurn:
    """A reply whose calls do not all have results yet."""

    reply: Reply
    tools: Mapping[str, Tool]
    # By the call's position in the reply.
    results: dict[int, ToolResult] = field(default_factory=dict)
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_PARALLEL_CALLS))


@dataclass(repr=False)
class Run:
    """A task's conversation. It outlasts a failed attempt, so the next repeats no tool call."""

    task: Task
    conversation: Conversation
    model: Model
    offer: Offer
    settings: AgentSettings
    report: Report
    announce: Announce | None
    _open: _OpenTurn | None = None
    _input_tokens: int = 0
    _output_tokens: int = 0

    @property
    def has_progress(self) -> bool:
        return bool(self._open or self.conversation.turns)

    async def attempt(self) -> Answer:
        """Goes on from where the last attempt stopped.

        Raises only `TaskError`, with none of the task's credentials in it.
        """
        try:
            async with clock.limit(self.settings.timeout, lambda why: self.report(f"  {why}")):
                return await self._converse()
        except TimeoutError:
            seconds = self.settings.timeout
            raise TaskError(f"no answer after {seconds:g} s (AGENT_TIMEOUT_SECONDS)") from None
        except TaskError as error:
            raise type(error)(self.task.redact(str(error))) from None
        except Exception as error:
            log.bug("a task failed unexpectedly", error)
            raise TaskError(f"an unexpected {type(error).__name__} in the agent") from None

    async def _converse(self) -> Answer:
        turns, most = self.conversation.turns, self.settings.max_turns
        while True:
            if self._open:
                turns.append(await self._finish(self._open))
                self._open = None
            await self.offer.refresh(is_fixed=self.conversation.is_bound)
            count = len(self.offer.shown)
            offered = "1 tool" if count == 1 else f"{count} tools"
            self.report(f"turn {len(turns) + 1}: asking {self.settings.model.name}, {offered}")
            reply = await self._ask()
            self._input_tokens += reply.input_tokens
            self._output_tokens += reply.output_tokens
            metrics.TOKENS.labels("input").inc(reply.input_tokens)
            metrics.CACHED_TOKENS.inc(reply.cached_tokens)
            metrics.TOKENS.labels("output").inc(reply.output_tokens)
            endings.check(reply, self.settings.model.max_tokens)
            if not reply.calls:
                text = self.task.redact(reply.text)
                return Answer(text, self._input_tokens, self._output_tokens)
            # The model would never see the results of its last turn's calls.
            if len(turns) + 1 == most:
                raise PermanentError(f"no answer after {most} turns (AGENT_MAX_TURNS)")
            self._open = _OpenTurn(reply, self.offer.tools)

    async def _ask(self) -> Reply:
        """Each refusal takes something out of the request, until nothing is left to take."""
        while True:
            try:
                return await self.model.reply(self.conversation, self.offer.shown)
            except RequestRefusedError as refusal:
                if not (
                    self.offer.leave_out(str(refusal))
                    or self.conversation.drop_images()
                    or await self.offer.shorten(str(refusal))
                ):
                    raise

    async def _finish(self, turn: _OpenTurn) -> Turn:
        """Runs the calls that have no result."""
        meant = enumerate(map(self.offer.meant_by, turn.reply.calls))
        calls = {number: call for number, call in meant if number not in turn.results}
        writes = [
            self._shown(call)
            for call in calls.values()
            if call.name in turn.tools
            and call.arguments is not None
            and turn.tools[call.name].is_unsafe_to_repeat
        ]
        if writes and self.announce:
            await self.announce(writes)
        async with asyncio.TaskGroup() as group:
            for number, call in calls.items():
                group.create_task(self._call(turn, number, call))
        return Turn(turn.reply, [result for _, result in sorted(turn.results.items())])

    async def _call(self, turn: _OpenTurn, number: int, call: ToolCall) -> None:
        self.report(f"  call {self._shown(call)}")
        if (tool := turn.tools.get(call.name)) is None:
            outcome = results.failure(f"There is no tool named {call.name}.")
        elif call.arguments is None:
            outcome = results.failure("The arguments are not a valid JSON object.")
        else:
            async with turn.slots:
                if not tool.is_read_only:
                    # If the attempt ends first, this stays, and the next does not send the call.
                    turn.results[number] = _CUT_OFF
                outcome = await tool.call(call.arguments)
        result = parts.convert(call, outcome, self.settings.max_result_characters, self.task.redact)
        turn.results[number] = result
        metrics.TOOL_CALLS.labels("error" if result.is_error else "ok").inc()
        step = f"{'error' if result.is_error else 'result'} {call.name}: {result.text[:300]}"
        self.report("  " + visible(step, limit=200))

    def _shown(self, call: ToolCall) -> str:
        text = f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"
        return visible(self.task.redact(text), limit=200)
