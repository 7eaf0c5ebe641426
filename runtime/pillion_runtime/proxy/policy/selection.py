"""From a namespace's config and a pod's selection to what that pod may use. Doubt narrows it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_core import runner
from pillion_core.config import (
    Agent,
    Config,
    ForQuery,
    InlineServer,
    Model,
    ServerConfig,
    ToolPolicy,
    ToolRef,
)
from pillion_core.mcp import names, patterns
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.policy import terms
from pillion_runtime.proxy.policy.terms import Terms

_MAX_KEPT_TERMS = 256
_NEEDS_QUERY = "its prompt needs a Query's parameters, so it runs only for a Query"


@dataclass(frozen=True)
class Selection:
    """What a pod's annotations ask for."""

    servers: tuple[str, ...] | None = None
    agent: str | None = None
    inline: tuple[InlineServer, ...] | None = None
    # The stdio servers that have a container in this pod.
    run: tuple[str, ...] = ()
    # The Agents that an executor serves apart from all this, and Models beside the Agent's.
    agents: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...] | None:
        """The MCPServers asked for, or None for all.

        Inline servers replace that default. So do an executor's Agents, whose policies a route
        with every server would let the pod go round.
        """
        is_replaced = self.inline is not None or bool(self.agents)
        if self.servers is None and self.agent is None and is_replaced:
            return ()
        return self.servers

    @property
    def needs_config(self) -> bool:
        return self.names != () or self.agent is not None or bool(self.agents or self.models)


