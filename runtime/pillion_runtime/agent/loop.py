"""One task: ask the model, run the tools that it calls, and repeat until it answers."""

import asyncio
import json
from collections.abc import Callable, Mapping

from pillion_core.text import visible
from pillion_runtime.agent import metrics, results
from pillion_runtime.agent.connection import ServerError
from pillion_runtime.agent.errors import PermanentError, RequestRefusedError
from pillion_runtime.agent.models.base import Conversation, Model, Reply, ToolCall, ToolSpec, Turn
from pillion_runtime.agent.results import ToolResult
from pillion_runtime.agent.settings import AgentSettings
from pillion_runtime.agent.task import Answer, Task
from pillion_runtime.agent.toolbox import BoundTool, Listing

MAX_PARALLEL_CALLS = 16

Report = Callable[[str], None]


class Run:
    def __init__(self, task: Task, model: Model, settings: AgentSettings, report: Report) -> None:
        self._task = task
        self._model = model
        self._settings = settings
        self._report = report
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self.has_asked = False

    async def answer(self, system_prompt: str, list_tools: Listing) -> Answer:
        conversation = Conversation(system_prompt, self._task.prompt)
        input_tokens = output_tokens = 0
        for turn in range(1, self._settings.max_turns + 1):
            tools = await list_tools()
            offered = "1 tool" if len(tools) == 1 else f"{len(tools)} tools"
            self._report(f"turn {turn}: asking {self._settings.model.name}, {offered}")
            self.has_asked = True
            reply = await self._ask(conversation, tools)
            input_tokens += reply.input_tokens
            output_tokens += reply.output_tokens
            metrics.TOKENS.labels("input").inc(reply.input_tokens)
            metrics.TOKENS.labels("output").inc(reply.output_tokens)
            self._check(reply)
            if not reply.calls:
                return Answer(self._task.redact(reply.text), input_tokens, output_tokens)
            # The model would never see the results of its last turn's calls.
            if turn < self._settings.max_turns:
                async with asyncio.TaskGroup() as group:
                    calls = [group.create_task(self._call(call, tools)) for call in reply.calls]
                conversation.turns.append(Turn(reply, [call.result() for call in calls]))
        raise PermanentError(f"no answer after {self._settings.max_turns} turns (AGENT_MAX_TURNS)")

    async def _ask(self, conversation: Conversation, tools: Mapping[str, BoundTool]) -> Reply:
        specs = [
            ToolSpec(name, tool.definition.description or "", tool.definition.input_schema)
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

    def _check(self, reply: Reply) -> None:
        if reply.stop == "length":
            limit = self._settings.model.max_tokens
            raise PermanentError(f"the reply was cut off at {limit} tokens (AGENT_MAX_TOKENS)")
        if reply.stop == "context":
            raise PermanentError("the conversation outgrew the model's context window")
        if reply.stop == "refusal":
            raise PermanentError(f"the model refused: {visible(reply.text, limit=300) or '-'}")

    async def _call(self, call: ToolCall, tools: Mapping[str, BoundTool]) -> ToolResult:
        self._step(f"call {call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
        if call.name not in tools:
            outcome = results.failure(f"There is no tool named {call.name}.")
        elif call.arguments is None:
            outcome = results.failure("The arguments are not a valid JSON object.")
        else:
            try:
                async with self._slots:
                    outcome = await tools[call.name].call(call.arguments)
            except ServerError as error:
                outcome = results.failure(f"The call failed: {error}")
        result = results.convert(outcome, self._settings.max_result_characters, self._task.redact)
        metrics.TOOL_CALLS.labels("error" if result.is_error else "ok").inc()
        self._step(f"{'error' if result.is_error else 'result'} {call.name}: {result.text[:300]}")
        return result

    def _step(self, text: str) -> None:
        self._report("  " + visible(self._task.redact(text), limit=200))
