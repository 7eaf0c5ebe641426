"""Which parts of a tool's result go through its filters, and what is left of the result after.

A server often gives the same data twice: as text, as `structuredContent`, in a resource or in
`_meta`. No filter fits all of those shapes, so a filtered result is built anew from its output.
"""

import re
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError

MAX_PARTS = 1000

_HOLDS_JSON = re.compile(r'[{\[]\s*+\\*+"|"\s*+:')
_LEFT_OUT = "Part of this result is left out, because the tool's filter cannot be applied to it."
_ROUND_FIELDS = ("resultType", "inputRequests", "requestState")
_TASK_FIELDS = (
    "resultType",
    "taskId",
    "status",
    "createdAt",
    "lastUpdatedAt",
    "ttlMs",
    "pollIntervalMs",
    "inputRequests",
)


@dataclass(frozen=True)
class Parts:
    """A result, taken apart."""

    # What the filters are to be applied to, each by itself.
    json: list[str]
    # Text that passes as it is, because the result has no JSON for a filter to remove.
    prose: list[str]
    has_more: bool


def split(result: Fields) -> Parts:
    blocks = wire.read(result, "content", list[Fields]) or []
    texts = [
        text
        for block in blocks[:MAX_PARTS]
        if wire.read(block, "type", str) == "text" and (text := wire.read(block, "text", str))
    ]
    json = [text.removeprefix("\ufeff") for text in texts if _is_json(text)]
    structured = result.get("structuredContent", wire.NULL)
    if not json and structured != wire.NULL and not _only_wraps(structured, texts):
        return Parts([str(structured, "utf-8", "replace")], [], len(texts) < len(blocks))
    prose = [] if json else list(filter(is_prose, texts))
    return Parts(json, prose, len(json) + len(prose) < len(blocks))


def rebuilt(result: Fields, parts: Parts, outputs: list[str]) -> Fields:
    texts = [*outputs, *parts.prose, *([_LEFT_OUT] if parts.has_more else [])]
    fields = {"content": wire.raw([{"type": "text", "text": text} for text in texts])}
    if "structuredContent" in result and len(outputs) == 1 and outputs[0].startswith("{"):
        fields["structuredContent"] = Raw(outputs[0].encode())
    if wire.read(result, "isError", bool):
        fields["isError"] = wire.raw(True)
    return fields


def unfinished(result: Fields) -> Fields | None:
    """If the server gives a question or a task and no result yet, that with nothing else."""
    if result.get("resultType") == revisions.TASK:
        return of_task(result)
    if result.get("resultType") != revisions.INPUT_REQUIRED:
        return None
    return {name: result[name] for name in _ROUND_FIELDS if name in result}


def of_task(state: Fields) -> Fields:
    """A task's state without its outcome, and without the fields that could repeat that."""
    return {name: state[name] for name in _TASK_FIELDS if name in state}


def clean(error: RpcError) -> None:
    error.data = None
    if not is_prose(error.message):
        error.message = "The server's error is left out, because it cannot be filtered"


def is_prose(text: str) -> bool:
    """False for text with JSON inside it, or JSON that was cut short, which no filter can read."""
    return not _HOLDS_JSON.search(text)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text.removeprefix("\ufeff"), type=Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _only_wraps(structured: Raw, texts: list[str]) -> bool:
    """Whether it is the text again under one key, which is how SDKs give a tool's plain string."""
    wrapped = list((wire.decode(structured, dict[str, str | list[str]]) or {}).values())
    return wrapped in (texts, [texts]) and len(wrapped) == 1
