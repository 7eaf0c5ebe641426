"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

import anthropic

from pillion_runtime.agent.models import base
from pillion_runtime.agent.models.base import Conversation, Reply, ToolCall, ToolSpec
from pillion_runtime.agent.models.results import ToolResult
from pillion_runtime.agent.settings import ModelSettings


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

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply:
        definitions: list[Any] = [
            {"name": name, "description": tool.description, "input_schema": tool.schema}
            for name, tool in tools.items()
        ]
        try:
            message = await self._messages.create(
                model=self._settings.name,
                max_tokens=self._settings.max_tokens,
                system=conversation.system_prompt,
                messages=_messages(conversation),
                tools=definitions or anthropic.omit,
            )
            return _read(message)
        except anthropic.APIStatusError as error:
            raise base.status_error(error.status_code, error.body, self._settings) from None
        except anthropic.APIConnectionError as error:
            raise base.connection_error(error) from None
        except (anthropic.APIError, AttributeError, TypeError, ValueError):
            # The SDK does not validate a 200, so a wrong shape shows only when it is read.
            raise base.unreadable_reply(self._settings) from None

    async def close(self) -> None:
        await self._client.close()


def _messages(conversation: Conversation) -> list[Any]:
    messages: list[Any] = [{"role": "user", "content": conversation.prompt}]
    for turn in conversation.turns:
        results = list(map(_result, turn.reply.calls, turn.results))
        messages += [turn.reply.message, {"role": "user", "content": results}]
    return messages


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
    # The API may send a blank text block, and refuses to take one back.
    blocks = [block for block in message.content if block.type != "text" or block.text.strip()]
    usage = message.usage
    cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
    return Reply(
        text="".join(block.text for block in message.content if block.type == "text"),
        calls=[
            ToolCall(block.id, block.name, block.input if isinstance(block.input, dict) else None)
            for block in blocks
            if block.type == "tool_use"
        ],
        stop=message.stop_reason,
        input_tokens=(usage.input_tokens or 0) + cached,
        output_tokens=usage.output_tokens or 0,
        message={
            "role": "assistant",
            "content": [block.to_dict(warnings=False) for block in blocks],
        },
    )
