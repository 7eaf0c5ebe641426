"""What a sidecar and the broker say to each other. Sidecars outlive upgrades, so it only grows.

Each request carries the pod's token for `AUDIENCE` as a bearer token. The broker takes the pod, its
ServiceAccount and its Agent from that token, so no body names them. Every request may be repeated,
at any replica, when its reply is lost. The answer is 200 with a `Ticket`, or else a `Refusal`.

    POST /v1/approvals               Request   Opens a request, or joins an equal one still open
    GET  /v1/approvals/ID?wait=20              Answers once it is not pending, or after that long
    POST /v1/approvals/ID/claim      Claim     Uses the approval up. Only a 200 permits the call.
    POST /v1/approvals/ID/withdraw             Ends the request, unless it has ended
"""

from typing import Annotated, Literal

import msgspec

from pillion_core.user_api import MAX_JWT_LENGTH

AUDIENCE = "pillion-broker"
# The key of the config Secret under which the controller keeps the broker's CA current.
CA_KEY = "broker-ca.crt"

APPROVALS_PATH = "/v1/approvals"
# The size of the arguments in UTF-8, after `shown_arguments.escaped`.
MAX_ARGUMENT_BYTES = 64 << 10
MAX_TIMEOUT_SECONDS = 24 * 3600
MAX_WAIT_SECONDS = 20
MAX_REASON_LENGTH = 1000
# How long an approval can be claimed, from when the broker first sees it.
CLAIM_SECONDS = 120

# Pending and Approved are open. Used was claimed, TimedOut got no decision, Lapsed was approved but
# not claimed in time, and Cancelled was withdrawn or lost its pod.
Phase = Literal["Pending", "Approved", "Used", "Denied", "TimedOut", "Lapsed", "Cancelled"]
OPEN_PHASES: tuple[Phase, ...] = ("Pending", "Approved")

# The HTTP status of each refusal.
STATUS = {
    "invalid": 400,
    "unauthenticated": 401,
    # The pod has no sidecar, is not served, is being deleted, or does not select the server.
    "forbidden": 403,
    # A user's JWT does not pass.
    "bad-user": 403,
    # The user has no token for the server and cannot get one, until someone changes something.
    "denied": 403,
    # There is no such request, or it is another pod's.
    "not-found": 404,
    # The request is not approved, or another claim has used it.
    "not-claimable": 409,
    # The sidecar's config is older or newer than what the broker knows of the server.
    "outdated": 409,
    "too-large": 413,
    "too-many-open": 429,
    "rate-limited": 429,
    "unavailable": 503,
}
# The same request may succeed a moment later. So may one that got no answer.
PASSING = frozenset({"rate-limited", "unavailable"})


class _Message(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Has camelCase keys. A reader ignores those that it does not know."""


class Request(_Message, frozen=True):
    """A call to hold. Two of one pod are equal if all but their `timeout_seconds` is."""

    # The server's name in the config, and the server's own name for the tool.
    server: Annotated[str, msgspec.Meta(min_length=1, max_length=320)]
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
    # The JSON object that will be sent, as text.
    arguments: str
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT_SECONDS)]
    # Tells the approver that the sidecar sends the call if nobody decides in time.
    proceeds_on_timeout: bool = False
    # Keeps apart calls that look alike but must not share an approval. It is never shown.
    scope: Annotated[str, msgspec.Meta(max_length=128)] = ""
    # The JWT of the user whom the call is for, if any. The broker verifies it and shows the user.
    user: Annotated[str, msgspec.Meta(max_length=MAX_JWT_LENGTH)] = ""
    # In a pod that serves several Agents, the one that the call is for, and its Query if any.
    agent: Annotated[str, msgspec.Meta(max_length=253)] = ""
    query: Annotated[str, msgspec.Meta(max_length=253)] = ""

    def __repr__(self) -> str:
        # Arguments can hold anything, and a repr ends up in tracebacks.
        return f"Request({self.server}, {self.tool})"


class Claim(_Message, frozen=True):
    """Names the one call that uses an approval. A repeat with the same id succeeds again."""

    id: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{16,64}\Z")]


class Ticket(_Message, frozen=True):
    """How a request stands. Every phase but Pending is in the API server before it is told."""

    # The ToolApproval's name, in the pod's namespace.
    id: str
    namespace: str
    phase: Phase
    # Until a pending request times out. One that was joined keeps its first deadline.
    seconds_left: float = 0
    # The name that the API server authenticated, and that person's own words.
    decided_by: str = ""
    reason: str = ""


class Refusal(_Message, frozen=True):
    """Why the broker did not do as asked."""

    # A key of `STATUS`.
    code: str
    # The cause and the fix, fit to pass on to the model.
    message: str
    # With "not-claimable", the phase that the request is in.
    phase: Phase | None = None
