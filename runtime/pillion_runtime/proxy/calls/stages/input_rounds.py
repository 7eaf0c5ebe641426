"""Carries on when a modern server answers with something other than a result.

It asks a legacy caller what the server wants to know, and each round is a new request. It hands a
task to `calls/tasks`.
"""

import asyncio

from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.calls import questions
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall

MAX_ROUNDS = 10
# A server that asks for nothing wants to be asked again in a moment.
_PAUSE_SECONDS = 0.25


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    for _ in range(MAX_ROUNDS + 1):
        result = await rest(call)
        kind = result.get("resultType")
        if kind == revisions.TASK:
            from pillion_runtime.proxy.calls.tasks import created

            return await created.take_over(rest, call, result)
        if kind != revisions.INPUT_REQUIRED or call.original.caller.is_modern:
            return result
        call.params.pop("requestState", None)
        call.params.pop("inputResponses", None)
        call.params |= await _gather(call, result)
    raise ServerError(f"it asked for input more than {MAX_ROUNDS} times")


async def _gather(call: RoutedCall, result: Fields) -> dict[str, object]:
    again: dict[str, object] = {key: result[key] for key in result.keys() & {"requestState"}}
    asked = wire.read(result, "inputRequests", dict[str, Fields])
    if not asked:
        await asyncio.sleep(_PAUSE_SECONDS)
        return again
    return {**again, "inputResponses": await questions.put(call.original.peer, asked)}
