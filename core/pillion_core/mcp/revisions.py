"""Translates between protocol revisions, without I/O. What both sides know stays as it is."""

import secrets

from msgspec import Raw

from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError

COMPLETE = wire.raw("complete")
INPUT_REQUIRED = wire.raw("input_required")
TASK = wire.raw("task")
UNFINISHED = (INPUT_REQUIRED, TASK)
IDENTITY = wire.raw({protocol.SERVER_INFO_KEY: protocol.IMPLEMENTATION})
UNCACHEABLE = {
    "resultType": COMPLETE,
    "ttlMs": wire.raw(0),
    "cacheScope": wire.raw("private"),
    "_meta": IDENTITY,
}

# The revision that brought each kind of content.
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_ALL_CONTENT_SINCE = max(_CONTENT_SINCE.values())
_OF_SESSIONS = frozenset(protocol.CLIENT_METHODS.values())


def result(fields: Fields, method: str, version: str) -> Fields:
    """A server's result, for a client of that revision."""
    if version == protocol.MODERN:
        if "resultType" in fields:
            return fields
        defaults = UNCACHEABLE if method == "resources/read" else {"resultType": COMPLETE}
        return {"_meta": IDENTITY, **defaults, **fields}
    if "resultType" in fields:
        fields = _without_envelope(fields)
    if version < _ALL_CONTENT_SINCE:
        fields = _with_known_content(fields, version)
    return fields


def error(failure: RpcError, method: str, version: str, from_modern: bool) -> RpcError:
    """A server's error, for a client of that revision."""
    code = failure.code
    if code in (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_VERSION):
        # The client would take these to be about its own request to the proxy.
        code = wire.INTERNAL_ERROR
    elif version == protocol.MODERN:
        code = {
            protocol.LEGACY_RESOURCE_NOT_FOUND: wire.INVALID_PARAMS,
            protocol.LEGACY_URL_ELICITATION: wire.INTERNAL_ERROR,
        }.get(code, code)
    elif from_modern and method == "resources/read" and code == wire.INVALID_PARAMS:
        code = protocol.LEGACY_RESOURCE_NOT_FOUND
    return RpcError(code, failure.message, failure.data)


def legacy_input_request(request: Fields) -> tuple[str, Fields]:
    method = wire.read(request, "method", str) or ""
    params = wire.read(request, "params", Fields) or {}
    if wire.read(params, "mode", str) == "url":
        params.setdefault("elicitationId", wire.raw(secrets.token_hex(16)))
    return method, params


def modern_input_request(method: str, params: Fields) -> dict[str, object]:
    return {"method": method, "params": {k: v for k, v in params.items() if k != "elicitationId"}}


def as_input_required(failure: RpcError, params: Fields, capabilities: Fields) -> Fields | None:
    """A legacy server's demand to open links and call again, as a modern client takes it.

    None for any other error, and if the client takes no links or its user has just declined.
    """
    takes_links = "url" in (wire.read(capabilities, "elicitation", Fields) or ())
    if failure.code != protocol.LEGACY_URL_ELICITATION or not takes_links:
        return None
    links = wire.read(_data(failure), "elicitations", list[Fields])
    answers = (wire.read(params, "inputResponses", dict[str, Fields]) or {}).values()
    if not links or any(wire.read(answer, "action", str) != "accept" for answer in answers):
        return None
    requests = {
        f"link-{number}": modern_input_request("elicitation/create", link)
        for number, link in enumerate(links, 1)
    }
    return {"resultType": INPUT_REQUIRED, "inputRequests": wire.raw(requests)}


def session_capabilities(declared: Fields) -> Fields:
    """What a session declares for a modern client. A copy, which frees the request."""
    kept = {name: declared[name].copy() for name in sorted(declared.keys() & _OF_SESSIONS)}
    if apps := extensions(declared).get(protocol.APPS_EXTENSION):
        kept["extensions"] = wire.raw({protocol.APPS_EXTENSION: apps})
    return kept


def extensions(capabilities: Fields) -> Fields:
    return wire.read(capabilities, "extensions", Fields) or {}


def with_tasks(capabilities: Fields) -> dict[str, object]:
    return {
        **capabilities,
        "extensions": {protocol.TASKS_EXTENSION: {}, **extensions(capabilities)},
    }


def demands_tasks(failure: RpcError) -> bool:
    """Whether the server has refused a call because it runs that tool only as a task."""
    required = extensions(wire.read(_data(failure), "requiredCapabilities", Fields) or {})
    return failure.code == protocol.MISSING_CAPABILITY and protocol.TASKS_EXTENSION in required


def notice(params: Fields, subscription: Raw | None = None) -> Fields:
    """A notice's parameters, tagged with the receiver's subscription and no longer the sender's."""
    return _with_meta(params, protocol.SUBSCRIPTION_KEY, subscription)


def _data(failure: RpcError) -> Fields:
    return wire.decode(wire.raw(failure.data), Fields) or {}


def _with_meta(fields: Fields, key: str, value: Raw | None) -> Fields:
    meta = wire.read(fields, "_meta", Fields) or {}
    if value is None and key not in meta:
        return fields
    meta.pop(key, None)
    if value is not None:
        meta[key] = value
    rest = {name: item for name, item in fields.items() if name != "_meta"}
    return {**rest, "_meta": wire.raw(meta)} if meta else rest


def _without_envelope(fields: Fields) -> Fields:
    kept = {k: v for k, v in fields.items() if k not in ("resultType", "ttlMs", "cacheScope")}
    structured = kept.get("structuredContent")
    if structured is not None and not wire.is_object(structured):
        kept["structuredContent"] = wire.raw({"result": structured})
    return _with_meta(kept, protocol.SERVER_INFO_KEY, None)


def _with_known_content(fields: Fields, version: str) -> Fields:
    if blocks := wire.read(fields, "content", list[Fields]):
        return {**fields, "content": wire.raw([_known_block(block, version) for block in blocks])}
    if messages := wire.read(fields, "messages", list[Fields]):
        for message in messages:
            if block := wire.read(message, "content", Fields):
                message["content"] = wire.raw(_known_block(block, version))
        return {**fields, "messages": wire.raw(messages)}
    return fields


def _known_block(block: Fields, version: str) -> object:
    kind = wire.read(block, "type", str) or ""
    if version >= _CONTENT_SINCE.get(kind, version):
        return block
    if kind == "audio":
        media = wire.read(block, "mimeType", str) or "audio"
        return {"type": "text", "text": f"[{media} left out: protocol {version} has no audio]"}
    return {"type": "text", "text": wire.encode(block).decode(errors="replace")}
