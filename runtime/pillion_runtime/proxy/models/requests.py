"""From an SDK's request to the one that the provider gets, with no I/O.

The caller's path only picks an operation, and none of its text is sent on. So no path can reach
another part of the provider's API, or another model.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from pillion_core.client.provider import FIRST_ANTHROPIC_VERSION
from pillion_core.config import Model
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.http.exchange import HttpError

_OPENAI = "(chat/completions|completions|responses|embeddings)"
_BEDROCK = "(invoke|invoke-with-response-stream|converse|converse-stream)"
_PATHS = {
    "openai": re.compile(f"(?:v1/)?{_OPENAI}"),
    "azure": re.compile(f"(?:openai/)?(?:v1/|deployments/[^/]+/)?{_OPENAI}"),
    "anthropic": re.compile("(?:v1/)?(messages|messages/count_tokens)"),
    # An ARN has a slash in it.
    "bedrock": re.compile(f"(?:v1/)?(messages)|model/[^/]+(?:/[^/]+)?/{_BEDROCK}"),
}
_USUAL_PATHS = {"anthropic": "v1/messages", "bedrock": "v1/messages or model/ID/invoke"}
# These choose a form or a feature of the API. No other header of the caller's is sent.
_PASSED_HEADERS = (b"accept", b"anthropic-version", b"anthropic-beta", b"openai-beta")
_PRINTABLE = re.compile(rb"[ -~]{1,2048}")
_API_VERSION = re.compile(r"\d{4}-\d\d-\d\d(-preview)?")
# Azure's earlier versions refuse `stream_options`.
_FIRST_WITH_STREAM_USAGE = "2024-09"
_GENERATING = ("chat/completions", "completions", "responses", "messages", "invoke")


@dataclass
class Outgoing:
    """A request for the provider, and how its answer must be changed on the way back."""

    operation: str
    fields: Fields = field(repr=False)
    headers: dict[str, str]
    query: dict[str, str]
    # The relay asked for the chunk that counts a stream's tokens, and the caller did not.
    hides_usage: bool = False
    # The caller expects server-sent events, where Bedrock sends its own frames.
    wants_events: bool = False


def operation(model: Model, path: str) -> str:
    match = _PATHS[model.provider].fullmatch(path.strip("/"))
    if match is None or ".." in path.split("/"):
        usual = _USUAL_PATHS.get(model.provider, "chat/completions or responses")
        raise HttpError(404, f"Only inference paths of Model {model.name} are relayed, as {usual}")
    return match[match.lastindex or 0]


def outgoing(
    model: Model, operation: str, body: bytes, headers: Mapping[bytes, bytes], query: bytes
) -> Outgoing:
    fields = wire.strict_object(wire.checked_json(body), "The body", ("model", "stream"))
    passed = {
        name.decode(): headers[name].decode()
        for name in _PASSED_HEADERS
        if _PRINTABLE.fullmatch(headers.get(name, b""))
    }
    request = Outgoing(operation, fields, passed, _query(model, query))
    if operation.removesuffix("-with-response-stream") in _GENERATING:
        fields |= {name: wire.raw(value) for name, value in model.secret_properties.items()}
    if model.provider != "bedrock":
        fields["model"] = wire.raw(model.model)
    elif operation == "messages":
        _as_invocation(request)
    if operation.endswith("completions") and wire.read(fields, "stream", bool):
        _ask_for_usage(request, model)
    return request


def _query(model: Model, text: bytes) -> dict[str, str]:
    given = dict(parse_qsl(text.decode("latin-1")))
    if model.provider == "azure" and _API_VERSION.fullmatch(given.get("api-version", "")):
        return {"api-version": given["api-version"]}
    return {"beta": "true"} if model.provider == "anthropic" and given.get("beta") == "true" else {}


def _as_invocation(request: Outgoing) -> None:
    """Bedrock takes Anthropic's Messages, with the model and streaming chosen by the path."""
    fields = request.fields
    request.wants_events = bool(wire.read(fields, "stream", bool))
    request.operation = "invoke-with-response-stream" if request.wants_events else "invoke"
    fields.pop("model", None)
    fields.pop("stream", None)
    # Bedrock has a name of its own for the first version, and Anthropic's for later ones.
    version = request.headers.get("anthropic-version", FIRST_ANTHROPIC_VERSION)
    named = "bedrock-2023-05-31" if version == FIRST_ANTHROPIC_VERSION else version
    fields.setdefault("anthropic_version", wire.raw(named))
    if betas := request.headers.get("anthropic-beta"):
        fields["anthropic_beta"] = wire.raw([beta.strip() for beta in betas.split(",")])
    request.headers = {"accept": "application/json"}


def _ask_for_usage(request: Outgoing, model: Model) -> None:
    """Chat Completions counts a stream's tokens only on request."""
    version = model.api_version or request.query.get("api-version", "")
    options = wire.read_object(request.fields, "stream_options") or {}
    if not (wire.read(options, "include_usage", bool) or "" < version < _FIRST_WITH_STREAM_USAGE):
        request.fields["stream_options"] = wire.raw({**options, "include_usage": True})
        request.hides_usage = True
