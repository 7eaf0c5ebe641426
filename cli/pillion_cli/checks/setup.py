"""One namespace as the shared checks see it, whether it came from a cluster or from files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pillion_cli.checks.findings import Subject
from pillion_cli.checks.objects import Objects
from pillion_cli.checks.workload import Workload
from pillion_controller.render import namespaces, tools
from pillion_controller.render.agents import ResolvedAgent
from pillion_controller.render.identity import Platform
from pillion_core.config import Config, ServerConfig
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, TOOL, Json, Key, Kind
from pillion_kube.resources.mcpserver import MCPServer


@dataclass
class Setup:
    """A namespace's objects and workloads, and what the controller would render of them."""

    name: str
    objects: Objects
    workloads: Sequence[Workload] = ()
    # None if that is not known.
    has_broker: bool | None = None
    is_from_files: bool = False
    _listings: dict[str, dict[str, list[str]]] = field(default_factory=dict, init=False)

    @cached_property
    def rendering(self) -> namespaces.Rendering:
        # As if there were a broker, so that no entry is withheld for a lack that has its own check.
        return namespaces.render(self.name, self.objects, Platform())

    @cached_property
    def config(self) -> Config:
        return self.rendering.config()

    @cached_property
    def entries(self) -> dict[str, ServerConfig]:
        return {entry.name: entry for entry in self.config.servers}

    @cached_property
    def keys(self) -> dict[str, Key]:
        """The MCPServer behind each name in the config."""
        return {entry.server.name: entry.key for entry in self.rendering.servers}

    @cached_property
    def servers(self) -> list[MCPServer]:
        return list(self.objects.parsed(MCP_SERVER, self.name, MCPServer))

    @cached_property
    def agents(self) -> list[tuple[Agent, ResolvedAgent]]:
        resolved = {each.entry.name: each for each in self.rendering.agents}
        written = self.objects.parsed(AGENT, self.name, Agent)
        return [(agent, resolved[agent.metadata.name]) for agent in written]

    @cached_property
    def own_tools(self) -> list[Json]:
        """The Tools that a person wrote."""
        return [tool for tool in self.objects.real(TOOL, self.name) if not generator(tool)]

    def subject(self, kind: Kind, name: str) -> Subject:
        return self.objects.subject(kind, self.name, name)

    def hint(self, kind: str, name: str) -> str:
        """How a fix ends when a missing object may only be missing from the files."""
        flag = f"--exists {kind.lower()}/{name}"
        return f"; if it is kept elsewhere, pass {flag}" if self.is_from_files else ""

    def is_unseen(self, server: str) -> bool:
        """Whether that name in the config is only a stand-in's."""
        return server in self.keys and self.objects.is_stand_in(MCP_SERVER, *self.keys[server])

    def listing(self, server: str) -> list[str] | None:
        """The names of all the server's tools, if its generated Tools show them."""
        if (entry := self.entries.get(server)) and entry.tool:
            return [entry.tool.name]
        if server not in self.keys:
            return None
        namespace, name = self.keys[server]
        status = (self.objects.get(MCP_SERVER, namespace, name) or {}).get("status") or {}
        listed = self._generated(namespace).get(name, [])
        return listed if len(listed) == status.get("toolCount") else None

    def _generated(self, namespace: str) -> dict[str, list[str]]:
        if namespace not in self._listings:
            found = self._listings[namespace] = defaultdict(list)
            for tool in self.objects.real(TOOL, namespace):
                is_listed = (tool.get("status") or {}).get("state") != "NotListed"
                if (server := generator(tool)) and is_listed:
                    found[server].append((tool["spec"].get("mcp") or {}).get("toolName", ""))
        return self._listings[namespace]


def generator(tool: Json) -> str | None:
    """The MCPServer for which the controller made the Tool, if it did."""
    if tools.SERVER_LABEL not in (tool["metadata"].get("labels") or {}):
        return None
    match tool["metadata"].get("ownerReferences"):
        case [{"kind": MCP_SERVER.name, "name": str(name)}, *_]:
            return name
    return None