@dataclass(frozen=True)
class Grant:
    """One server as this pod may use it."""

    server: ServerConfig
    # From the bound Agent: its headers, its entries by tool unless it may use all, and its globs.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    tools: dict[str, list[ToolRef]] | None = None
    allow: tuple[str, ...] = ()
    # That Agent's name, and its `deny`, `rules`, `gates` and `always_listed`.
    agent: Agent | None = None
    # Patterns may be written on prefixed names, which depend on this.
    max_name_length: int = names.MAX_LENGTH
    _terms: dict[tuple[Tool, str | None], Terms | None] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @cached_property
    def is_restricted(self) -> bool:
        agent = self.agent
        has_policy = agent is not None and bool(agent.deny or agent.rules or agent.gates)
        own = replace(self.server.tools, always_listed=())
        return self.tools is not None or own != ToolPolicy() or has_policy

    @cached_property
    def depends_on_definitions(self) -> bool:
        policies = self.server.tools, self.agent or ToolPolicy()
        conditions = [rule.require for policy in policies for rule in policy.rules]
        conditions += (gate.when or "" for policy in policies for gate in policy.gates)
        reads_hints = any("annotations" in condition for condition in conditions)
        return reads_hints or self.server.tools.read_only or self.server.tools.pins is not None

    @cached_property
    def aliases(self) -> dict[str, ToolRef]:
        """The entries that are shown under a name of their own, by that name."""
        return {
            names.alias(self.server.name, entry.alias, self.max_name_length): entry
            for entries in (self.tools or {}).values()
            for entry in entries
            if entry.alias
        }

    def refusal(self, tool: Tool) -> str | None:
        """Why the pod may not see or call the tool under any name."""
        if not self.is_restricted:
            return tool.defect
        return self._name_refusal(tool.name) or self._definition_refusal(tool) or tool.defect

    def terms(self, tool: Tool, alias: str | None = None) -> Terms | None:
        """What binds calls of the tool by that alias, or by its own name. None if it has none."""
        if not self.is_restricted:
            return None if tool.defect else terms.PLAIN
        if found := self._terms.get((tool, alias)):
            return found
        if len(self._terms) >= _MAX_KEPT_TERMS:
            self._terms.clear()
        found = self._terms[tool, alias] = None if self.refusal(tool) else self._add_up(tool, alias)
        return found

    def is_always_listed(self, tool: Tool, shown_as: str) -> bool:
        """Whether a tool that the pod may use stays in a list that search has replaced."""
        alias = self.aliases[shown_as].alias if shown_as in self.aliases else None
        by_agent = self.agent is not None and self._binds(
            self.agent.always_listed, tool.name, alias
        )
        return by_agent or self._matches(self.server.tools.always_listed, tool.name)

    def is_meant_by(self, glob: str, tools: Iterable[str]) -> bool:
        """Whether a pattern that restricts the Agent binds one of these tools, or an alias."""
        aliases = (entry.alias or "" for entry in self.aliases.values())
        return any(self._binds((glob,), name) for name in (*tools, *aliases))

    def _add_up(self, tool: Tool, alias: str | None) -> Terms | None:
        listed = (self.tools or {}).get(tool.name, [])
        called = self.aliases[alias].alias if alias else None
        entries = [each for each in listed if (each.alias or None) == called]
        agent, own = self.agent or Agent(""), self.server.tools
        # A tool that has only aliases is not given whole, even if a glob selects it.
        if (listed and not entries) or self._binds(agent.deny, tool.name, called):
            return None
        rules = [rule for rule in own.rules if self._matches(rule.tools, tool.name)]
        rules += (rule for rule in agent.rules if self._binds(rule.tools, tool.name, called))
        gates = [gate for gate in own.gates if self._matches(gate.tools, tool.name)]
        gates += (gate for gate in agent.gates if self._binds(gate.tools, tool.name, called))
        return terms.of(tool, self.server.name, agent.name or None, rules, gates, entries)

    def _matches(self, globs: Iterable[str], name: str) -> bool:
        return any(patterns.matches(g, self.server.name, name, self.max_name_length) for g in globs)

    def _selects(self, globs: Iterable[str], name: str) -> bool:
        server, limit = self.server.name, self.max_name_length
        return any(patterns.matches_whole(glob, server, name, limit) for glob in globs)

    def _binds(self, globs: tuple[str, ...], name: str, alias: str | None = None) -> bool:
        """An Agent's restriction takes every reading of a pattern: with a prefix or without."""
        meant = filter(None, (name, alias))
        return any(self._selects(globs, each) or self._matches(globs, each) for each in meant)

    def _name_refusal(self, name: str) -> str | None:
        policy = self.server.tools
        if not (self.tools is None or name in self.tools or self._selects(self.allow, name)):
            return "it is not one of the Agent's tools"
        for pattern in policy.deny:
            if self._matches((pattern,), name):
                return policy.reasons.get(
                    pattern, f"it matches {pattern!r} in spec.pillion.tools.deny"
                )
        for pattern in self.agent.deny if self.agent else ():
            if self.agent and self._binds((pattern,), name):
                usual = f"it matches {pattern!r} in spec.pillion.tools.deny"
                return f"Agent {self.agent.name}: {self.agent.reasons.get(pattern, usual)}"
        if policy.allow is not None and not self._matches(policy.allow, name):
            return "it matches nothing in spec.pillion.tools.allow"
        return None

    def _definition_refusal(self, tool: Tool) -> str | None:
        policy = self.server.tools
        if policy.read_only and not tool.is_read_only:
            return "it does not declare readOnlyHint, and spec.pillion.tools.readOnly is set"
        if policy.pins is None or (
            tool.name in policy.pins and policy.pins[tool.name] == tool.digest
        ):
            return None
        change = "its definition changed" if tool.name in policy.pins else "it is new"
        return f"{change} and is not approved; review it with pillion diff"


@dataclass(frozen=True)
class Plan:
    """All that a pod may use under one config, and what it was denied."""

    grants: dict[str, Grant]
    agent: Agent | None = None
    problems: tuple[str, ...] = ()
    models: dict[str, Model] = field(default_factory=dict)


