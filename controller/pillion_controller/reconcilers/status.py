"""Statuses, as pure functions of what was found and of the status before."""

from collections.abc import Sequence
from dataclasses import replace

from pillion_controller.probing.finding import (
    NOT_PROBED,
    OWN_CREDENTIALS,
    STARTING,
    TOOL_CREATION_FAILED,
    TOOL_LISTING_FAILED,
    Finding,
)
from pillion_controller.render import identity, rules
from pillion_controller.render.agents import ResolvedAgent
from pillion_core import config, workload
from pillion_core.mcp import patterns
from pillion_kube.resources.agent import AgentStatus
from pillion_kube.resources.conditions import (
    AVAILABLE,
    DISCOVERING,
    PATTERNS_MATCHED,
    RULES_VALID,
    Claim,
    Claims,
    Failure,
    Truth,
    with_claims,
)
from pillion_kube.resources.mcpserver import ExtensionStatus, MCPServer, MCPServerStatus
from pillion_kube.resources.parts.authorization import AuthorizationStatus

# What `Available` is when the tools cannot be listed for a reason that is no fault.
_NO_FAULT: dict[str, Truth] = {
    NOT_PROBED: "Unknown",
    **dict.fromkeys(OWN_CREDENTIALS, "True"),
    STARTING: "Unknown",
}
_MAX_IGNORED = 100


def unmatched_patterns(server: MCPServer, tools: Sequence[str]) -> tuple[str, ...]:
    policy, name = server.spec.pillion.tools, server.metadata.name
    fields = [
        ("allow", policy.allow or ()),
        ("deny", policy.deny),
        *((f"rules[{index}]", rule.tools) for index, rule in enumerate(policy.rules)),
        *((f"approval[{index}]", gate.tools) for index, gate in enumerate(policy.approval)),
    ]
    return tuple(
        f'{field} "{pattern}"'
        for field, written in fields
        for pattern in written
        if not any(patterns.matches(pattern.strip(), name, tool) for tool in tools)
    )


def rule_claims(server: MCPServer) -> Claims:
    problems = rules.of(server.spec.pillion.tools).problems
    message = f"{'; '.join(problems)}. Its tools are withheld until it is corrected"
    return {RULES_VALID: Claim("False", rules.INVALID_RULE, message) if problems else None}


def lasting_authorization(server: MCPServer) -> AuthorizationStatus | None:
    """What stays known of a server's OAuth while it cannot be probed."""
    last, mode = server.status.authorization, server.spec.pillion.oauth.own_mode
    return last if last and last.mode == mode and (mode or server.spec.authorization) else None


def under_mode(
    finding: Finding, server: MCPServer, entry: config.ServerConfig, platform: identity.Platform
) -> Finding:
    """The finding, or why pods do not get the server whatever the probe has found."""
    found = server.status.model_copy(update={"authorization": finding.authorization})
    try:
        entry = identity.for_pods(entry, server.model_copy(update={"status": found}), platform)
    except identity.Withheld as withheld:
        is_fault = finding.failure and finding.failure.reason not in _NO_FAULT
        if not (is_fault and withheld.may_follow_from_fault):
            message = f"Withheld from pods, since {withheld}"
            return replace(finding, failure=Failure(withheld.reason, message))
    if entry.identity and entry.identity.audience:
        needs = f"Pods need the annotation {workload.ANNOTATION}: {entry.identity.audience}"
        return replace(finding, note=". ".join(filter(None, [finding.note, needs])))
    return finding


def of_server(
    before: MCPServerStatus,
    generation: int,
    address: str | None,
    finding: Finding | None,
    rendered: Claims,
    login_api: str | None = None,
    pinned: bool | None = None,
) -> MCPServerStatus:
    """The next status. Without a finding, the conditions and their generation stay as they are."""
    claims: Claims = {}
    count, authorization = before.tool_count, before.authorization
    if finding:
        claims = _server_claims(finding) | _pattern_claims(finding, before, generation)
        # A count from before the server took only its callers' own credentials would go stale.
        if finding.tool_count is not None or finding.is_unlistable:
            count = finding.tool_count
        if _apart_from_time(finding.authorization) != _apart_from_time(authorization):
            authorization = finding.authorization
    elif not before.conditions:
        claims = {
            AVAILABLE: Claim("Unknown", "Initializing", "The server has not been probed yet"),
            DISCOVERING: Claim("True", "Starting", "Listing the server's tools"),
        }
    own = ExtensionStatus(loginAPI=login_api, pinned=pinned)
    return MCPServerStatus(
        resolved_address=address,
        tool_count=count,
        authorization=authorization,
        conditions=with_claims(before.conditions, claims | rendered, generation),
        pillion=own if own.to_json() else None,
    )


def of_agent(
    before: AgentStatus, generation: int, agent: ResolvedAgent, rendered: Claims
) -> AgentStatus:
    if agent.failures:
        message = "; ".join(failure.message for failure in agent.failures)
        available = Claim("False", agent.failures[0].reason, message)
    else:
        count = len(agent.entry.tools) + len(agent.entry.narrowed)
        message = f"Resolved {count} tool{'' if count == 1 else 's'}"
        if agent.entry.servers:
            message += f", and selects by glob from {', '.join(agent.entry.servers)}"
        available = Claim("True", "Available", message)
    return AgentStatus(
        ignored_fields=agent.ignored_fields[:_MAX_IGNORED],
        conditions=with_claims(before.conditions, {AVAILABLE: available, **rendered}, generation),
    )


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
    claims: Claims = {AVAILABLE: Claim(_NO_FAULT.get(reason, "False"), reason, noted(message))}
    if reason == TOOL_LISTING_FAILED:
        claims[DISCOVERING] = Claim("True", "ServerConnectedAndToolListingFailed", message)
    elif reason != TOOL_CREATION_FAILED:
        claims[DISCOVERING] = Claim("True" if reason == STARTING else "False", reason, message)
    return claims


def _pattern_claims(finding: Finding, before: MCPServerStatus, generation: int) -> Claims:
    if finding.unmatched:
        message = (
            "These patterns in spec.pillion.tools match none of the server's tools: "
            f"{', '.join(finding.unmatched)}. Correct or remove them; letter case counts"
        )
        return {PATTERNS_MATCHED: Claim("False", "PatternMatchesNoTool", message)}
    # Through an outage the last answer stands, unless the spec has been edited since.
    known = {(condition.type, condition.observed_generation) for condition in before.conditions}
    stands = finding.unmatched is None and (PATTERNS_MATCHED, generation) in known
    return {} if stands else {PATTERNS_MATCHED: None}


def _apart_from_time(authorization: AuthorizationStatus | None) -> AuthorizationStatus | None:
    return authorization and authorization.model_copy(update={"last_discovered": None})
