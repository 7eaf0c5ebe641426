"""One task: ask the model, run the tools that it calls, and repeat until it answers."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pillion_core import conventions, log
from pillion_core.mcp import names
from pillion_core.text import visible
from pillion_runtime.agent import clock, metrics
from pillion_runtime.agent.briefing import Briefing
from pillion_runtime.agent.errors import PermanentError, RequestRefusedError, TaskError
from pillion_runtime.agent.models import endings, output, results
from pillion_runtime.agent.models.base import Conversation, Model, Reply, ToolCall, Turn
from pillion_runtime.agent.models.results import CallResult, ToolResult
from pillion_runtime.agent.settings import AgentSettings, out_of_time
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
    briefing: Briefing
    conversation: Conversation
    model: Model
    offer: Offer
    settings: AgentSettings
    report: Report
    announce: Announce | None
    _open: _OpenTurn | None = None
    # What the model gave the tool `terminate`.
    _last_word: str | None = None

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
            raise out_of_time(self.settings) from None
        except TaskError as error:
            raise type(error)(self.task.redact(str(error))) from None
        except Exception as error:
            log.bug("a task failed unexpectedly", error)
            raise TaskError(f"an unexpected {type(error).__name__} in the agent") from None

    async def _converse(self) -> Answer:
        turns, most = self.conversation.turns, self.settings.max_turns
        model, spent = self.briefing.model, self.task.spent
        while True:
            if self._open:
                turns.append(await self._finish(self._open))
                self._open = None
            if self._last_word is not None:
                return self._answer(self._last_word)
            await self.offer.refresh(is_fixed=self.conversation.is_bound)
            count = len(self.offer.shown)
            offered = "1 tool" if count == 1 else f"{count} tools"
            self.report(f"turn {len(turns) + 1}: asking {model.name}, {offered}")
            reply = await self._ask()
            spent.input += reply.input_tokens
            spent.output += reply.output_tokens
            spent.cached += reply.cached_tokens
            metrics.TOKENS.labels("input").inc(reply.input_tokens)
            metrics.CACHED_TOKENS.inc(reply.cached_tokens)
            metrics.TOKENS.labels("output").inc(reply.output_tokens)
            endings.check(reply, model.max_tokens, model.limit_setting)
            if not reply.calls:
                return self._answer(reply.text)
            # The model would never see the results of its last turn's calls.
            if len(turns) + 1 == most:
                raise PermanentError(f"no answer after {most} turns (AGENT_MAX_TURNS)")
            self._open = _OpenTurn(reply, self.offer.tools)

    def _answer(self, text: str) -> Answer:
        # After an answer that does not fit, the next attempt asks the model again.
        self._last_word = None
        if schema := self.briefing.output_schema:
            text = output.checked(text, schema)
        return Answer(self.task.redact(text), self.task.spent.input, self.task.spent.output)

    async def _ask(self) -> Reply:
        """Each refusal takes something out of the request, until nothing is left to take."""
        while True:
            try:
                return await self.model.reply(self.conversation, self.offer.shown)
            except RequestRefusedError as refusal:
                if not (
                    self.conversation.move_schema_to_prompt(str(refusal))
                    or self.offer.leave_out(str(refusal))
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
            if (word := _last_word(call, outcome)) is not None:
                self._last_word = word
        result = parts.convert(call, outcome, self.settings.max_result_characters, self.task.redact)
        turn.results[number] = result
        metrics.TOOL_CALLS.labels("error" if result.is_error else "ok").inc()
        step = f"{'error' if result.is_error else 'result'} {call.name}: {result.text[:300]}"
        self.report("  " + visible(step, limit=200))

    def _shown(self, call: ToolCall) -> str:
        text = f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"
        return visible(self.task.redact(text), limit=200)


def _last_word(call: ToolCall, result: CallResult) -> str | None:
    """The sidecar's `terminate` has no prefix, which keeps a server's tool from passing for it."""
    marker = result.meta.get(conventions.TERMINATE_META) if isinstance(result.meta, dict) else None
    if names.SEPARATOR in call.name or not isinstance(marker, dict):
        return None
    return str(marker.get("response", ""))
