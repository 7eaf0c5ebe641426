"""OpenAI and the servers that are compatible with it, in either of its two APIs."""

import re
from collections.abc import Mapping

import openai

from pillion_runtime.agent.models import base
from pillion_runtime.agent.models.base import Conversation, Reply, ToolSpec
from pillion_runtime.agent.models.chat import Chat
from pillion_runtime.agent.models.responses import Responses
from pillion_runtime.agent.settings import ModelSettings

# How Chat Completions turns away a model that takes tools, or any request, only in the other API.
_NEEDS_RESPONSES = re.compile(r"v1/responses|not a chat model")


class Provider:
    """A `Model` on OpenAI's SDK."""

    max_tools: int | None = 128

    def __init__(self, settings: ModelSettings, timeout: float) -> None:
        self._settings = settings
        self._client = openai.AsyncOpenAI(
            api_key=settings.api_key or base.NO_KEY,
            base_url=settings.base_url or "https://api.openai.com/v1",
            timeout=openai.Timeout(timeout, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(verify=base.tls_context()),
        )
        self._chat = Chat(self._client, settings)
        self._responses = Responses(self._client, settings)
        self._uses_responses = settings.openai_api == "responses"

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply:
        turns = conversation.turns
        # A conversation stays in the API that its turns are written for.
        is_chat = isinstance(turns[0].reply.message, dict) if turns else not self._uses_responses
        try:
            return await (self._chat if is_chat else self._responses).reply(conversation, tools)
        except openai.APIStatusError as error:
            may_switch = is_chat and not turns and self._settings.openai_api == "auto"
            if may_switch and _NEEDS_RESPONSES.search(error.message):
                self._uses_responses = True
                return await self.reply(conversation, tools)
            raise base.status_error(error.status_code, error.body, self._settings) from None
        except openai.APIConnectionError as error:
            raise base.connection_error(error) from None
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            # The SDK does not validate a 200, so a wrong shape shows only when it is read.
            raise base.unreadable_reply(self._settings) from None

    async def close(self) -> None:
        await self._client.close()
