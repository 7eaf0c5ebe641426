"""Whether a Query's target can run, and which servers and Model its run can reach."""

from dataclasses import dataclass

from pillion_controller.queries.problems import CannotRun, Provisioning
from pillion_controller.render import agents, selections, tools
from pillion_controller.render.namespaces import Rendering
from pillion_controller.render.scope import Entry
from pillion_core import config
from pillion_core.query_api import TargetType
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.kinds import AGENT, TOOL
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.query import Target


@dataclass(frozen=True)
class Reach:
    """What a run calls, and so what its overrides can apply to."""

    type: TargetType
    servers: tuple[Entry, ...] = ()
    tool: config.ToolRef | None = None


def reach(target: Target, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    find = {"agent": _agent, "model": _model, "tool": _tool}[target.type]
    return find(target.name, namespace, rendering, lookup)


def _agent(name: str, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    resolved = next((each for each in rendering.agents if each.entry.name == name), None)
    if resolved is None or (body := lookup.get(AGENT, namespace, name)) is None:
        raise _missing("Agent", name, namespace)
    if resolved.entry.withheld:
        raise Unresolved(resolved.entry.withheld)
    spec = Agent.parse(body).spec
    if spec.execution_engine:
        raise CannotRun(f"Agent {name}: executionEngine: Pillion has no A2A; remove it")
    if delegate := next((tool for tool in spec.tools if tool.type in ("agent", "team")), None):
        raise CannotRun(f"Agent {name}: Pillion has no Tools of type {delegate.type}; remove those")
    # An answer from an Agent that lacks some of its tools would pass for a whole one.
    if failures := resolved.failures:
        is_starting = all(failure.reason == agents.TOOL_NOT_FOUND for failure in failures)
        problems = "; ".join(failure.message for failure in failures[:3])
        raise (Provisioning if is_starting else Unresolved)(f"Agent {name}: {problems}")
    used = selections.servers_of(resolved.entry)
    inline = {server.name for server in resolved.entry.mcp_servers}
    entries = (each for each in rendering.servers if each.server.name in used)
    return Reach("agent", tuple(each for each in entries if each.server.name not in inline))


def _model(name: str, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    raise _missing("Model", name, namespace)


def _tool(name: str, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    if (body := lookup.get(TOOL, namespace, name)) is None:
        is_likely = any(name.startswith(f"{each.server.name}-") for each in rendering.servers)
        raise (Provisioning if is_likely else Unresolved)(str(_missing("Tool", name, namespace)))
    if body["spec"]["type"] != "mcp":
        raise CannotRun(f"Tool {name}: Pillion has no Tools of type {body['spec']['type']}")
    reference = body["spec"]["mcp"]["mcpServerRef"]
    key = reference.get("namespace") or namespace, reference["name"]
    for entry in rendering.servers:
        if key == entry.key or (
            key == (namespace, entry.server.name) and not entry.server.agent_only
        ):
            if entry.server.withheld:
                raise Unresolved(f"Tool {name}: {entry.server.withheld}")
            return Reach(
                "tool", (entry,), config.ToolRef(entry.server.name, tools.bound_name(body))
            )
    raise Unresolved(
        f"Tool {name}: MCPServer {'/'.join(key)} is not among the namespace's; create or import it"
    )


def _missing(kind: str, name: str, namespace: str) -> Unresolved:
    return Unresolved(f'{kind} "{name}" is not in namespace {namespace}; create it')
