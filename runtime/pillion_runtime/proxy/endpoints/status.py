"""`/status` and `/agent`: what the proxy knows, without asking any server."""

import time
from typing import Any

import msgspec

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import names
from pillion_runtime.proxy.policy import gates
from pillion_runtime.proxy.policy.terms import Terms
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

Page = dict[str, Any]


def report(registry: ServerRegistry, file: ConfigFile) -> Page:
    selection = registry.scope.selection
    age = None if file.loaded_at is None else round(time.monotonic() - file.loaded_at, 1)
    return {
        "config": {"revision": file.revision, "ageSeconds": age, "error": file.error},
        "selection": {"servers": selection.names, "agent": selection.agent},
        "problems": registry.plan.problems if registry.plan else [registry.why_no_plan],
        "servers": servers(registry),
        "unmatchedPatterns": _unmatched_patterns(registry),
        "resourceClashes": _clashes(registry),
    }


async def agent(registry: ServerRegistry, prefix: str) -> tuple[int, Page]:
    if registry.scope.selection.agent is None:
        return 404, {"error": "This pod has no pillion.dev/agent annotation"}
    if registry.plan is None:
        await registry.await_plan()
    if registry.plan is None or registry.plan.agent is None:
        return 503, {"error": registry.plan.problems[0] if registry.plan else registry.why_no_plan}
    bound = registry.plan.agent
    page: Page = {"name": bound.name, "prompt": bound.prompt}
    if bound.output_schema:
        page["outputSchema"] = bound.output_schema
    if bound.model:
        from pillion_runtime.proxy.policy import models

        page["model"] = models.card(registry.plan.models[bound.model.name], prefix)
    return 200, page


def servers(registry: ServerRegistry) -> list[Page]:
    return [
        {
            "name": name,
            "source": grant.server.source or name,
            "state": "withheld",
            "reason": grant.server.withheld,
            "protocolVersion": None,
            "transport": None,
            "tools": [],
            "withheldTools": [],
            "limits": msgspec.to_builtins(grant.server.limits),
            **(_live(registry.servers[name]) if name in registry.servers else {}),
        }
        for name, grant in (registry.plan.grants if registry.plan else {}).items()
    ]


def _live(server: Server) -> Page:
    grant, trouble = server.grant, server.trouble()
    connection, catalog = server.shared.primary.last_connection, _newest(server, listing.TOOLS)
    state, reason = "ready" if catalog else "connecting", None
    if trouble:
        state, reason = "unreachable", failures.reason(*trouble)
    elif server.is_per_user:
        state, reason = "ready", "it is called only as a user, and each has their own tools"
    elif server.serves_only_runs:
        state, reason = "ready", "it answers only a run that brings its own credential"
    page: Page = {
        "state": state,
        "reason": reason,
        "protocolVersion": connection and connection.version,
        "transport": connection and connection.transport.name,
        "failingFast": server.shared.health.fast_failure is not None,
        "withheldItems": [
            {kind.key: name, "reason": defect}
            for kind in (listing.PROMPTS, listing.RESOURCES, listing.TEMPLATES)
            if (others := _newest(server, kind))
            for name, defect in others.defects.items()
        ],
        "calls": {"running": server.limiter.running, "queued": server.limiter.queued},
        "approval": gates.has_any(grant),
        "identity": grant.server.identity and grant.server.identity.mode,
        "requiredOverrides": grant.server.overrides.require,
    }
    if catalog is None:
        return page
    offered = list(catalog.offered(grant, is_prefixed=True))
    served = {tool.name for _, tool, _ in offered}
    reasons = {
        own: grant.refusal(tool) or _taken(server, own)
        for own, tool in catalog.tools.items()
        if own not in served
    }
    for own in sorted((grant.tools or {}).keys() - catalog.tools.keys()):
        reasons[own] = "the Agent names it, but the server does not list it"
    page["tools"] = [
        {"name": name, "tool": tool.name, **_marks(terms)} for name, tool, terms in offered
    ]
    page["withheldTools"] = [{"tool": own, "reason": why} for own, why in reasons.items()]
    return page


def _unmatched_patterns(registry: ServerRegistry) -> list[str]:
    """The Agent's globs that bind no tool, once every server has listed its own."""
    plan = registry.plan
    if plan is None or plan.agent is None:
        return []
    listed = [
        (server.grant, catalog.tools)
        for server in registry.servers.values()
        if (catalog := _newest(server, listing.TOOLS))
    ]
    if not listed or len(listed) < len(plan.grants):
        return []
    agent = plan.agent
    globs = [glob for glob in (*agent.allow, *agent.deny) if glob not in agent.reasons]
    globs += (glob for rule in agent.rules for glob in rule.tools)
    globs += (glob for gate in agent.gates for glob in gate.tools)
    return [
        glob
        for glob in dict.fromkeys(globs)
        if not any(grant.is_meant_by(glob, tools) for grant, tools in listed)
    ]


def _marks(terms: Terms) -> Page:
    """Which kinds of policy bind the tool. It does not show their expressions or values."""
    marks = {
        "rules": terms.rules,
        "approval": terms.gates,
        "fixed": terms.fixed,
        "filtered": terms.filters,
    }
    return {name: True for name, is_set in marks.items() if is_set}


def _taken(server: Server, own: str) -> str:
    if any(entry.tool == own for entry in server.grant.aliases.values()):
        return "the name of its entry matches a pattern that the Agent denies"
    name = names.prefixed(server.name, own, server.grant.max_name_length)
    return f"another tool has its name, {name}; it is still on the server's own route"


def _newest(server: Server, kind: Kind) -> Catalog | None:
    # What a server lists in one user's session is not for others to see.
    sessions = (each for each in server.shared if not (each.owner and each.owner.user))
    lists = filter(None, (session.lists.kept.get(kind) for session in sessions))
    newest = max(lists, key=lambda kept: kept.fetched, default=None)
    return newest.catalog if newest else None


def _clashes(registry: ServerRegistry) -> list[Page]:
    offers: dict[str, list[str]] = {}
    for server in registry.servers.values():
        for kind in () if server.grant.is_restricted else (listing.RESOURCES, listing.TEMPLATES):
            catalog = _newest(server, kind)
            for uri in catalog.items if catalog else ():
                offers.setdefault(uri, []).append(server.name)
    return [
        {"uri": uri, "winner": first, "losers": rest}
        for uri, (first, *rest) in offers.items()
        if rest
    ]
