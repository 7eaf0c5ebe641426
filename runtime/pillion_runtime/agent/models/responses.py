"""OpenAI's Responses API, with nothing stored at the provider."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import openai

from pillion_runtime.agent.models import base
from pillion_runtime.agent.models.base import Conversation, Reply, ToolCall, ToolSpec
from pillion_runtime.agent.models.results import ToolResult
from pillion_runtime.agent.settings import ModelSettings

# The fields that a request can do without, and how a server or a model refuses each.
_OPTIONAL = {
    "include": re.compile(r"\binclude\b|encrypted.content is not supported", re.IGNORECASE),
    "prompt_cache_key": re.compile("prompt_cache_key"),
}


class _Part(msgspec.Struct):
    """A piece of a message."""

    text: str = ""
    refusal: str = ""


class _Item(msgspec.Struct):
    """What is read of a message or a function call in a response's output."""

    content: list[_Part] | None = None
    phase: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: Any = None


class Responses:
    """Owns what is known about the fields that this server takes."""

    def __init__(self, client: openai.AsyncOpenAI, settings: ModelSettings) -> None:
        self._client = client
        self._settings = settings
        self._refused = set() if settings.caches_prompts else {"prompt_cache_key"}

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply:
        body = {
            **_fields(self._settings.properties, conversation.output_schema),
            "model": self._settings.name,
            "max_output_tokens": self._settings.max_tokens,
            "instructions": conversation.system_prompt,
            "input": _input(conversation),
            **({"tools": [_definition(*item) for item in tools.items()]} if tools else {}),
            "store": False,
            # With nothing stored, this is the only way to give the model its reasoning back.
            "include": ["reasoning.encrypted_content"],
            # Tasks with the same instructions then reach the same cache.
            "prompt_cache_key": hashlib.sha256(conversation.system_prompt.encode()).hexdigest(),
        }
        body = {name: value for name, value in body.items() if name not in self._refused}
        try:
            # As plain JSON, so that each item goes back exactly as it came.
            options: openai.RequestOptions = {"headers": conversation.headers}
            answer = await self._client.post(
                "/responses", body=body, cast_to=object, options=options
            )
            return _read(answer)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            named = {name for name, said in _OPTIONAL.items() if said.search(error.message)}
            if named.isdisjoint(body):
                raise
            self._refused |= named
            return await self.reply(conversation, tools)


def _fields(properties: dict[str, Any], schema: dict[str, Any] | None) -> dict[str, Any]:
    """A Model's properties are written for Chat Completions, which has another name for one."""
    fields = dict(properties)
    if effort := fields.pop("reasoning_effort", None):
        fields["reasoning"] = {"effort": effort}
    if schema:
        named = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
        fields["text"] = {"format": named}
    return fields


def _definition(name: str, tool: ToolSpec) -> dict[str, Any]:
    return {
        "type": "function",
        "name": name,
        "description": tool.description,
        "parameters": tool.schema,
        # Left out, it is true, and that would make every argument a required one.
        "strict": False,
    }


def _input(conversation: Conversation) -> list[Any]:
    items: list[Any] = [{"role": "user", "content": conversation.prompt}]
    for turn in conversation.turns:
        items += [*turn.reply.message, *map(_output, turn.reply.calls, turn.results)]
    return items


def _output(call: ToolCall, result: ToolResult) -> dict[str, Any]:
    output: object = result.marked_text
    if result.images:
        images = [{"type": "input_image", "image_url": image.url} for image in result.images]
        output = [{"type": "input_text", "text": output}, *images]
    return {"type": "function_call_output", "call_id": call.id, "output": output}


def _read(response: Any) -> Reply:
    output, usage = response["output"], response.get("usage") or {}
    messages, calls = (
        [msgspec.convert(item, _Item) for item in output if item["type"] == kind]
        for kind in ("message", "function_call")
    )
    answers = [message for message in messages if message.phase != "commentary"]
    refusal = "".join(part.refusal for message in messages for part in message.content or ())
    stop = (
        (response.get("incomplete_details") or {}).get("reason")
        or (response.get("error") or {}).get("code")
        or response.get("status")
    )
    return Reply(
        text=refusal or "".join(part.text for each in answers for part in each.content or ()),
        calls=[ToolCall(c.call_id, c.name, base.arguments(c.arguments)) for c in calls],
        stop="refusal" if refusal else stop,
        input_tokens=int(usage.get("input_tokens") or 0),
        cached_tokens=int((usage.get("input_tokens_details") or {}).get("cached_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
        message=output,
    )
