"""From a namespace's config and a pod's selection to what that pod may use. Doubt narrows it."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_core import runner
from pillion_core.config import Agent, Config, Gate, InlineServer, ServerConfig, ToolPolicy
from pillion_core.mcp import names, patterns
from pillion_core.mcp.tool import Tool


@dataclass(frozen=True)
class Selection:
    """What a pod's annotations ask for."""

    servers: tuple[str, ...] | None = None
    agent: str | None = None
    inline: tuple[InlineServer, ...] | None = None
    # The stdio servers that have a container in this pod.
    run: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...] | None:
        """The MCPServers asked for, or None for all. Inline servers replace that default."""
        if self.servers is None and self.agent is None and self.inline is not None:
            return ()
        return self.servers

    @property
    def needs_config(self) -> bool:
        return self.names != () or self.agent is not None


@dataclass(frozen=True)
class Grant:
    """One server as this pod may use it."""

    server: ServerConfig
    # From the bound Agent: its headers, and its tools unless it may use all.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    tools: frozenset[str] | None = None
    gates: tuple[Gate, ...] = ()
    # Patterns may be written on prefixed names, which depend on this.
    max_name_length: int = names.MAX_LENGTH

    @cached_property
    def is_restricted(self) -> bool:
        return self.tools is not None or self.server.tools != ToolPolicy() or bool(self.gates)

    @cached_property
    def depends_on_definitions(self) -> bool:
        return self.server.tools.read_only or self.server.tools.pins is not None

    def refusal(self, tool: Tool) -> str | None:
        """Why the pod may not see or call the tool."""
        if not self.is_restricted:
            return tool.defect
        return self._name_refusal(tool.name) or self._definition_refusal(tool) or tool.defect

    def _name_refusal(self, name: str) -> str | None:
        policy, server, limit = self.server.tools, self.server.name, self.max_name_length
        if self.tools is not None and name not in self.tools:
            return "it is not one of the Agent's tools"
        for pattern in policy.deny:
            if patterns.matches(pattern, server, name, limit):
                return policy.reasons.get(
                    pattern, f"it matches {pattern!r} in spec.pillion.tools.deny"
                )
        allowed = (patterns.matches(p, server, name, limit) for p in policy.allow or ())
        if policy.allow is not None and not any(allowed):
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


def plan(config: Config, selection: Selection, limit: int = names.MAX_LENGTH) -> Plan:
    agent = next((agent for agent in config.agents if agent.name == selection.agent), None)
    problems: list[str] = []
    if selection.agent is None:
        grants = {server.name: Grant(server) for server in config.servers if not server.agent_only}
    elif agent is None or agent.withheld:
        reason = agent.withheld if agent else "it does not exist in this namespace"
        problems.append(f"Agent {selection.agent} gives no tools: {reason}")
        grants, agent = {}, None
    else:
        grants = _agent_grants(config, agent)
        problems += agent.problems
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
    gates = agent.gates if agent else ()
    in_order = {
        name: dataclasses.replace(grants[name], max_name_length=limit, gates=gates)
        for name in sorted(grants)
    }
    return Plan(in_order, agent, tuple(problems))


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
    tools: dict[str, set[str]] = {}
    for reference in agent.tools:
        tools.setdefault(reference.server, set()).add(reference.tool)
    grants = {
        server.name: Grant(
            replace(server, secret_headers=server.secret_headers + agent.secret_headers),
            agent.headers.get(server.name, {}),
            frozenset(tools[server.name]),
        )
        for server in config.servers
        if server.name in tools
    }
    for inline in agent.mcp_servers:
        _add_inline(grants, inline)
    return grants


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
