"""How a request moves from phase to phase. Each function gives its next status, or None.

Pending > Approved > Used
   |         |-----> Lapsed
   |         '-----> Cancelled
   '-> Denied, TimedOut, Cancelled, or Lapsed if the broker was away for long
"""

import hashlib

from pillion_core.broker_api import CLAIM_SECONDS, OPEN_PHASES, Phase
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.tool_approval import ToolApproval, ToolApprovalStatus, seconds_of

WITHDRAWN = "The call was cancelled, and not sent"
POD_ENDED = "Its pod has ended, so the call was not sent"
_LAPSED = "Approved, but no call took the approval in time, so it was not sent"
_TIMED_OUT = {
    "reject": "Nobody decided in time, so the call is refused",
    "proceed": "Nobody decided in time, so the call is sent, as onTimeout says",
}


def due(record: ToolApproval, now: float) -> ToolApprovalStatus | None:
    """What the decision and the clock demand."""
    if not record.is_open:
        return None
    request, decision = record.spec.request, record.spec.decision
    if decision is None:
        if now >= ends_at(record):
            return _moved(record, "TimedOut", _TIMED_OUT[request.on_timeout], now)
        is_new = record.status.phase is None
        return _moved(record, "Pending", "It waits for a decision", now) if is_new else None
    if decision.verdict == "Denied":
        return _moved(record, "Denied", "Denied, so the call is refused", now)
    if now >= ends_at(record):
        return _moved(record, "Lapsed", _LAPSED, now)
    if record.phase == "Pending":
        return _moved(record, "Approved", "Approved, and not yet taken by the call", now)
    return None


def ends_at(record: ToolApproval) -> float:
    """When an open request ends by itself."""
    deadline = seconds_of(record.spec.request.deadline)
    if record.spec.decision is None:
        return deadline
    # A decision that was made while no broker ran is seen late, and counts from the deadline.
    seen = seconds_of(record.status.decided_at) if record.status.decided_at else deadline
    return min(seen, deadline) + CLAIM_SECONDS


def claimed(claim_id: str, record: ToolApproval, now: float) -> ToolApprovalStatus | None:
    if record.phase != "Approved":
        return None
    status = _moved(record, "Used", "Approved, and taken by the call", now)
    return status.model_copy(update={"claim": _digest(claim_id)})


def is_claimed_by(claim_id: str, record: ToolApproval) -> bool:
    return record.phase == "Used" and record.status.claim == _digest(claim_id)


def cancelled(message: str, record: ToolApproval, now: float) -> ToolApprovalStatus | None:
    return _moved(record, "Cancelled", message, now) if record.is_open else None


def _moved(record: ToolApproval, phase: Phase, message: str, now: float) -> ToolApprovalStatus:
    changes = {"phase": phase, "message": message}
    if record.spec.decision and not record.status.decided_at:
        changes["decided_at"] = timestamp(now)
    if phase not in OPEN_PHASES:
        changes["ended_at"] = timestamp(now)
    return record.status.model_copy(update=changes)


def _digest(claim_id: str) -> str:
    """Whoever reads the record must not learn the id, with which the claim can be repeated."""
    return hashlib.sha256(claim_id.encode()).hexdigest()
