"""A conversation in terms that belong to no provider."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import httpx2
import msgspec

from pillion_core.client.http import tls
from pillion_core.text import visible
from pillion_runtime.agent.errors import RequestRefusedError, TaskError
from pillion_runtime.agent.models import output
from pillion_runtime.agent.models.results import ToolResult
from pillion_runtime.agent.settings import ModelSettings

# The SDKs insist on a key. Servers that need none ignore it.
NO_KEY = "unused"
_ABOUT_THE_FORMAT = re.compile(r"response_format|text\.format|output_(config|format)|json_schema")


@dataclass(frozen=True)
class ToolSpec:
    """What a model is told about a tool."""

    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A call that a model asks for."""

    id: str
    name: str
    # None when the model wrote something other than a JSON object.
    arguments: dict[str, Any] | None


@dataclass(frozen=True)
class Reply:
    """One message from a model."""

    text: str
    calls: list[ToolCall]
    # Why the reply ended, in the provider's own word.
    stop: str | None
    input_tokens: int
    # The part of the input that was read from the provider's cache.
    cached_tokens: int
    output_tokens: int
    # The message in the provider's format, with any signed reasoning, to send back on later turns.
    message: Any
    # Its reasoning is signed together with the prompt, the tools and all earlier messages.
    binds: bool = False


@dataclass
class Turn:
    """A reply, and one result for each of its calls."""

    reply: Reply
    results: list[ToolResult]


@dataclass
class Conversation:
    """All that a model is sent, apart from the tools."""

    system_prompt: str
    prompt: str
    turns: list[Turn] = field(default_factory=list)
    # The schema that the API is to hold the answer to.
    output_schema: dict[str, Any] | None = None
    # For each request.
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def is_bound(self) -> bool:
        """Whether a change to the tools would make the API refuse the conversation."""
        return any(turn.reply.binds for turn in self.turns)

    def move_schema_to_prompt(self, objection: str) -> bool:
        """The APIs enforce only some schemas, such as those that forbid other properties."""
        if self.output_schema is None or self.is_bound or not _ABOUT_THE_FORMAT.search(objection):
            return False
        asked, self.output_schema = output.instruction(self.output_schema), None
        self.system_prompt = f"{self.system_prompt}\n\n{asked}".lstrip()
        return True

    def drop_images(self) -> bool:
        """Only the API knows whether an image is damaged or too wide, or its model reads none."""
        free = max((place for place, turn in enumerate(self.turns) if turn.reply.binds), default=0)
        turns = [turn for turn in self.turns[free:] if any(each.images for each in turn.results)]
        for turn in turns:
            turn.results = [result.without_images() for result in turn.results]
        return bool(turns)


class Model(Protocol):
    """A provider's API. A failure is a `TaskError`."""

    # The most tools that one request may have.
    max_tools: int | None

    async def reply(self, conversation: Conversation, tools: Mapping[str, ToolSpec]) -> Reply: ...

    async def close(self) -> None: ...


def arguments(sent: object) -> dict[str, Any] | None:
    """A call's arguments, which OpenAI's APIs give as text."""
    if isinstance(sent, str) and sent.strip():
        try:
            sent = msgspec.json.decode(sent)
        except (ValueError, RecursionError):
            return None
    elif not sent or isinstance(sent, str):
        return {}
    return sent if isinstance(sent, dict) else None


def tls_context() -> ssl.SSLContext:
    """The SDKs' own trust, with SSL_CERT_FILE, checked alike on every Python version."""
    context = httpx2.create_ssl_context()
    tls.align(context)
    return context


def status_error(status: int, body: object, settings: ModelSettings) -> TaskError:
    who = f"Model {settings.resource}" if settings.resource else "the model's API"
    answered = f"{who} answered {status}"
    if status in (401, 403) and not settings.resource:
        # The body may quote the key, unless it has passed the sidecar.
        return TaskError(f"{answered}; check {settings.provider.upper()}_API_KEY and its rights")
    if isinstance(body, dict):
        body = body.get("error", body)
    detail = str(body.get("message", body) if isinstance(body, dict) else body or "no reason given")
    for secret in filter(None, (settings.api_key, settings.auth_token)):
        detail = detail.replace(secret, "[redacted]")
    message = f"{answered}: {visible(detail, limit=500)}"
    if status == 404 and not settings.resource:
        message += f"; check AGENT_MODEL and {settings.provider.upper()}_BASE_URL"
    return (RequestRefusedError if status in (400, 413, 422) else TaskError)(message)


def connection_error(error: Exception) -> TaskError:
    return TaskError(f"cannot reach the model's API ({type(error.__cause__ or error).__name__})")


def unreadable_reply(settings: ModelSettings) -> TaskError:
    variables = f"AGENT_PROVIDER and {settings.provider.upper()}_BASE_URL"
    place = f"provider and baseUrl of Model {settings.resource}" if settings.resource else variables
    return TaskError(
        f"the model's API did not answer in the {settings.provider} format; check {place}"
    )
