"""Fits a part of a result that the sidecar has cut into the agent's own limit, with no gap."""

from collections.abc import Callable

import msgspec

from pillion_core import conventions
from pillion_runtime.agent.models import results
from pillion_runtime.agent.models.base import ToolCall
from pillion_runtime.agent.models.results import CallResult, Content, ToolResult

# For what follows a part's text: links, and the sentences on how to read on.
_ROOM_FOR_NOTES = 4000


class _Place(msgspec.Struct):
    """A position in a result that the sidecar keeps."""

    id: str
    offset: int = 0


def convert(
    call: ToolCall, result: CallResult, limit: int, redact: Callable[[str], str]
) -> ToolResult:
    """Like `results.convert`, but the model is always told where to read on."""
    first, *others = result.content or [Content()]
    if not first.text or (start := _start(call, result, len(first.text))) is None:
        return results.convert(result, limit, redact)
    if len(first.text) > limit:
        # The first text after the part is the sidecar's sentence, whose offset would skip some.
        outdated = next((item for item in others if item.text is not None), None)
        note = (
            f"[This result is cut. To read on, call {conventions.READ_RESULT_TOOL} "
            f'with id "{start.id}" and offset {start.offset + limit}.]'
        )
        content = [Content("text", first.text[:limit]), Content("text", note)]
        content += (item for item in others if item is not outdated)
        result = msgspec.structs.replace(result, content=content)
    return results.convert(result, limit + _ROOM_FOR_NOTES, redact)


def _start(call: ToolCall, result: CallResult, length: int) -> _Place | None:
    """Where the result's first text begins, if it is a part."""
    meta = result.meta if isinstance(result.meta, dict) else {}
    if (end := _place(meta.get(conventions.RESULT_META))) and end.offset >= length:
        return _Place(end.id, end.offset - length)
    is_last_part = call.name == conventions.READ_RESULT_TOOL and not result.is_error
    return _place(call.arguments) if is_last_part else None


def _place(value: object) -> _Place | None:
    try:
        return msgspec.convert(value, _Place, strict=False)
    except msgspec.ValidationError:
        return None
