"""The agent's variables. An empty one counts as unset, and no message quotes a URL or a key."""

import contextlib
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pillion_core import conventions, headers, log, server_list
from pillion_core.config import InlineServer
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_runtime.agent.errors import TaskError

PROVIDERS = ("anthropic", "openai")
DEFAULT_STREAM = "agent-tasks"
DAY = 24 * 60 * 60
# Python stores a variable's bytes that are not UTF-8 as these surrogates.
_UNDECODED = re.compile("[\udc80-\udcff]")


class SettingsError(PillionError):
    """A variable is missing or cannot be used."""


@dataclass(frozen=True, repr=False)
class ModelSettings:
    """Which model to ask, where, and with which key."""

    provider: str
    # Empty leaves the choice to the Agent.
    name: str
    base_url: str | None
    api_key: str | None
    auth_token: str | None
    max_tokens: int
    # "chat", "responses", or "auto" for the first until the server asks for the second.
    openai_api: str
    caches_prompts: bool
    # The name of the Model resource, if the sidecar relays it, and its fields for each request.
    resource: str = ""
    properties: dict[str, Any] = field(default_factory=dict)

    @property
    def limit_setting(self) -> str:
        return f"max_tokens of Model {self.resource}" if self.resource else "AGENT_MAX_TOKENS"


@dataclass(frozen=True)
class AgentSettings:
    """How to run one task."""

    model: ModelSettings
    # None means the prompt of the Agent that the sidecar is bound to.
    system_prompt: str | None
    sidecar_url: str | None = field(repr=False)
    servers: list[InlineServer]
    timeout: float
    max_turns: int
    max_result_characters: int
    # A longer list is replaced by tool search.
    max_tool_list_characters: int
    log_level: str
    # What a task that has run out of time names as the cause.
    timeout_setting: str = "AGENT_TIMEOUT_SECONDS"


@dataclass(frozen=True)
class WorkerSettings:
    """How to take tasks from the queue."""

    queue_url: str = field(repr=False)
    stream: str
    consumer: str
    concurrency: int
    max_retries: int
    retry_delay: float
    # Whether a task may start over after a call that is unsafe to repeat.
    repeat_writes: bool
    lease: float
    drain: float
    # None is every address.
    health_host: str | None
    health_port: int
    # What the readiness probe calls the source.
    source: str = "Redis"


class _Variables:
    """Collects every problem, so that one failed start shows them all."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.problems: list[str] = []

    def text(self, name: str) -> str | None:
        value = self._environ.get(name, "").strip()
        if _UNDECODED.search(value):
            self.problems.append(f"{name} is not UTF-8")
        return value or None

    def required(self, name: str, meaning: str) -> str:
        value = self.text(name)
        if value is None:
            self.problems.append(f"{name} is not set ({meaning})")
        return value or ""

    def choice(self, name: str, choices: tuple[str, ...], default: str) -> str:
        value = (self.text(name) or default).lower()
        if value not in choices:
            self._refuse(name, f"one of {', '.join(choices)}")
        return value

    def flag(self, name: str, *, default: bool) -> bool:
        return self.choice(name, ("true", "false"), str(default)) == "true"

    def seconds(self, name: str, default: float, least: float) -> float:
        return self._number(name, float, "a number of seconds", default, least, DAY)

    def count(self, name: str, default: int, least: int, most: int) -> int:
        return int(self._number(name, int, "a whole number", default, least, most))

    def url(self, name: str) -> str | None:
        value = self.text(name)
        if value and not server_list.is_http_url(value):
            self.problems.append(f"{name} must be a full http:// or https:// URL")
        return value

    def key(self, name: str) -> str | None:
        value = self.text(name)
        if value and (headers.problem("Authorization", value) or not value.isascii()):
            self.problems.append(f"{name} has a line break or another character that no key has")
        return value

    def check(self) -> None:
        if self.problems:
            raise SettingsError("; ".join(dict.fromkeys(self.problems)))

    def _number(
        self, name: str, kind: type[float], what: str, default: float, least: float, most: int
    ) -> float:
        with contextlib.suppress(ValueError):
            if least <= (value := kind(self.text(name) or default)) <= most:
                return value
        self._refuse(name, f"{what} from {least:g} to {most}")
        return default

    def _refuse(self, name: str, expected: str) -> None:
        shown = visible(self.text(name) or "", limit=40)
        self.problems.append(f'{name} must be {expected}, not "{shown}"')


def out_of_time(settings: AgentSettings) -> TaskError:
    return TaskError(f"no answer after {settings.timeout:g} s ({settings.timeout_setting})")


def for_one_task(environ: Mapping[str, str]) -> AgentSettings:
    variables = _Variables(environ)
    agent = _agent(variables)
    variables.check()
    return agent


def for_worker(environ: Mapping[str, str]) -> tuple[AgentSettings, WorkerSettings]:
    variables = _Variables(environ)
    agent = _agent(variables)
    meaning = "a Redis URL or host:port; --prompt runs one task without a queue"
    settings = agent, _worker(variables, variables.required("TASK_QUEUE_URL", meaning))
    variables.check()
    return settings


def for_queries(environ: Mapping[str, str]) -> tuple[AgentSettings, WorkerSettings]:
    """The broker keeps a Query's timeout, and the record of its writes."""
    variables = _Variables(environ)
    variables.required(conventions.URL_VARIABLE, "Queries come from the sidecar of an injected pod")
    variables.check()
    agent = _agent(variables, DAY)
    worker = replace(_worker(variables, ""), stream="Queries", source="Queries", repeat_writes=True)
    variables.check()
    return agent, worker


