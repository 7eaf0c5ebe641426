"""A task and its answer, and how a task is read from a queue entry."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from pillion_core import conventions, headers, user_api
from pillion_core.query_api import TargetType
from pillion_core.text import visible
from pillion_runtime.agent.errors import PermanentError

MAX_PROMPT_BYTES = 4 << 20
MAX_OVERRIDES_BYTES = 32 << 10

# Server name to the headers that one task gives it.
Overrides = dict[str, dict[str, str]]
# Takes one line about a task's progress.
Report = Callable[[str], None]
# Is told of calls that are unsafe to repeat, each as "tool arguments". They are sent only once it
# has returned.
Announce = Callable[[Sequence[str]], Awaitable[None]]

# Only these are redacted. Another header's value, such as a tenant's name, may belong in an answer.
_CREDENTIAL_HEADER = re.compile(r"auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)
_SHORTEST_CREDENTIAL = 8
_JWT = re.compile(r"\s*(?:bearer +)?([\w-]+\.[\w-]+\.[\w-]+)\s*", re.ASCII | re.IGNORECASE)


@dataclass
class Tokens:
    """What a task's model has read and written so far. The cached ones are among the input."""

    input: int = 0
    output: int = 0
    cached: int = 0


@dataclass(frozen=True)
class Task:
    """A prompt, with the user and the headers that its tool calls use."""

    prompt: str
    overrides: Overrides = field(default_factory=dict, repr=False)
    user_jwt: str | None = field(default=None, repr=False)
    # For a Query: what is to answer it, and the id under which the sidecar keeps its credentials.
    target: TargetType | None = None
    run_id: str = field(default="", repr=False)
    spent: Tokens = field(default_factory=Tokens, compare=False)

    @property
    def sidecar_headers(self) -> dict[str, str]:
        """For each of its requests to the sidecar."""
        run = {conventions.RUN_HEADER: self.run_id} if self.run_id else {}
        return run | ({conventions.TOOL_SEARCH_HEADER: "disabled"} if self.target == "tool" else {})

    def redact(self, text: str) -> str:
        """Removes the task's credentials, which a server may echo and a model then repeat."""
        for name, value in (pair for given in self.overrides.values() for pair in given.items()):
            for secret in (value, value.rpartition(" ")[2]):
                if _CREDENTIAL_HEADER.search(name) and len(secret) >= _SHORTEST_CREDENTIAL:
                    text = text.replace(secret, "[redacted]")
        return _without_jwt(text, self.user_jwt or "")


@dataclass(frozen=True)
class Answer:
    """The model's last reply, and the tokens of the whole conversation."""

    text: str
    input_tokens: int
    output_tokens: int


class _Value(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """A header's value in Ark's shape. `valueFrom` is read only to refuse it."""

    value: str | int | None = None
    value_from: object = None


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    """One header of an override."""

    name: str
    value: _Value | str | int


class _Override(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """One item of the field `overrides`."""

    headers: list[_Header]
    server: str = ""
    resource_type: str = "mcpserver"
    label_selector: object = None


def parse(fields: Mapping[bytes, bytes]) -> Task:
    """Reads an entry. Unknown fields are ignored, because a producer may add its own."""
    if b"override" in fields:
        # Ignoring it would run the task with the shared credential.
        raise PermanentError('the field "override" must be named "overrides"')
    prompt = fields.get(b"prompt", b"")
    if len(prompt) > MAX_PROMPT_BYTES:
        raise PermanentError(f"the prompt is larger than {MAX_PROMPT_BYTES >> 20} MiB")
    text = _decode(prompt, "the prompt")
    if not text.strip():
        raise PermanentError("the prompt is missing or empty")
    return Task(text, _overrides(fields.get(b"overrides", b"")), _user_jwt(fields.get(b"user_jwt")))


def prompt_to_keep(fields: Mapping[bytes, bytes]) -> bytes:
    """A failed entry's prompt, which may be malformed, and in which a producer may have the JWT."""
    prompt, given = (fields.get(name, b"").decode("latin-1") for name in (b"prompt", b"user_jwt"))
    match = _JWT.fullmatch(given.removeprefix("\xef\xbb\xbf"))
    return _without_jwt(prompt, match[1] if match else "").encode("latin-1")[:MAX_PROMPT_BYTES]


def _without_jwt(text: str, jwt: str) -> str:
    """The other two parts of a JWT prove nothing without its signature."""
    for secret in (jwt, jwt.rpartition(".")[2]):
        if len(secret) >= _SHORTEST_CREDENTIAL:
            text = text.replace(secret, "[redacted]")
    return text


def _user_jwt(data: bytes | None) -> str | None:
    """An empty field is refused, because its producer meant the task to have a user."""
    if data is None:
        return None
    if len(data) > user_api.MAX_JWT_LENGTH:
        raise PermanentError(f"user_jwt: larger than {user_api.MAX_JWT_LENGTH >> 10} KiB")
    if (match := _JWT.fullmatch(_decode(data, "user_jwt"))) is None:
        raise PermanentError(
            "user_jwt: not a signed JWT, which has three parts with dots between them"
        )
    return match[1]


def _decode(data: bytes, what: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PermanentError(f"{what}: not UTF-8") from None


def _overrides(data: bytes) -> Overrides:
    if len(data) > MAX_OVERRIDES_BYTES:
        raise PermanentError(f"overrides: larger than {MAX_OVERRIDES_BYTES >> 10} KiB")
    text = _decode(data, "overrides").strip() or "null"
    try:
        entries = msgspec.json.decode(text, type=list[_Override] | None)
    except RecursionError:
        raise PermanentError("overrides: nested too deeply") from None
    except msgspec.DecodeError as error:
        raise PermanentError(
            'overrides: expected a JSON array of {"server", "headers": [{"name", "value"}]}: '
            + visible(str(error), limit=200)
        ) from None
    merged: dict[str, dict[str, tuple[str, str]]] = {}
    for index, entry in enumerate(entries or []):
        place = f"overrides[{index}]"
        if entry.resource_type.strip().lower() != "mcpserver":
            raise PermanentError(f'{place}: the only resourceType is "mcpserver"')
        if entry.label_selector is not None or not entry.server.strip():
            raise PermanentError(f'{place}: name one server in "server"; selectors are not read')
        if not entry.headers:
            raise PermanentError(f"{place}: there are no headers")
        given = merged.setdefault(entry.server.strip(), {})
        for number, header in enumerate(entry.headers):
            name, value = _header(header, f"{place}.headers[{number}]")
            given[name.lower()] = (name, value)
    return {server: dict(given.values()) for server, given in merged.items()}


def _header(header: _Header, place: str) -> tuple[str, str]:
    source = header.value if isinstance(header.value, _Value) else _Value(header.value)
    if source.value_from is not None:
        raise PermanentError(f"{place}: the value must be literal; valueFrom is not read")
    name, value = header.name.strip(), "" if source.value is None else str(source.value).strip()
    if not value:
        raise PermanentError(f"{place}: the value is empty")
    if problem := headers.problem(name, value):
        raise PermanentError(f"{place}: {problem}")
    if headers.is_framing(name) or headers.is_routing(name):
        raise PermanentError(f"{place}: a task may not set {name}")
    return name, value
