"""A ToolApproval as a person or a script reads it. Every text in one is someone else's."""

import math
from collections.abc import Sequence

from pillion_cli.cluster.approvals import phase_of
from pillion_core import shown_arguments
from pillion_core.text import visible
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.tool_approval import ToolApproval

HEADINGS = ("NAMESPACE", "NAME", "PHASE", "POD", "SERVER", "TOOL", "LEFT", "BY")


def row(record: ToolApproval, seconds_left: float) -> Sequence[object]:
    call, decision, phase = record.spec.request, record.spec.decision, phase_of(record)
    left = _span(seconds_left) if phase == "Pending" else None
    return *record.key, phase, call.pod, call.server, call.tool, left, decision and decision.by


def as_json(record: ToolApproval) -> Json:
    """The arguments stay text, because a reader of JSON may round their numbers."""
    call, decision = record.spec.request, record.spec.decision
    return {
        "namespace": record.metadata.namespace,
        "name": record.metadata.name,
        "phase": phase_of(record),
        "createdAt": record.metadata.creation_timestamp,
        **call.model_dump(by_alias=True, exclude={"fingerprint", "pod_uid"}),
        "decision": decision and decision.model_dump(),
    }


def title(record: ToolApproval) -> str:
    call = record.spec.request
    return visible(f"{call.tool} on {call.server}, from pod {call.pod}")


def whole(record: ToolApproval, seconds_left: float) -> str:
    """All that a person needs in order to decide. No part of the arguments is left out."""
    call, decision, phase = record.spec.request, record.spec.decision, phase_of(record)
    then = "SENT ANYWAY" if call.on_timeout == "proceed" else "refused"
    left = f"in {_span(seconds_left)}; with no decision by then, the call is {then}"
    is_explained = phase == record.phase != "Pending"
    fields = {
        "Name": record.metadata.name,
        "Namespace": record.metadata.namespace,
        "Phase": f"{phase}. {record.status.message}." if is_explained else phase,
        "Decision": decision and f"{decision.verdict} by {decision.by}",
        "Reason": decision and decision.reason,
        "Asked": record.metadata.creation_timestamp,
        "Deadline": f"{call.deadline}, {left}" if phase == "Pending" else None,
        "Pod": f"{call.pod} (ServiceAccount {call.service_account})",
        "Agent": call.agent,
        "Query": call.query,
        "User": call.user and f"{call.user.display} ({call.user.subject} of {call.user.issuer})",
        "Server": call.server,
        "Tool": call.tool,
    }
    lines = [f"{name + ':':11}{visible(value)}" for name, value in fields.items() if value]
    return "\n".join([*lines, "Arguments:", arguments(call.arguments)])


def arguments(text: str) -> str:
    try:
        return shown_arguments.indented(text)
    except ValueError:
        # The broker stores only JSON, so this was written while the admission policy was missing.
        return visible(text)


def _span(seconds: float) -> str:
    minutes, rest = divmod(max(math.floor(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"
