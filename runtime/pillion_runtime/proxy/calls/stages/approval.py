"""Holds a gated call until a person has decided. One approval sends its arguments once."""

import asyncio
import contextlib
import dataclasses
import time

from msgspec import Raw
from msgspec.structs import replace

from pillion_core import broker_api, log, shown_arguments
from pillion_core.broker_api import Request, Ticket
from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.proxy.approval import identity
from pillion_runtime.proxy.approval.approver import NoAnswer
from pillion_runtime.proxy.approval.inquiry import Inquiry, Waiter, permits
from pillion_runtime.proxy.approval.progress import Progress
from pillion_runtime.proxy.approval.record import Approval
from pillion_runtime.proxy.calls.errors import Denied, Refused, Undecided, UnknownTool
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy.gates import Hold
from pillion_runtime.proxy.user import User

NOTICE_SECONDS = 5.0
# How often a waiting call checks that its client and its tool are still there.
_CHECK_SECONDS = 0.5
_NOT_SENT = "the call needs a person's approval and was not sent"


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    original = call.original
    if (token := original.meta.get("progressToken")) and not isinstance(original.peer, Progress):
        original.peer = Progress(original.peer, token)
    if call.hold:
        await _obtain(call, call.hold)
    result = await rest(call)
    if call.hold and call.approval and result.get("resultType") == revisions.INPUT_REQUIRED:
        state = call.server.sidecar.desk.rounds.keep(call.approval, result.get("requestState"))
        return {**result, "requestState": state}
    return result


async def _obtain(call: RoutedCall, hold: Hold) -> None:
    """Returns only if the call may be sent, with nothing in its parameters that was not shown."""
    assert call.tool
    user, arguments = call.original.user, call.params["arguments"]
    request = _request(call.server.name, call.tool.name, hold, user)
    assert isinstance(arguments, Raw)
    scope = call.server.scope
    if scope.tenant:
        query = scope.query.name if scope.query else ""
        request = replace(request, agent=scope.selection.agent or "", query=query)
    server = f"{call.server.name} {call.server.grant.server.source} {scope.tenant}"
    which = identity.of(
        server, call.tool.name, arguments, call.account.overrides, user.key if user else None
    )
    # A call comes here again if its terms change before it is sent.
    earlier = call.approval
    if earlier and earlier.identity == which and earlier.result == "approved":
        call.params["arguments"] = earlier.arguments
        return
    call.params = {"name": call.tool.name}
    if not _resume(call, hold, which):
        held = earlier.held_seconds if earlier else 0.0
        call.approval = Approval(which, arguments.copy(), held_seconds=held)
        await _hold(call, call.approval, request)
    assert call.approval
    call.params["arguments"] = call.approval.arguments


def _request(server: str, tool: str, hold: Hold, user: User | None) -> Request:
    most = broker_api.MAX_ARGUMENT_BYTES
    text = str(hold.arguments, "utf-8") if len(hold.arguments) <= most else None
    if text is None or len(shown_arguments.escaped(text).encode()) > most:
        raise Refused(
            f"{_NOT_SENT}: its arguments are larger than {most >> 10} KiB, the most that can be "
            "shown; split it into smaller calls"
        )
    seconds = min(hold.timeout, broker_api.MAX_TIMEOUT_SECONDS)
    return Request(server, tool, text, seconds, hold.proceeds, user=user.jwt if user else "")


def _resume(call: RoutedCall, hold: Hold, which: bytes) -> bool:
    """Whether the call is the next input round of an approved one. If so, it is made ready."""
    given = call.original.params
    token = wire.read(given, "requestState", str)
    found = call.server.sidecar.desk.rounds.take(token, which) if token else None
    if found is None or (found.approval.result == "proceeded" and not hold.proceeds):
        return False
    call.approval = dataclasses.replace(found.approval, held_seconds=0.0)
    if found.state is not None:
        call.params["requestState"] = found.state
    if "inputResponses" in given:
        call.params["inputResponses"] = given["inputResponses"]
    return True


async def _hold(call: RoutedCall, approval: Approval, request: Request) -> None:
    assert call.clock
    desk, http, started = call.server.sidecar.desk, call.original.http, time.monotonic()
    try:
        with (
            call.clock.stopped(),
            call.server.metrics.holding(),
            desk.hold(approval.identity, request, approval.arguments, http) as (inquiry, waiter),
        ):
            approval.arguments = inquiry.arguments
            ticket = await _wait(call, approval, inquiry, waiter)
        # A call that joined is held to its own gate too, which may be newer than the request's.
        may_go = permits(inquiry.request, ticket) and permits(request, ticket)
        _conclude(approval, ticket, inquiry.request, may_go)
    except NoAnswer as error:
        approval.result = "failed"
        raise Refused(f"{_NOT_SENT}: {error}") from None
    finally:
        approval.decided_at = time.monotonic()
        approval.held_seconds += approval.decided_at - started
        if not call.server.shared.is_closed:
            call.server.metrics.count_approval(approval.result)
    if isinstance(call.original.peer, Progress):
        call.original.peer.released(ticket.id)


async def _wait(call: RoutedCall, approval: Approval, inquiry: Inquiry, waiter: Waiter) -> Ticket:
    assert call.tool
    peer, http, next_notice = call.original.peer, call.original.http, 0.0
    while waiter.outcome is None:
        if inquiry.name and not approval.name:
            approval.name = inquiry.name
            log.info(
                "call held", server=call.server.name, tool=call.tool.name, approval=inquiry.name
            )
        if inquiry.name and isinstance(peer, Progress) and time.monotonic() >= next_notice:
            peer.waiting(inquiry.name)
            next_notice = time.monotonic() + NOTICE_SECONDS
        # Any other call runs on after a hang-up. This one has not begun, so it is cancelled.
        if http.give_way:
            http.give_way()
        if call.account.is_closed or call.server.grant.refusal(call.tool):
            approval.result = "failed"
            raise UnknownTool(call.tool_name or "", " (it was taken away while the call waited)")
        waiter.news.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                await waiter.news.wait()
    approval.name = inquiry.name
    if isinstance(waiter.outcome, NoAnswer):
        raise waiter.outcome
    return waiter.outcome


def _conclude(approval: Approval, ticket: Ticket, request: Request, may_go: bool) -> None:
    """Notes how the request ended, and raises unless the call may go."""
    approval.decided_by = ticket.decided_by
    if may_go:
        approval.result = "approved" if ticket.phase == "Approved" else "proceeded"
    elif ticket.phase == "Denied":
        approval.result = "denied"
        reason = visible(ticket.reason.strip(), limit=broker_api.MAX_REASON_LENGTH, keep="\n")
        why = f"Their reason: {reason}" if reason else "They gave no reason."
        raise Denied(f"a person denied the call, so it was not sent. {why}")
    elif ticket.phase == "TimedOut":
        approval.result = "timed_out"
        raise Undecided(f"{_NOT_SENT}: nobody decided within {request.timeout_seconds:g} s")
    else:
        raise NoAnswer(f"its request ended as {ticket.phase}; make the call again to ask anew")
