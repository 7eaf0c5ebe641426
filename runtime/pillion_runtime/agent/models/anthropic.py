"""Anthropic's Messages API."""

import contextlib
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import anthropic

from pillion_runtime.agent.errors import RequestRefusedError
from pillion_runtime.agent.models import base
from pillion_runtime.agent.models.base import Conversation, Reply, ToolCall, ToolSpec
from pillion_runtime.agent.models.results import ToolResult
from pillion_runtime.agent.settings import ModelSettings

_CACHED: anthropic.types.CacheControlEphemeralParam = {"type": "ephemeral"}
_NO_CACHING = re.compile(r"cache_control|prompt caching", re.IGNORECASE)


class Provider:
    """A `Model` on Anthropic's SDK."""

    max_tools: int | None = None

    def __init__(self, settings: ModelSettings, timeout: float) -> None:
        self._settings = settings
        token = None if settings.api_key else settings.auth_token
        self._client = anthropic.AsyncAnthropic(
            api_key=None if token else settings.api_key or base.NO_KEY,
            auth_token=token,
            base_url=settings.base_url or "https://api.anthropic.com",
            timeout=anthropic.Timeout(timeout, connect=10),
            http_client=anthropic.DefaultAsyncHttpxClient(verify=base.tls_context()),
        )
        # The SDK imports this on first use, which would stall the leases of a busy worker.
        self._messages = self._client.messages
        self._caches = settings.caches_prompts
        self._takes_blank_text = True

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply:
        """Turns go back verbatim, unless this API refuses the blank text that it has sent."""
        messages = _messages(conversation)
        cleaned = list(map(_without_blank_text, messages))
        send = partial(self._send, conversation, tools)
        if messages == cleaned or not self._takes_blank_text:
            return await send(cleaned)
        try:
            return await send(messages)
        except RequestRefusedError:
            with contextlib.suppress(RequestRefusedError):
                reply = await send(cleaned)
                self._takes_blank_text = False
                return reply
            raise

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, conversation: Conversation, tools: Mapping[str, ToolSpec], messages: list[Any]
    ) -> Reply:
        definitions: list[Any] = [
            {"name": name, "description": tool.description, "input_schema": tool.schema}
            for name, tool in tools.items()
        ]
        # The first mark lets tasks share the tools and the prompt. The second, which the API puts
        # on the last message, lets a task's next turn reuse this one.
        caches, prompt = self._caches, conversation.system_prompt
        marked: list[Any] = [{"type": "text", "text": prompt, "cache_control": _CACHED}]
        fields = dict(self._settings.properties)
        if schema := conversation.output_schema:
            fields["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        try:
            message = await self._messages.create(
                model=self._settings.name,
                max_tokens=self._settings.max_tokens,
                system=(marked if caches else prompt) if prompt else anthropic.omit,
                messages=messages,
                tools=definitions or anthropic.omit,
                cache_control=_CACHED if caches else anthropic.omit,
                extra_headers=conversation.headers,
                extra_body=fields,
            )
            return _read(message)
        except anthropic.APIStatusError as error:
            if caches and error.status_code in (400, 422) and _NO_CACHING.search(error.message):
                self._caches = False
                return await self._send(conversation, tools, messages)
            raise base.status_error(error.status_code, error.body, self._settings) from None
        except anthropic.APIConnectionError as error:
            raise base.connection_error(error) from None
        except (anthropic.APIError, AttributeError, TypeError, ValueError):
            # The SDK does not validate a 200, so a wrong shape shows only when it is read.
            raise base.unreadable_reply(self._settings) from None


def _messages(conversation: Conversation) -> list[Any]:
    messages: list[Any] = [{"role": "user", "content": conversation.prompt}]
    for turn in conversation.turns:
        results = list(map(_result, turn.reply.calls, turn.results))
        messages += [turn.reply.message, {"role": "user", "content": results}]
    return messages


def _without_blank_text(message: Any) -> Any:
    if message["role"] == "user":
        return message
    blocks = [each for each in message["content"] if each["type"] != "text" or each["text"].strip()]
    return {**message, "content": blocks}


def _result(call: ToolCall, result: ToolResult) -> dict[str, Any]:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": i.media_type, "data": i.data}}
        # An error's content may only be text.
        for i in (() if result.is_error else result.images)
    ]
    return {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": [{"type": "text", "text": result.text}, *images],
        "is_error": result.is_error,
    }


def _read(message: anthropic.types.Message) -> Reply:
    blocks, usage = message.content, message.usage
    cached = usage.cache_read_input_tokens or 0
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        calls=[
            ToolCall(block.id, block.name, block.input if isinstance(block.input, dict) else None)
            for block in blocks
            if block.type == "tool_use"
        ],
        stop=message.stop_reason,
        input_tokens=(usage.input_tokens or 0) + (usage.cache_creation_input_tokens or 0) + cached,
        cached_tokens=cached,
        output_tokens=usage.output_tokens or 0,
        message={
            "role": "assistant",
            "content": [block.to_dict(warnings=False) for block in blocks],
        },
        binds=any(block.type in ("thinking", "redacted_thinking") for block in blocks),
    )
