"""OpenAI's Chat Completions API, which compatible servers speak too."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from pillion_runtime.agent.models import base
from pillion_runtime.agent.models.base import Conversation, Reply, ToolCall, ToolSpec, Turn
from pillion_runtime.agent.settings import ModelSettings

_NEW_LIMIT, _OLD_LIMIT = "max_completion_tokens", "max_tokens"


class Chat:
    """Owns what is known about the name that this server has for the token limit."""

    def __init__(self, client: openai.AsyncOpenAI, settings: ModelSettings) -> None:
        self._settings = settings
        # The SDK imports this on first use, which would stall the leases of a busy worker.
        self._completions = client.chat.completions
        # Ollama ignores the new name, so other servers get the old one until they refuse it.
        self._limit_name = _OLD_LIMIT if settings.base_url else _NEW_LIMIT

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply:
        limit: dict[str, Any] = {self._limit_name: self._settings.max_tokens}
        fields = dict(self._settings.properties)
        if schema := conversation.output_schema:
            named = {"name": "answer", "schema": schema, "strict": True}
            fields["response_format"] = {"type": "json_schema", "json_schema": named}
        try:
            completion = await self._completions.create(
                model=self._settings.name,
                messages=_messages(conversation),
                tools=[_definition(*item) for item in tools.items()] or openai.omit,
                extra_headers=conversation.headers,
                extra_body=fields,
                **limit,
            )
        except openai.BadRequestError as error:
            if _OLD_LIMIT not in limit or _NEW_LIMIT not in error.message:
                raise
            self._limit_name = _NEW_LIMIT
            return await self.reply(conversation, tools)
        return _read(completion)


def _definition(name: str, tool: ToolSpec) -> Any:
    function = {"name": name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _messages(conversation: Conversation) -> list[Any]:
    system = conversation.system_prompt
    messages: list[Any] = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": conversation.prompt})
    for turn in conversation.turns:
        messages.append(turn.reply.message)
        for call, result in zip(turn.reply.calls, turn.results, strict=True):
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": result.marked_text}
            )
        # A tool message holds only text.
        if images := _images(turn):
            messages.append({"role": "user", "content": images})
    return messages


def _images(turn: Turn) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for call, result in zip(turn.reply.calls, turn.results, strict=True):
        for number, image in enumerate(result.images, 1):
            parts.append({"type": "text", "text": f"Image {number} of tool call {call.id}:"})
            parts.append({"type": "image_url", "image_url": {"url": image.url}})
    return parts


def _read(completion: ChatCompletion) -> Reply:
    choice, usage = completion.choices[0], completion.usage
    calls, echoed = [], []
    for sent in choice.message.tool_calls or []:
        raw: dict[str, Any] = sent.to_dict(warnings=False)
        function = raw.get("function") or {}
        # Some compatible servers give a call no id.
        id = raw.get("id") or f"call_{uuid.uuid4().hex}"
        call = ToolCall(id, str(function.get("name")), base.arguments(function.get("arguments")))
        calls.append(call)
        # Servers parse the history, so broken arguments must not go back as they came.
        function = {"name": call.name, "arguments": json.dumps(call.arguments or {})}
        echoed.append({**raw, "id": id, "type": "function", "function": function})
    text = choice.message.content or ""
    if not isinstance(text, str):
        raise TypeError
    message = {"role": "assistant", "content": text or None, "tool_calls": echoed}
    if reasoning := getattr(choice.message, "reasoning_content", None):
        message["reasoning_content"] = reasoning
    details = usage and usage.prompt_tokens_details
    return Reply(
        text=choice.message.refusal or text,
        calls=calls,
        stop="refusal" if choice.message.refusal else choice.finish_reason,
        input_tokens=(usage and usage.prompt_tokens) or 0,
        cached_tokens=(details and details.cached_tokens) or 0,
        output_tokens=(usage and usage.completion_tokens) or 0,
        message=message,
    )
