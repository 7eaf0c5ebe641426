"""The conditions in a status: their model, how new claims change them, and which are news."""

import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from pillion_core.text import visible
from pillion_kube.resources.base import Lenient, timestamp

AVAILABLE, DISCOVERING, RENDERED = "Available", "Discovering", "Rendered"
PATTERNS_MATCHED, RULES_VALID = "PatternsMatched", "RulesValid"
Truth = Literal["True", "False", "Unknown"]

_MAX_MESSAGE = 2000


class Condition(Lenient):
    """One fact about the object, in Kubernetes' usual form."""

    type: str
    """What the condition is about."""
    status: Truth
    """Whether it holds."""
    reason: str
    """The cause, as one word."""
    message: str = ""
    """The cause and the fix, for people."""
    observed_generation: int | None = None
    """The metadata.generation that it describes."""
    last_transition_time: str = ""
    """When its status last changed."""


Conditions = Annotated[
    tuple[Condition, ...],
    Field(
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    ),
]


class Failure(NamedTuple):
    """A condition's reason and message."""

    reason: str
    message: str


class Claim(NamedTuple):
    """A condition, before it is given a generation and a time."""

    status: Truth
    reason: str
    message: str


# By condition type. None removes the condition, and a type that is absent stays as it was.
Claims = dict[str, Claim | None]


def with_claims(
    before: Sequence[Condition], claims: Claims, generation: int
) -> tuple[Condition, ...]:
    conditions = {condition.type: condition for condition in before}
    for type, claim in claims.items():
        if claim is None:
            conditions.pop(type, None)
            continue
        old = conditions.get(type)
        since = (
            old.last_transition_time
            if old and old.status == claim.status
            else timestamp(time.time())
        )
        conditions[type] = Condition(
            type=type,
            status=claim.status,
            reason=claim.reason,
            message=visible(claim.message, limit=_MAX_MESSAGE),
            observed_generation=generation,
            last_transition_time=since,
        )
    return tuple(conditions.values())


def transitions(before: Iterable[Condition], after: Iterable[Condition]) -> list[Condition]:
    """The conditions that are worth an Event."""
    known = {(condition.type, condition.reason) for condition in before}
    return [
        condition
        for condition in after
        if condition.type != DISCOVERING
        and condition.reason != "Initializing"
        and (condition.type, condition.reason) not in known
    ]
