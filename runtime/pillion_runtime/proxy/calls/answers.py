"""Turns the end of a call into what its caller gets, with the notes that the stages left."""

from msgspec import Raw

from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import UNKNOWN, HttpStatus, ServerError
from pillion_runtime.proxy.calls.errors import InputNeeded
from pillion_runtime.proxy.calls.routed import RoutedCall
from pillion_runtime.proxy.servers import failures


def of_result(call: RoutedCall, result: Fields) -> Fields:
    if call.notes:
        meta = wire.read(result, "_meta", Fields) or {}
        result = {**result, "_meta": wire.raw({**meta, **_marks(call)})}
        if call.tool_name is not None and result.get("resultType") not in revisions.UNFINISHED:
            blocks = wire.read(result, "content", list[Raw])
            if blocks is not None or "content" not in result:
                result["content"] = wire.raw([*(blocks or ()), *map(_text, _sentences(call))])
    return revisions.result(result, call.original.method, call.original.caller.version)


def of_rpc_error(call: RoutedCall, error: RpcError) -> RpcError:
    if call.notes:
        error.message = " ".join([f"{error.message.rstrip('.')}.", *_sentences(call)])
    return error


def of_failure(call: RoutedCall, error: ServerError) -> Fields:
    """A tool's failure is a result, for the model to read. Any other is raised."""
    if isinstance(error, InputNeeded):
        return of_result(call, error.result)
    if call.tool_name is None:
        raise of_rpc_error(call, failures.as_rpc_error(call.account, error)) from None
    text = failures.sentence(call.account, error)
    is_read = call.tool is None or call.tool.is_read_only
    if isinstance(error, HttpStatus) and error.status >= 500 and error.may_have_run and not is_read:
        text += f"; {UNKNOWN}"
    if call.attempts > 1:
        text += f" (after {call.attempts} attempts)"
    result = {"content": wire.raw([_text(text)]), "isError": wire.raw(True)}
    if marks := failures.marks(call.account, error):
        result["_meta"] = wire.raw(marks)
    return of_result(call, result)


def _sentences(call: RoutedCall) -> list[str]:
    return [
        f"Note on {call.server.grant.server.label}: {note}." for note in call.notes.values() if note
    ]


def _marks(call: RoutedCall) -> dict[str, object]:
    return {key: {"server": call.server.name} for key in call.notes}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
