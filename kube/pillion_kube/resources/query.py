"""The Query kind."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from pillion_core.query_api import MAX_PLAN_BYTES
from pillion_kube.resources.agent import LabelSelector, Override
from pillion_kube.resources.base import Lenient, Model, Name, Resource, Rule, Word
from pillion_kube.resources.conditions import Condition, Conditions
from pillion_kube.resources.parts.duration import Duration, PositiveDuration
from pillion_kube.resources.parts.values import KeySource
from pillion_kube.resources.tool_approval import DatedMetadata

COMPLETED = "Completed"
DEFAULT_TTL = "720h"
Phase = Literal[
    "pending", "provisioning", "queued", "running", "input-required", "done", "error", "canceled"
]
HELD_PHASES: tuple[Phase, ...] = ("running", "input-required")
FINAL_PHASES: tuple[Phase, ...] = ("done", "error", "canceled")


class Target(Model):
    """What answers a Query."""

    type: Literal["agent", "team", "model", "tool"]
    """Its kind. Pillion has no Team, so team fails the Query."""
    name: Name
    """Its name, in the Query's namespace."""

    def __str__(self) -> str:
        return f"{self.type}/{self.name}"


class QueryParameter(Model):
    """A value for the input's template, and for the Agent's queryParameterRef."""

    one_of = ("value", "value_from")

    name: Word
    """The name by which templates refer to it."""
    value: Annotated[str, Field(max_length=MAX_PLAN_BYTES)] | None = None
    """The value itself."""
    value_from: KeySource | None = None
    """Where to find it. A Secret's value may fill a header or a fixed argument, but no text that
    a model reads."""


class MemoryRef(Model):
    """A reference to a Memory."""

    name: Word
    """The Memory's name."""
    namespace: Annotated[str, Field(max_length=63)] = ""
    """Its namespace."""


class QuerySpec(Model):
    """What a user writes for a Query."""

    cross_checks = (
        Rule(
            "target",
            "set a target, or a selector that finds one",
            "has(self.target) || has(self.selector)",
            lambda spec: spec.target is not None or spec.selector is not None,
        ),
    )

    input: Annotated[str, Field(max_length=MAX_PLAN_BYTES)]
    """The question, or a Tool's arguments as a JSON object. With parameters, it is a template."""
    type: Annotated[Literal["user"], WithJsonSchema({"type": "string", "enum": ["user"]})] = "user"
    """The form of the input."""
    parameters: Annotated[tuple[QueryParameter, ...], Field(max_length=256)] = ()
    """Values for templates."""
    target: Target | None = None
    """What answers the Query."""
    selector: LabelSelector | None = None
    """With no target, the first match by name among Agents, then Models, then Tools."""
    overrides: Annotated[tuple[Override, ...], Field(max_length=64)] = ()
    """Headers for this run's calls. They win over the Agent's."""
    service_account: Annotated[str, Field(max_length=253)] = ""
    """Pillion acts as no other account, so this fails the Query."""
    session_id: Annotated[str, Field(max_length=256)] = ""
    """Groups Queries in the executor's log. Default: the Query's uid."""
    conversation_id: Annotated[str, Field(max_length=256)] = ""
    """Pillion keeps no history, so this fails the Query."""
    memory: MemoryRef | None = None
    """Pillion has no Memory, so this fails the Query."""
    timeout: PositiveDuration = "30m"
    """Limits the wait for an executor, and then each run. Waiting for approval does not count."""
    ttl: Duration | None = None
    """How long the Query is kept after it has ended. Default: 720h."""
    cancel: bool = False
    """Set it to stop the Query."""


class Response(Lenient):
    """The answer, or the error."""

    target: Target | None = None
    """What gave it."""
    content: str = ""
    """Its text."""
    raw: str = ""
    """The answer as a JSON list of messages. A long answer has none."""
    phase: str = ""
    """The phase in which the Query ended."""
    cut_characters: int = 0
    """How much of the text's end did not fit, and was left out."""


class TokenUsage(Lenient):
    """The tokens of the run that ended the Query."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    """Those of promptTokens that the provider read from its cache."""


class SealedPlan(Lenient):
    """The Query as the controller resolved it. It is removed when the Query ends."""

    generation: int
    """The metadata.generation that was resolved."""
    revision: str
    """The namespace's config that it was resolved against."""
    sealed: str = ""
    """The input, parameters and headers, which only the namespace's sidecars can open."""


class Run(Lenient):
    """The latest executor's lease. Times are in seconds since the epoch."""

    pod: str
    pod_uid: str
    lease: str
    started_at: float
    renewed_at: float
    paused_at: float | None = None
    """Since when it waits for approval."""
    paused_seconds: float = 0
    """How long it has waited for earlier approvals."""
    settled: bool = False
    """Whether the executor itself ended the lease, so that its repeat gets the same answer."""


class Execution(Lenient):
    """`status.pillion`: what the controller and the broker keep of a Query."""

    target: Target | None = None
    """The target, or what the selector found."""
    plan: SealedPlan | None = None
    run: Run | None = None
    attempts: int = 0
    """The runs so far, without those that an executor handed back."""
    writes: tuple[str, ...] = ()
    """The tools called that are unsafe to repeat. With any, the Query is never started over."""
    ran_seconds: float = 0
    """How long earlier runs took, which does not count as waiting."""
    not_before: float = 0
    """When a Query that was handed back is offered again, in seconds since the epoch."""
    last_failure: str = ""
    """Why the latest run gave no answer."""


class QueryStatus(Lenient):
    """How a Query stands."""

    phase: Phase | None = None
    """done, error and canceled are final."""
    conditions: Conditions = ()
    """Completed, whose message says what the Query does or waits for."""
    response: Response | None = None
    token_usage: TokenUsage | None = None
    duration: str = ""
    """From the start of the last run to its end."""
    conversation_id: str = ""
    """Kept from Queries that Ark ran."""
    pillion: Execution = Execution()

    @property
    def completed(self) -> Condition | None:
        return next((each for each in self.conditions if each.type == COMPLETED), None)


class Query(Resource):
    """A question for an Agent, a Model or a Tool, which one of Pillion's executors runs once."""

    metadata: DatedMetadata
    spec: QuerySpec
    status: QueryStatus = QueryStatus()

    @property
    def phase(self) -> Phase:
        return self.status.phase or "pending"
