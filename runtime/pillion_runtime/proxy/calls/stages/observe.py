"""Accounts for every call once, however it ends: health, metrics, the log line and the span."""

import time

from pillion_core import log
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import HttpStatus, ServerError
from pillion_runtime.proxy.calls.errors import (
    Denied,
    InputRefused,
    Outdated,
    Refused,
    Rejected,
    TimedOut,
    Undecided,
)
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy.overrides import OverrideRefused
from pillion_runtime.proxy.telemetry import call_log, tracing

_TRUE = wire.raw(True)
_RETRY_RESULTS = {"success": "success", "tool_error": "success", "timeout": "exhausted"}
_REFUSALS: dict[type, str] = {Denied: "denied", Undecided: "approval_timeout"}


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    started, outcome, span = time.monotonic(), "cancelled", None
    if call.tool_name is not None:
        span = tracing.start(call.server.name, call.original.meta, call.trace_headers)
    try:
        result = await rest(call)
        outcome = "tool_error" if result.get("isError") == _TRUE else "success"
        return result
    except ServerError as error:
        outcome = _failed(call, error)
        raise
    except RpcError as error:
        is_own = isinstance(error, Rejected | OverrideRefused | wire.Malformed)
        outcome = "refused" if is_own else "protocol_error"
        raise
    finally:
        now = time.monotonic()
        if outcome in ("success", "tool_error", "protocol_error"):
            call.account.health.answered(now)
        if call.tool_name is None:
            log.debug(
                "request", server=call.server.name, method=call.original.method, outcome=outcome
            )
        else:
            tool = (call.tool.name if call.tool else call.tool_name)[:200]
            seconds, more = now - started, None
            if call.approval:
                seconds, more = seconds - call.approval.held_seconds, call.approval.log_fields()
            _count(call, outcome, seconds)
            call_log.add(call.server.name, tool, outcome, call.attempts, seconds, more)
            if span:
                tracing.end(span, tool, outcome, call.attempts)


def _failed(call: RoutedCall, error: ServerError) -> str:
    if isinstance(error, Refused):
        return _REFUSALS.get(type(error), "refused")
    # These say something about the pod's own pace or settings, and nothing about the server.
    is_paced = call.is_queued or (isinstance(error, HttpStatus) and error.status == 429)
    if not (is_paced or isinstance(error, Outdated | InputRefused)):
        call.account.call_failed(error)
    return "timeout" if isinstance(error, TimedOut) else "failed"


def _count(call: RoutedCall, outcome: str, seconds: float) -> None:
    # The metrics of a server that has left the pod must not come back.
    if call.server.shared.is_closed:
        return
    call.server.metrics.count_call(outcome, seconds)
    if call.attempts > 1:
        usual = _RETRY_RESULTS.get(outcome, "permanent_error")
        call.server.metrics.count_retry("exhausted" if call.is_exhausted else usual)