def plan(config: Config, selection: Selection, limit: int = names.MAX_LENGTH) -> Plan:
    agent = next((agent for agent in config.agents if agent.name == selection.agent), None)
    problems: list[str] = []
    if selection.agent is None:
        grants = {server.name: Grant(server) for server in config.servers if not server.agent_only}
    elif agent is None or agent.withheld or agent.template:
        reason = agent.withheld or _NEEDS_QUERY if agent else "it does not exist in this namespace"
        problems.append(f"Agent {selection.agent} gives no tools: {reason}")
        grants, agent = {}, None
    else:
        grants = _agent_grants(config, agent)
        problems += (*agent.problems, *_left_for_queries(agent))
    grants = _placed(grants, selection)
    if selection.names is not None:
        absent = (
            "the Agent has none of its tools"
            if selection.agent
            else "this namespace has no such MCPServer"
        )
        grants = {name: grants.get(name) or _withheld(name, absent) for name in selection.names}
    for inline in selection.inline or ():
        _add_inline(grants, inline)
    # Without the rest of the Agent, so that a new prompt does not count as a new grant.
    policy = agent and Agent(
        agent.name,
        deny=agent.deny,
        reasons=agent.reasons,
        rules=agent.rules,
        gates=agent.gates,
        always_listed=agent.always_listed,
    )
    in_order = {
        name: dataclasses.replace(grants[name], max_name_length=limit, agent=policy)
        for name in sorted(grants)
    }
    return Plan(in_order, agent, tuple(problems), _models(config, selection, agent))


def _models(config: Config, selection: Selection, agent: Agent | None) -> dict[str, Model]:
    if not (selection.models or (agent and agent.model)):
        return {}
    from pillion_runtime.proxy.policy import models

    return models.granted(config, selection.models, agent)


def _placed(grants: dict[str, Grant], selection: Selection) -> dict[str, Grant]:
    """Leaves out the servers that run only in other pods, with a reason if this one asked."""
    reason = f"it runs only in pods that name it in the annotation {runner.RUN_ANNOTATION}"
    is_asked = selection.agent is not None or selection.names is not None
    placed = {}
    for name, grant in grants.items():
        if name in selection.run or grant.server.socket != runner.socket_path(name):
            placed[name] = grant
        elif is_asked:
            placed[name] = _withheld(name, reason)
    return placed


def _agent_grants(config: Config, agent: Agent) -> dict[str, Grant]:
    tools: dict[str, dict[str, list[ToolRef]]] = {server: {} for server in agent.servers}
    declared = {server.name for server in config.servers if server.tool}
    for entry in (*agent.tools, *agent.narrowed):
        if entry.server in declared and not entry.alias:
            # Such a tool has no server's name to put before its own.
            entry = replace(entry, alias=entry.tool)
        tools.setdefault(entry.server, {}).setdefault(entry.tool, []).append(entry)
    grants = {
        server.name: Grant(
            replace(server, secret_headers=server.secret_headers + agent.secret_headers),
            agent.headers.get(server.name, {}),
            tools[server.name],
            agent.allow if server.name in agent.servers else (),
        )
        for server in config.servers
        if server.name in tools
    }
    for inline in agent.mcp_servers:
        _add_inline(grants, inline)
    return grants


def _left_for_queries(agent: Agent) -> list[str]:
    later = agent.for_query or ForQuery()
    parts = [f"the tools of server {server}" for server in later.headers]
    parts += (f"tool {each.alias}" for each in later.tools if each.server not in later.headers)
    return [f"only a Query gets {part}, for want of its parameters" for part in parts]


def _add_inline(grants: dict[str, Grant], inline: InlineServer) -> None:
    if inline.name in grants:
        grants[inline.name] = _withheld(inline.name, "two of this pod's servers have this name")
        return
    server = ServerConfig(inline.name, url=inline.url)
    if urlsplit(inline.url).path.rstrip("/").endswith("/sse"):
        server = replace(server, transport="sse")
    grants[inline.name] = Grant(server)


def _withheld(name: str, reason: str) -> Grant:
    return Grant(ServerConfig(name, withheld=reason))
