"""How the files' servers and Agents are shown. It does no I/O."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec

from pillion_cli.console import shared_views, views
from pillion_cli.console.local.listings import Listing
from pillion_controller.reconcilers import status
from pillion_controller.render import selections
from pillion_controller.render.offline import Rendered
from pillion_core.config import Config, ServerConfig
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import Unauthorized, may_be_about_credentials
from pillion_core.text import visible
from pillion_kube.resources.agent import Agent, AgentStatus
from pillion_kube.resources.conditions import AVAILABLE
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, Json
from pillion_kube.resources.mcpserver import MCPServer
from pillion_runtime.proxy.policy.selection import Grant

NO_LOGIN = (
    "Logging in needs the controller, and so a cluster. Here, give the server a token in its "
    "headers"
)
_STDIO = (views.Fact(label="Transport", value="stdio, as a process on this machine"),)


@dataclass(frozen=True)
class Server:
    """One MCPServer of the files, and its entry in the proxies' config."""

    namespace: str
    resource: MCPServer
    entry: ServerConfig
    facts: tuple[views.Fact, ...]

    def summary(self, listing: Listing, pending: int) -> views.Server:
        health, reason, message = self._state(listing)
        if health == "ok" and (pending or listing.unmatched):
            health = "warning"
        return views.Server(
            id=f"{self.namespace}/{self.entry.name}",
            namespace=self.namespace,
            name=self.entry.name,
            health=health,
            reason=reason,
            message=shared_views.sentence(message),
            auth="Required" if reason == "AuthorizationRequired" else None,
            tool_count=None if listing.tools is None else len(listing.tools),
            tool_names=tuple(visible(tool["name"]) for tool in listing.tools or ()),
            pending_tools=pending,
        )

    def detail(self, listing: Listing, entry: ServerConfig) -> views.ServerDetail:
        """`entry` is the server's as it is now, with the pins that were accepted."""
        grant, tools = Grant(entry), listing.tools or []
        return views.ServerDetail(
            facts=self.facts,
            tools=tuple(_tool(grant, tool) for tool in tools),
            problems=tuple(
                f"{visible(pattern)} in spec.pillion.tools matches none of the server's tools"
                for pattern in listing.unmatched
            ),
        )

    def _state(self, listing: Listing) -> tuple[views.Health, str, str]:
        entry, error = self.entry, listing.error
        if entry.withheld:
            return "failure", "Withheld", f"Withheld, since {entry.withheld}"
        if error is None and listing.tools is None:
            return "unknown", "Initializing", "The server has not answered yet"
        if error is None:
            return "ok", "ToolsDiscovered", f"Discovered {len(listing.tools or ())} tools"
        if entry.overrides.require and may_be_about_credentials(error):
            headers = ", ".join(entry.overrides.require)
            return "ok", "PerRunCredentials", f"It answers, and takes each run's own {headers}"
        if isinstance(error, Unauthorized) and entry.login:
            return "failure", "AuthorizationRequired", f"It needs a login: {error}. {NO_LOGIN}"
        if isinstance(error, Unauthorized):
            return "failure", "CredentialRefused", f"It refused the configured headers: {error}"
        address = self.resource.spec.address
        if address and address.value_from and address.value_from.service_ref:
            advice = "Its address is a Service, which only a cluster has; give it a URL"
            return "failure", "NeedsCluster", f"Cannot list the tools: {error}. {advice}"
        return "failure", "Unreachable", f"Cannot list the tools: {error}"


def servers_of(files: Rendered, started: Config, stdio: Collection[str]) -> dict[str, Server]:
    """By their names in the config. `started` has the stdio servers' real addresses."""
    entries = {entry.name: entry for entry in started.servers}
    found = {}
    for each in sorted(files.rendering.servers, key=lambda each: each.server.name):
        name = each.server.name
        if body := files.lookup.get(MCP_SERVER, *each.key):
            # The address of a stdio server is a stand-in.
            facts: tuple[views.Fact, ...] = _STDIO if name in stdio else ()
            facts += tuple(
                fact
                for fact in shared_views.facts(body)
                if not (name in stdio and fact.label in ("Address", "Transport"))
            )
            found[name] = Server(files.namespace, MCPServer.parse(body), entries[name], facts)
    return found


def agents_of(files: Rendered, servers: Collection[str]) -> Iterator[views.Agent]:
    for agent in files.rendering.agents:
        name, namespace = agent.entry.name, files.namespace
        conditions = status.of_agent(AgentStatus(), 1, agent, {}).conditions
        available = next(each for each in conditions if each.type == AVAILABLE)
        body = files.lookup.get(AGENT, namespace, name) or {}
        yield views.Agent(
            namespace=namespace,
            name=name,
            health="ok" if available.status == "True" else "failure",
            message=shared_views.sentence(available.message),
            description=visible(Agent.parse(body).spec.description, limit=2000),
            servers=tuple(
                f"{namespace}/{server}"
                for server in selections.servers_of(agent.entry)
                if server in servers
            ),
        )


def _tool(grant: Grant, definition: Json) -> views.Tool:
    fields = msgspec.json.decode(json.dumps(definition), type=Fields)
    problem = grant.refusal(Tool(definition["name"], fields, False))
    return shared_views.tool(definition, server=grant.server.name, problem=problem)
