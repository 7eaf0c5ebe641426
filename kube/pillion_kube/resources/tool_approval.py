"""ToolApproval: one held call, a person's decision on it, and what became of it.

The rules here compare an object with its previous version, so only the API server applies them.
Who may write which part is in the chart's admission policy, which sees the user.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from pillion_core import broker_api
from pillion_core.broker_api import Phase
from pillion_kube.resources.base import Lenient, Metadata, Name, Resource, Word

Moment = Annotated[str, Field(max_length=40, json_schema_extra={"format": "date-time"})]
Digest = Annotated[str, Field(max_length=64)]


def _refusing(*rules: tuple[str, str]) -> ConfigDict:
    """From pairs of a message and the CEL that must hold.

    A rule that asks `oldSelf.hasValue()` applies to a new object too.
    """
    validations: Any = [
        {"rule": rule, "message": message}
        | ({"optionalOldSelf": True} if "oldSelf.hasValue()" in rule else {})
        for message, rule in rules
    ]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": validations})


class UserName(Lenient):
    """A user, as the broker verified them."""

    issuer: Annotated[str, Field(max_length=2048)]
    """The issuer of the user's JWT."""
    subject: Annotated[str, Field(max_length=1024)]
    """Who the user is at that issuer."""
    display: Annotated[str, Field(max_length=256)] = ""
    """The user's email address or name, for people to read. Two users can have the same."""


class HeldCall(Lenient):
    """The call, as the broker recorded it. It cannot be edited."""

    model_config = _refusing(("the request cannot be edited", "self == oldSelf"))

    pod: Name
    """The pod that made the call, as its token proved."""
    pod_uid: Digest
    """That pod's UID."""
    service_account: Name
    """That pod's ServiceAccount, which cannot decide this request."""
    agent: Name | None = None
    """The Agent that the pod is bound to, or whose Query it runs."""
    query: Annotated[str, Field(max_length=253)] | None = None
    """The Query whose run made the call."""
    user: UserName | None = None
    """The user whom the call is for."""
    server: Annotated[str, Field(max_length=320)]
    """The server, by the name that the pod knows it by."""
    tool: Word
    """The server's own name for the tool."""
    arguments: Annotated[str, Field(max_length=broker_api.MAX_ARGUMENT_BYTES)]
    """The whole arguments, as JSON text in which invisible characters are escaped."""
    deadline: Moment
    """When the call stops waiting."""
    on_timeout: Literal["reject", "proceed"]
    """What becomes of the call if nobody decides by then."""
    fingerprint: Digest
    """The same for equal calls of one pod, which share a request while it is open."""


class Decision(Lenient):
    """A person's answer. It is final."""

    verdict: Literal["Approved", "Denied"]
    """Approved lets the call be sent, once."""
    by: Annotated[str, Field(min_length=1, max_length=1024)]
    """Your own user name, as `kubectl auth whoami` prints it. Any other is refused."""
    reason: Annotated[str, Field(max_length=broker_api.MAX_REASON_LENGTH)] = ""
    """Why. The model reads a denial's reason."""


class ToolApprovalSpec(Lenient):
    """What is asked, and what was answered."""

    model_config = _refusing(
        ("a new request cannot have a decision", "oldSelf.hasValue() || !has(self.decision)"),
        (
            "a decision is final",
            "!has(oldSelf.decision) || has(self.decision) && self.decision == oldSelf.decision",
        ),
    )

    request: HeldCall
    decision: Decision | None = None


class Notification(Lenient):
    """How the message to the notification webhook fared."""

    state: Literal["Sending", "Sent", "Failed"]
    """A replica that sets Sending sends it. Another takes over if that lasts."""
    at: Moment
    """When it reached that state."""


class ToolApprovalStatus(Lenient):
    """What the broker has made of the request."""

    phase: Phase | None = None
    """Pending and Approved are open. Every other phase is final."""
    message: Annotated[str, Field(max_length=256)] = ""
    """The phase in a sentence."""
    decided_at: Moment | None = None
    """When the broker first saw the decision."""
    ended_at: Moment | None = None
    """When the phase became final. The record is deleted some time after that."""
    claim: Digest | None = None
    """A digest that identifies the one call that used the approval."""
    notification: Notification | None = None


class DatedMetadata(Metadata):
    """Metadata with the time of creation, which the API server sets."""

    creation_timestamp: str = ""


_PHASE = "self.?status.?phase.orValue('Pending')"
_OLD_PHASE = "oldSelf.?status.?phase.orValue('Pending')"
_VERDICT = "self.spec.?decision.?verdict.orValue('')"


class ToolApproval(Resource):
    """A tool call that Pillion holds until a person decides. Only the broker creates one."""

    model_config = _refusing(
        (
            "the request has ended, so it can no longer be decided",
            f"!has(self.spec.decision) || has(oldSelf.spec.decision) || {_OLD_PHASE} == 'Pending'",
        ),
        (
            "the phase must agree with the decision",
            f"{_PHASE} in ['Pending', 'Cancelled'] || {_VERDICT} == "
            f"({_PHASE} == 'TimedOut' ? '' : {_PHASE} == 'Denied' ? 'Denied' : 'Approved')",
        ),
        (
            "a request that has ended stays as it ended",
            # The API server cannot estimate the cost of comparing two results of orValue.
            f"{_OLD_PHASE} == 'Pending' || {_PHASE} != 'Pending' && "
            "(oldSelf.status.phase == 'Approved' || self.status.phase == oldSelf.status.phase && "
            "(!has(oldSelf.status.claim) || "
            "has(self.status.claim) && self.status.claim == oldSelf.status.claim))",
        ),
    )

    metadata: DatedMetadata
    spec: ToolApprovalSpec
    status: ToolApprovalStatus = ToolApprovalStatus()

    @property
    def phase(self) -> Phase:
        """A request is pending from its creation, a moment before its status says so."""
        return self.status.phase or "Pending"

    @property
    def is_open(self) -> bool:
        return self.phase in broker_api.OPEN_PHASES


def seconds_of(moment: str) -> float:
    """A `Moment` as seconds since the epoch."""
    return datetime.fromisoformat(moment).timestamp()
