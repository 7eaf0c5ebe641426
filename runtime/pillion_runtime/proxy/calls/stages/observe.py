"""Accounts for every call once, however it ends: health, metrics, the log line and the span."""

import time

from msgspec import Raw
from msgspec.structs import replace

from pillion_core import log
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import HttpStatus, ServerError
from pillion_runtime.proxy.calls import audit
from pillion_runtime.proxy.calls.errors import (
    Denied,
    InputRefused,
    Outdated,
    Refused,
    Rejected,
    TimedOut,
    Undecided,
    UnknownTool,
)
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy.overrides import OverrideRefused
from pillion_runtime.proxy.telemetry import call_log, tracing
from pillion_runtime.proxy.telemetry.call_log import Line, Outcome
from pillion_runtime.proxy.user import LoginNeeded

_RESULTS = ("success", "task", "tool_error")
_RETRY_RESULTS = {**dict.fromkeys(_RESULTS, "success"), "timeout": "exhausted"}
_REFUSALS: dict[type, Outcome] = {Denied: "denied", Undecided: "approval_timeout"}


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    outcome: Outcome = "cancelled"
    started, reason, span = time.monotonic(), None, None
    if call.tool_name is not None:
        call.original.is_logged = True
        span = tracing.start(call.server.name, call.original.meta, call.trace_headers)
    try:
        result = await rest(call)
        outcome = audit.outcome_of(result)
        return result
    except Exception as error:
        outcome, reason = _ending(call, error)
        raise
    finally:
        now = time.monotonic()
        if outcome in _RESULTS or outcome == "protocol_error":
            call.account.health.answered(now)
        if call.tool_name is None:
            log.debug(
                "request", server=call.server.name, method=call.original.method, outcome=outcome
            )
        else:
            seconds = now - started - (call.approval.held_seconds if call.approval else 0.0)
            _count(call, outcome, seconds)
            line = _log(call, outcome, seconds, reason)
            if span:
                tracing.end(span, line.tool or "", outcome, call.attempts)


def _ending(call: RoutedCall, error: Exception) -> tuple[Outcome, str]:
    """The outcome and the reason of a call that has no result."""
    reason = audit.reason_of(error)
    if isinstance(error, ServerError):
        return _failed(call, error), reason
    if isinstance(error, UnknownTool):
        return "refused", _why_withheld(call) or reason
    if isinstance(error, Rejected | OverrideRefused | wire.Malformed):
        return "refused", reason
    if isinstance(error, RpcError):
        # The server's own message may quote the arguments.
        return "protocol_error", f"the server answered with error {error.code}"
    return "failed", reason


def _why_withheld(call: RoutedCall) -> str | None:
    """The caller is only told that there is no such tool, but the log's reader may know why."""
    tool = audit.listed_tool([call.account], call.original.caller.route, call.tool_name or "")
    refusal = tool and call.server.grant.refusal(tool)
    return f"the tool is withheld: {refusal}" if refusal else None


def _log(call: RoutedCall, outcome: Outcome, seconds: float, reason: str | None) -> Line:
    original, server = call.original, call.server
    if call.tool:
        tool = call.tool.name
    else:
        route, name = original.caller.route, call.tool_name or ""
        tool = audit.own_name(server.grant, server.accounts, route, name)
    line = audit.line(original, server.name, tool, outcome, call.attempts, seconds, reason)
    if call.approval:
        line = replace(line, **call.approval.log_fields())
    if is_audited := server.grant.server.audit_arguments != "none":
        from pillion_runtime.proxy.calls import audited_arguments

        # A call that waits for approval has no arguments among its parameters.
        sent = call.params.get("arguments", call.approval and call.approval.arguments)
        assert isinstance(sent, Raw)
        redactors = server.sidecar.network.redactors.values()
        audited_arguments.add(line, original, server.grant, sent, redactors, call.terms.secret)
    call_log.write(line, server.scope.log_ending, is_audited=is_audited)
    return line


def _failed(call: RoutedCall, error: ServerError) -> Outcome:
    if isinstance(error, Refused | LoginNeeded):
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
