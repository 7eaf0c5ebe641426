"""Ends a request that takes too long, and says whether it had been sent."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.errors import TimedOut
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall

# For a tool whose server sets no toolCallTimeout.
LONGEST_CALL_SECONDS = 24 * 3600.0
# Any other request may take as long as connecting may, and at least this long.
MIN_REQUEST_SECONDS = 30.0
# A timer is costly, and most calls end before the next round of `set_pending`, which is sooner
# than this. So a longer alarm gets its timer only then.
_SOON_SECONDS = 1.0

_pending: set["_Alarm"] = set()


def set_pending() -> None:
    while _pending:
        _pending.pop().set()


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    server = call.server.grant.server
    if call.tool_name is None:
        seconds, name = max(server.timeout, MIN_REQUEST_SECONDS), "its timeout"
    elif server.tool_call_timeout:
        seconds, name = (
            server.tool_call_timeout,
            f"its {'timeout' if server.tool else 'toolCallTimeout'}",
        )
    else:
        seconds, name = LONGEST_CALL_SECONDS, "the default toolCallTimeout"
    call.deadline = time.monotonic() + seconds
    alarm = call.clock = _Alarm(call, seconds)
    try:
        return await rest(call)
    except asyncio.CancelledError:
        if not alarm.has_rung or alarm.task.uncancel():
            raise
        raise _timed_out(call, f"{name} of {seconds:g} s") from None
    finally:
        alarm.unset()
        # The two refer to each other, and would otherwise wait for the garbage collector.
        call.clock = None


class _Alarm:
    """Cancels the running task when the time is up."""

    __slots__ = ("_call", "_seconds", "_timer", "has_rung", "task")

    def __init__(self, call: RoutedCall, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self.task, self.has_rung = task, False
        self._call, self._seconds = call, seconds
        self._timer: asyncio.TimerHandle | None = None
        if seconds < _SOON_SECONDS:
            self.set()
        else:
            _pending.add(self)

    def set(self) -> None:
        left = max(self._call.deadline - time.monotonic(), 0)
        self._timer = self.task.get_loop().call_later(left, self._ring)

    def unset(self) -> None:
        _pending.discard(self)
        if self._timer:
            self._timer.cancel()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self.unset()
        left = self._call.deadline - time.monotonic()
        try:
            yield
        finally:
            self._call.deadline = time.monotonic() + left
            self.set()

    def _ring(self) -> None:
        call, seconds = self._call, self._seconds
        # A person who is answering the server's question gets their time. A tool's clock runs on
        # meanwhile, because toolCallTimeout is a limit for the whole call.
        left = min(call.original.caller.answered_at + seconds - time.monotonic(), seconds)
        if call.tool_name is None and left > 0:
            self._timer = self.task.get_loop().call_later(left, self._ring)
        else:
            self.has_rung = True
            self.task.cancel()


def _timed_out(call: RoutedCall, limit: str) -> TimedOut:
    if call.is_queued:
        return TimedOut(f"{limit} ran out in the queue for maxConcurrentCalls")
    if not call.is_sent:
        when = "while waiting to try again" if call.attempts > 1 else "before the call was sent"
        return TimedOut(f"{limit} ran out {when}")
    outcome = "" if call.tool_name is None else "; the outcome is unknown"
    return TimedOut(f"the call timed out at {limit}{outcome}")
