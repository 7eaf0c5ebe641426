"""Statuses, as pure functions of what was found and of the status before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pillion_controller.agents import ResolvedAgent
from pillion_controller.hooks import Failure
from pillion_controller.resources.agent import AgentStatus
from pillion_controller.resources.authorization import AuthorizationStatus
from pillion_controller.resources.base import Condition
from pillion_controller.resources.mcpserver import ExtensionStatus, MCPServerStatus
from pillion_core.text import visible

AVAILABLE, DISCOVERING, RENDERED = "Available", "Discovering", "Rendered"
NOT_PROBED = "NotProbed"
TOOL_LISTING_FAILED = "ToolListingFailed"
TOOL_CREATION_FAILED = "ToolCreationFailed"

_MAX_MESSAGE = 2000
_MAX_IGNORED = 100


class Claim(NamedTuple):
    """A condition, before it is given a generation and a time."""

    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


# By condition type. None removes the condition, and a type that is absent stays as it was.
Claims = dict[str, Claim | None]


@dataclass(frozen=True)
class Finding:
    """What became of an MCPServer's present spec."""

    failure: Failure | None = None
    # None if the tools could not be listed.
    tool_count: int | None = None
    authorization: AuthorizationStatus | None = None
    note: str = ""


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def of_server(
    before: MCPServerStatus,
    generation: int,
    address: str | None,
    finding: Finding | None,
    rendered: Claims,
    login_api: str | None = None,
) -> MCPServerStatus:
    """With no finding yet, the old conditions stand, with the generation that they describe."""
    claims: Claims = {}
    count, authorization = before.tool_count, before.authorization
    if finding:
        claims = _server_claims(finding)
        count = count if finding.tool_count is None else finding.tool_count
        if _apart_from_time(finding.authorization) != _apart_from_time(authorization):
            authorization = finding.authorization
    elif not before.conditions:
        claims = {
            AVAILABLE: Claim("Unknown", "Initializing", "The server has not been probed yet"),
            DISCOVERING: Claim("True", "Starting", "Listing the server's tools"),
        }
    return MCPServerStatus(
        resolved_address=address,
        tool_count=count,
        authorization=authorization,
        conditions=_conditions(before.conditions, claims | rendered, generation),
        pillion=ExtensionStatus(loginAPI=login_api) if login_api else None,
    )


def of_agent(
    before: AgentStatus, generation: int, agent: ResolvedAgent, rendered: Claims
) -> AgentStatus:
    if agent.failures:
        message = "; ".join(failure.message for failure in agent.failures)
        available = Claim("False", agent.failures[0].reason, message)
    else:
        available = Claim("True", "Available", f"Resolved {_tools(len(agent.entry.tools))}")
    return AgentStatus(
        ignored_fields=agent.ignored_fields[:_MAX_IGNORED],
        conditions=_conditions(before.conditions, {AVAILABLE: available, **rendered}, generation),
    )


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


def is_warning(condition: Condition) -> bool:
    return condition.status == "False" or condition.type == RENDERED


def _server_claims(finding: Finding) -> Claims:
    def noted(message: str) -> str:
        return f"{message.rstrip('.')}. {finding.note}" if finding.note else message

    if finding.failure is None:
        message = f"Discovered {finding.tool_count} tools"
        return {
            AVAILABLE: Claim("True", "ToolsDiscovered", noted(message)),
            DISCOVERING: Claim("False", "DiscoveryComplete", message),
        }
    reason, message = finding.failure
    claims: Claims = {
        AVAILABLE: Claim("Unknown" if reason == NOT_PROBED else "False", reason, noted(message))
    }
    if reason == TOOL_LISTING_FAILED:
        claims[DISCOVERING] = Claim("True", "ServerConnectedAndToolListingFailed", message)
    elif reason != TOOL_CREATION_FAILED:
        claims[DISCOVERING] = Claim("False", reason, message)
    return claims


def _conditions(
    before: Sequence[Condition], claims: Claims, generation: int
) -> tuple[Condition, ...]:
    conditions = {condition.type: condition for condition in before}
    for type, claim in claims.items():
        if claim is None:
            conditions.pop(type, None)
            continue
        old = conditions.get(type)
        since = old.last_transition_time if old and old.status == claim.status else timestamp()
        conditions[type] = Condition(
            type=type,
            status=claim.status,
            reason=claim.reason,
            message=visible(claim.message, limit=_MAX_MESSAGE),
            observed_generation=generation,
            last_transition_time=since,
        )
    return tuple(conditions.values())


def _apart_from_time(authorization: AuthorizationStatus | None) -> AuthorizationStatus | None:
    return authorization and authorization.model_copy(update={"last_discovered": None})


def _tools(count: int) -> str:
    return f"{count} tool{'' if count == 1 else 's'}"
