"""How a sidecar gets Queries from the broker and reports on them. It only grows.

Callers, refusals and repeats are as in `broker_api`. A sidecar holds a Query under a lease, whose
id it chooses. Whatever ends the lease, the sidecar learns of it as a `Lost` and stops the run.

    POST /v1/queries/take       Take       Taken     Waits for one Query that the pod selects
    POST /v1/queries/renew      Renew      Standing  Extends leases, then waits for one to be lost
    POST /v1/queries/write      Write      Standing  Notes a call that is unsafe to repeat
    POST /v1/queries/progress   Progress   Standing  Says what the run does, or waits for
    POST /v1/queries/settle     Settle     Standing  Ends the Query, or hands it back

A Query whose lease runs out goes to another executor, unless a write is noted. Then it fails.
"""

from typing import Annotated, Literal

import msgspec

from pillion_core.broker_api import MAX_WAIT_SECONDS

PATH = "/v1/queries"
# In `--agents` and its annotation: every Agent, Model and Tool of the namespace.
EVERY = "*"
MAX_HELD = 256
MAX_PLAN_BYTES = 256 << 10
# As the API server stores the text. See `stored_size`.
MAX_CONTENT_BYTES = 256 << 10
MAX_STEP_LENGTH = 300
MAX_APPROVALS = 20

TargetType = Literal["agent", "model", "tool"]
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][-a-z0-9.]{0,252}\Z")]
_Id = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{16,64}\Z")]
_Wait = Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 48)]


class _Message(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Has camelCase keys. A reader ignores those that it does not know."""


class Plan(_Message, frozen=True, forbid_unknown_fields=True):
    """A Query as the controller resolved it, sealed so that the broker cannot read it.

    A sidecar that meets an unknown field refuses the plan, since the field may restrict the run.
    """

    type: TargetType
    name: str
    # With its parameters filled in. For a Tool, a JSON object of arguments.
    input: str
    # For a Tool, its server's name in the config and that server's own name for it.
    server: str = ""
    tool: str = ""
    # For the Agent's `queryParameterRef` and `.Query`.
    parameters: dict[str, str] = {}
    # Those that came from a Secret. They may fill a header or a fixed argument, but no prompt.
    secret_parameters: tuple[str, ...] = ()
    # By the name in the config. They win over the Agent's overrides, header by header.
    server_headers: dict[str, dict[str, str]] = {}
    model_headers: dict[str, dict[str, str]] = {}
    # The names of the headers whose values came from a Secret.
    secret_headers: tuple[str, ...] = ()
    session_id: str = ""

    def __repr__(self) -> str:
        # It holds credentials, and a repr ends up in tracebacks.
        return f"Plan({self.type}/{self.name})"


class Lease(_Message, frozen=True):
    """One pod's hold on one Query of its namespace."""

    query: _Name
    id: _Id


class Take(_Message, frozen=True):
    """Asks for one Query. A repeat with the same id gets the same one. Several may wait at once."""

    # Random, and the id of the lease.
    id: _Id
    # Of the sidecar's config. It gets only Queries that were resolved against that very config, so
    # a sidecar whose config changes gives up its waiting requests and asks again.
    revision: Annotated[str, msgspec.Meta(max_length=64)]
    wait: _Wait = 0


class Assignment(_Message, frozen=True):
    """A Query to run. The broker keeps its timeout, and ends the lease when that is over."""

    lease: Lease
    # The Query's, with which `query_seal.unseal` opens `sealed`.
    uid: str
    sealed: str
    attempt: int
    # Without a renewal for this long, the lease ends.
    lease_seconds: float


class Taken(_Message, frozen=True):
    """Has no assignment if none came in time."""

    assignment: Assignment | None = None


class Renew(_Message, frozen=True):
    """Send it again as soon as it is answered, and anew when the sidecar takes another Query.

    The broker writes only renewals that are due. It waits at most a quarter of `lease_seconds`, so
    one that is silent for much longer is gone, and another replica must be asked in time.
    """

    leases: Annotated[tuple[Lease, ...], msgspec.Meta(max_length=MAX_HELD)]
    wait: _Wait = 0


class Write(_Message, frozen=True):
    """Only an answer with nothing lost permits the call. One note for each tool is enough."""

    lease: Lease
    # The tool's name, without the arguments.
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=600)]


class Progress(_Message, frozen=True):
    """Each one is a write to the API server, so send steps at most once a second."""

    lease: Lease
    # One line for people, with no arguments or results in it.
    step: Annotated[str, msgspec.Meta(max_length=MAX_STEP_LENGTH)] = ""
    # The ToolApprovals that the run waits for. With any, the Query is `input-required` and its
    # timeout stands still.
    approvals: Annotated[tuple[_Name, ...], msgspec.Meta(max_length=MAX_APPROVALS)] = ()


class Usage(_Message, frozen=True):
    """The tokens of the whole run. The cached ones are among the prompt's."""

    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0
    cached_tokens: _Count = 0


class Settle(_Message, frozen=True):
    """How a run ended. `handed-back` and `failed` queue the Query again, unless a write is noted.

    `failed` uses up an attempt, as when the agent died. `handed-back` does not.
    """

    lease: Lease
    outcome: Literal["done", "error", "failed", "handed-back"]
    # The answer, or else the cause. Pass it through `fit` first.
    content: str = ""
    # The characters that `fit` left out.
    cut: _Count = 0
    usage: Usage = Usage()
    # Seconds until the Query is offered again.
    delay: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0


class Lost(_Message, frozen=True):
    """A lease that has ended, and why, as in "the Query was canceled"."""

    lease: Lease
    reason: str


class Standing(_Message, frozen=True):
    """Those of the request's leases that the pod does not hold. For them, nothing was done."""

    lost: tuple[Lost, ...] = ()


def selects(agents: str, models: str, type: str, name: str) -> bool:
    """Whether a pod runs this target's Queries, given its lists of Agents and Models."""
    listed = {
        kind: {each.strip() for each in text.replace("\n", ",").split(",")} - {""}
        for kind, text in (("agent", agents), ("model", models))
    }
    return EVERY in listed["agent"] or bool(listed["agent"] and name in listed.get(type, ()))


def stored_size(text: str) -> int:
    """The bytes of a string in the API server's JSON, which also escapes what is unsafe in HTML."""
    escaped = 5 * sum(map(text.count, "<>&")) + 3 * sum(map(text.count, "\u2028\u2029"))
    return len(msgspec.json.encode(text)) + escaped


def fit(text: str, limit: int = MAX_CONTENT_BYTES) -> tuple[str, int]:
    """The longest start of the text that can be stored, and how many characters it leaves out."""
    start = text[:limit].encode(errors="replace").decode()
    fits, too_long = 0, len(start) + 1
    tried = len(start)
    while too_long - fits > 1:
        if stored_size(start[:tried]) <= limit:
            fits = tried
        else:
            too_long = tried
        tried = (fits + too_long) // 2
    return start[:fits], len(text) - fits