def _agent(variables: _Variables, timeout: float = 120) -> AgentSettings:
    sidecar_url = variables.url(conventions.URL_VARIABLE)
    model = _model(variables, has_sidecar=sidecar_url is not None)
    servers = []
    if not sidecar_url:
        variables.required("AGENT_SYSTEM_PROMPT", "the agent's instructions")
        try:
            servers = server_list.parse(variables.text(conventions.SERVERS_VARIABLE) or "")
        except server_list.ServerListError as error:
            variables.problems.append(f"{conventions.SERVERS_VARIABLE}: {visible(str(error))}")
    return AgentSettings(
        model=model,
        system_prompt=variables.text("AGENT_SYSTEM_PROMPT"),
        sidecar_url=sidecar_url,
        servers=servers,
        timeout=variables.seconds("AGENT_TIMEOUT_SECONDS", timeout, least=0.1),
        max_turns=variables.count("AGENT_MAX_TURNS", 25, 1, 1000),
        max_result_characters=variables.count("AGENT_MAX_RESULT_CHARACTERS", 50_000, 100, 10**7),
        max_tool_list_characters=variables.count(
            "AGENT_MAX_TOOL_LIST_CHARACTERS", 60_000, 0, 10**8
        ),
        log_level=variables.choice("AGENT_LOG_LEVEL", tuple(log.LEVELS), "info"),
    )


def _model(variables: _Variables, *, has_sidecar: bool) -> ModelSettings:
    name = variables.text("AGENT_MODEL") or ""
    if not has_sidecar:
        variables.required("AGENT_MODEL", "the model's name at its provider")
    provider = variables.choice("AGENT_PROVIDER", PROVIDERS, "anthropic")
    prefix = provider.upper()
    base_url = variables.url(f"{prefix}_BASE_URL")
    api_key = variables.key(f"{prefix}_API_KEY")
    auth_token = variables.key("ANTHROPIC_AUTH_TOKEN") if provider == "anthropic" else None
    if provider in PROVIDERS and (name or not has_sidecar) and not (base_url or auth_token):
        variables.required(f"{prefix}_API_KEY", f"or set {prefix}_BASE_URL to a server of your own")
    return ModelSettings(
        provider,
        name,
        base_url,
        api_key,
        auth_token,
        max_tokens=variables.count("AGENT_MAX_TOKENS", 8000, 1, 10**7),
        openai_api=variables.choice("AGENT_OPENAI_API", ("auto", "chat", "responses"), "auto"),
        caches_prompts=variables.flag("AGENT_PROMPT_CACHING", default=True),
    )


def _worker(variables: _Variables, queue_url: str) -> WorkerSettings:
    in_pod = variables.text("KUBERNETES_SERVICE_HOST")
    return WorkerSettings(
        queue_url=queue_url,
        stream=variables.text("TASK_QUEUE_STREAM") or DEFAULT_STREAM,
        consumer=variables.text("POD_NAME") or socket.gethostname(),
        concurrency=variables.count("AGENT_MAX_CONCURRENT_TASKS", 5, 1, 1000),
        max_retries=variables.count("AGENT_MAX_RETRIES", 3, 0, 1000),
        retry_delay=variables.seconds("AGENT_RETRY_DELAY_SECONDS", 5, least=0),
        repeat_writes=variables.flag("AGENT_REPEAT_WRITES", default=False),
        lease=variables.seconds("AGENT_LEASE_SECONDS", 30, least=1),
        drain=variables.seconds("AGENT_DRAIN_SECONDS", 25, least=0),
        health_host=variables.text("AGENT_HEALTH_HOST") or (None if in_pod else "127.0.0.1"),
        health_port=variables.count("AGENT_HEALTH_PORT", 8080, 1, 65535),
    )
