"""Whether a Query's target can run, and which servers and Model its run can reach."""

from dataclasses import dataclass

from pillion_controller.queries.problems import CannotRun, Provisioning
from pillion_controller.render import agents, declared, selections, tools
from pillion_controller.render.models import ResolvedModel
from pillion_controller.render.namespaces import Rendering
from pillion_controller.render.scope import Entry
from pillion_core import config
from pillion_core.query_api import TargetType
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import AGENT, TOOL, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.query import Target


@dataclass(frozen=True)
class Reach:
    """What a run calls, and so what its overrides can apply to."""

    type: TargetType
    servers: tuple[Entry, ...] = ()
    model: ResolvedModel | None = None
    agent: config.Agent | None = None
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
    if any(field.startswith("tools[") for field in resolved.ignored_fields):
        raise CannotRun(f"Agent {name}: Pillion has no Tools of type agent or team; remove those")
    # An answer from an Agent that lacks some of its tools would pass for a whole one.
    if failures := resolved.failures:
        is_starting = all(failure.reason == agents.TOOL_NOT_FOUND for failure in failures)
        problems = "; ".join(failure.message for failure in failures[:3])
        raise (Provisioning if is_starting else Unresolved)(f"Agent {name}: {problems}")
    entry = resolved.entry
    if entry.model is None:
        raise Unresolved(f'Agent {name} has no Model; set its modelRef, or create Model "default"')
    used = set(selections.servers_of(entry)) - {server.name for server in entry.mcp_servers}
    servers = tuple(each for each in rendering.servers if each.server.name in used)
    model = _model(entry.model.name, namespace, rendering, lookup).model
    return Reach("agent", servers, model, entry)


def _model(name: str, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    found = next((each for each in rendering.models if each.entry.name == name), None)
    if found is None:
        raise _missing("Model", name, namespace)
    if found.entry.withheld:
        raise Unresolved(f"Model {name}: {found.entry.withheld}")
    return Reach("model", model=found)


def _tool(name: str, namespace: str, rendering: Rendering, lookup: Lookup) -> Reach:
    if (body := lookup.get(TOOL, namespace, name)) is None:
        # A generated Tool starts with its server's name, and is missing until the first probe.
        is_likely = any(name.startswith(f"{each.server.name}-") for each in rendering.servers)
        raise (Provisioning if is_likely else Unresolved)(str(_missing("Tool", name, namespace)))
    if not tools.is_declared(body) and body["spec"]["type"] != "mcp":
        raise CannotRun(f"Tool {name}: Pillion has no Tools of type {body['spec']['type']}")
    try:
        if tools.is_declared(body):
            declared.server(body, lookup)
            return Reach("tool", tool=declared.reference(name))
        entry = _server(body["spec"]["mcp"]["mcpServerRef"], namespace, rendering)
    except (InvalidError, Unresolved) as error:
        raise Unresolved(f"Tool {name}: {error}") from None
    return Reach("tool", (entry,), tool=config.ToolRef(entry.server.name, tools.bound_name(body)))


def _server(reference: Json, namespace: str, rendering: Rendering) -> Entry:
    key = reference.get("namespace") or namespace, reference["name"]
    for entry in rendering.servers:
        # A Tool may name an imported server without its owner.
        is_imported_as = key == (namespace, entry.server.name) and not entry.server.agent_only
        if key == entry.key or is_imported_as:
            if entry.server.withheld:
                raise Unresolved(entry.server.withheld)
            return entry
    raise Unresolved(f"MCPServer {'/'.join(key)} is not among the namespace's; create or import it")


def _missing(kind: str, name: str, namespace: str) -> Unresolved:
    return Unresolved(f'{kind} "{name}" is not in namespace {namespace}; create it')
