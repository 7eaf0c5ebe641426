"""Asks a legacy caller what a modern server wants to know. Each round is a new request."""

import asyncio

from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.calls.errors import InputRefused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall

MAX_ROUNDS = 10
# A server that asks for nothing wants to be asked again in a moment.
_PAUSE_SECONDS = 0.25


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    for _ in range(MAX_ROUNDS + 1):
        result = await rest(call)
        if result.get("resultType") != revisions.INPUT_REQUIRED or call.original.caller.is_modern:
            return result
        call.params.pop("requestState", None)
        call.params.pop("inputResponses", None)
        call.params |= await _gather(call, result)
    raise ServerError(f"it asked for input more than {MAX_ROUNDS} times")


async def _gather(call: RoutedCall, result: Fields) -> dict[str, object]:
    again: dict[str, object] = {key: result[key] for key in result.keys() & {"requestState"}}
    questions = wire.read(result, "inputRequests", dict[str, Fields])
    if not questions:
        await asyncio.sleep(_PAUSE_SECONDS)
        return again
    answers = {}
    for key, question in questions.items():
        try:
            answers[key] = await call.original.peer.ask(*revisions.legacy_input_request(question))
        except RpcError as error:
            raise InputRefused(f"it needs input that the client refused: {error}") from None
    return {**again, "inputResponses": answers}
