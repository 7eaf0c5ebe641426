"""What follows when a server answers a call with a task.

A client with the extension gets the task, under a sealed id. For any other, the call goes on until
the task ends, inside the stages that it has passed, so its limits, filters and log line are a plain
call's.
"""

import asyncio
import contextlib
import time

from pillion_core.background import spawn
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_runtime.proxy.calls import questions
from pillion_runtime.proxy.calls.errors import InputRefused, Rejected, UnknownTool
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.calls.tasks import ids, ownership
from pillion_runtime.proxy.calls.tasks.task import Task, has_ended

MAX_QUESTIONS = 1000
# For how long a task that its client follows may count against maxConcurrentCalls.
LONGEST_TURN_SECONDS = 24 * 3600.0


async def take_over(rest: Handler, call: RoutedCall, created: Fields) -> Fields:
    own_id = wire.read(created, "taskId", str)
    if not (call.tool and call.tool_name and own_id):
        raise OutcomeUnknown("it answered with a task that has no id or is not a tool's")
    task = Task(call, rest, ids.Reference(own_id, call.tool_name, call.tool.name))
    if not call.original.caller.has_tasks:
        return await _result(task, call)
    if len(wire.encode(task.reference)) > ids.MAX_REFERENCE_BYTES:
        task.abandon()
        raise OutcomeUnknown(f"its task's id is longer than {ids.MAX_REFERENCE_BYTES >> 10} KiB")
    if call.server.limiter.limits.max_concurrent_calls:
        call.server.limiter.keep()
        spawn(_await_end(task)).add_done_callback(lambda _: call.server.limiter.leave())
    # An outcome does not belong here, and would pass the result's policy by.
    kept = {name: value for name, value in created.items() if name not in ("result", "error")}
    return {**kept, "taskId": wire.raw(ownership.seal(call.original, call.server, task.reference))}


async def _await_end(task: Task) -> None:
    with contextlib.suppress(ServerError, RpcError, TimeoutError):
        async with asyncio.timeout(LONGEST_TURN_SECONDS):
            while not has_ended(await task.poll() or {}):
                await asyncio.sleep(task.next_pause)


async def _result(task: Task, call: RoutedCall) -> Fields:
    try:
        state = await _last_state(task, call)
    except BaseException as error:
        task.abandon()
        if isinstance(error, UnknownTool):
            raise UnknownTool(
                task.reference.tool_name, " (it was taken away while it ran)"
            ) from None
        if isinstance(error, ServerError | RpcError) and not isinstance(
            error, InputRefused | Rejected
        ):
            raise OutcomeUnknown(f"the call's task was lost: {_cause(error)}") from None
        raise
    status = wire.read(state, "status", str)
    if status == "failed":
        raise Message(error=wire.read(state, "error", Fields)).failure()
    if status == "cancelled":
        raise OutcomeUnknown("it cancelled the call's task")
    if (result := wire.read_object(state, "result")) is None:
        raise OutcomeUnknown("it completed the call's task with no result")
    return {**result, "resultType": revisions.COMPLETE}


async def _last_state(task: Task, call: RoutedCall) -> Fields:
    http, started, answered = call.original.http, time.monotonic(), set[str]()
    while True:
        await asyncio.sleep(task.next_pause)
        # A legacy client's hang-up cancels no plain call, but nobody could get this result.
        if http.give_way:
            http.give_way()
        if (state := await task.poll(http.allowance)) is None:
            continue
        if has_ended(state):
            return state
        http.allowance.release()
        _report(call, state, time.monotonic() - started)
        # A server may show a question for a while after it has had the answer.
        asked = wire.read(state, "inputRequests", dict[str, Fields]) or {}
        if new := {key: question for key, question in asked.items() if key not in answered}:
            answered.update(new)
            if len(answered) > MAX_QUESTIONS:
                raise ServerError(f"it asked more than {MAX_QUESTIONS} questions")
            await task.answer(await questions.put(call.original.peer, new))


def _report(call: RoutedCall, state: Fields, seconds: float) -> None:
    """Many clients give a call more time whenever it reports progress."""
    if token := call.original.meta.get("progressToken"):
        params = {"progressToken": token, "progress": wire.raw(round(seconds, 3))}
        if (message := wire.read(state, "statusMessage", str)) and not call.terms.filters:
            params["message"] = wire.raw(message)
        call.original.peer.notify(protocol.PROGRESS, params)


def _cause(error: ServerError | RpcError) -> str:
    if isinstance(error, RpcError):
        return f"it answered with JSON-RPC error {error.code}"
    return error.cause if isinstance(error, OutcomeUnknown) else str(error)
