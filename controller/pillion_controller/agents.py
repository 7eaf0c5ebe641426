"""Turns an Agent into its tools and headers. Whatever is in doubt is left out, with the reason."""

from collections.abc import Iterator
from dataclasses import dataclass

from pillion_controller import resolve
from pillion_controller.hooks import Failure
from pillion_controller.kinds import TOOL, Json
from pillion_controller.lookup import Lookup, Unresolved
from pillion_controller.resources.agent import Agent, AgentSpec, AgentTool
from pillion_controller.resources.base import InvalidError
from pillion_controller.resources.tool import Tool
from pillion_controller.scope import Entry, NotShared, Scope
from pillion_controller.tools import generator
from pillion_core import config, headers, server_list
from pillion_core.text import visible

# Reasons that, in files, may only mean that the object is elsewhere.
TOOL_NOT_FOUND = "ToolNotFound"
TOOL_WITHHELD = "ToolWithheld"


@dataclass(frozen=True)
class ResolvedAgent:
    entry: config.Agent
    failures: tuple[Failure, ...] = ()
    ignored_fields: tuple[str, ...] = ()


class _LeftOut(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.failure = Failure(reason, message)


def agent(body: Json, scope: Scope, lookup: Lookup) -> ResolvedAgent:
    name = body["metadata"]["name"]
    try:
        spec = Agent.parse(body).spec
    except InvalidError as error:
        failure = Failure("InvalidSpec", str(error))
        return ResolvedAgent(config.Agent(name, withheld=f"Agent {name}: {error}"), (failure,))

    failures: list[Failure] = []
    tools, unserved = _tools(spec, scope, lookup, failures)
    given = {}
    for server in dict.fromkeys(tool.server for tool in tools):
        try:
            given[server] = _headers(spec, scope.entries[server], scope.namespace, lookup)
        except Unresolved as error:
            message = f'the tools of server "{server}" are withheld: {error}'
            failures.append(Failure("OverrideUnresolved", message))
    entry = config.Agent(
        name,
        prompt=spec.prompt,
        tools=tuple(tool for tool in tools if tool.server in given),
        headers={server: values for server, values in given.items() if values},
        secret_headers=resolve.secret_names(
            (header for override in spec.overrides for header in override.headers),
            {header for values in given.values() for header in values},
        ),
        mcp_servers=tuple(_inline_servers(spec, set(given), failures)),
        problems=(*(failure.message for failure in failures), *unserved.values()),
    )
    return ResolvedAgent(entry, tuple(failures), (*_ignored_fields(spec), *unserved))


def _tools(
    spec: AgentSpec, scope: Scope, lookup: Lookup, failures: list[Failure]
) -> tuple[list[config.ToolRef], dict[str, str]]:
    """The tools to serve and, by field, a sentence for each entry of a type that is not mcp."""
    tools: dict[config.ToolRef, None] = {}
    restricted, unserved = set(), {}
    for index, wanted in enumerate(spec.tools):
        label = f'Tool "{visible(wanted.name)}"'
        restriction = _restriction(wanted)
        if restriction:
            message = f"{label} is withheld, since Pillion cannot honour {restriction}; remove it"
            failures.append(Failure(TOOL_WITHHELD, message))
        try:
            tool = _bind(wanted, scope, lookup)
        except _LeftOut as error:
            if not restriction:
                failures.append(Failure(error.failure.reason, f"{label}{error.failure.message}"))
            continue
        if tool is None:
            unserved[f"tools[{index}]"] = f"{label} is left out, since Pillion serves only type mcp"
        elif restriction:
            restricted.add(tool)
        else:
            tools[tool] = None
    # A second entry for the same tool does not lift the first one's restriction.
    return [tool for tool in tools if tool not in restricted], unserved


def _restriction(wanted: AgentTool) -> str | None:
    if wanted.approval and wanted.approval.required:
        return "approval.required"
    return None if wanted.partial is None else "partial"


def _bind(wanted: AgentTool, scope: Scope, lookup: Lookup) -> config.ToolRef | None:
    if wanted.type not in ("mcp", "custom"):
        return None
    # With `partial`, the entry's name may be a new one for the Tool that `partial.name` names.
    name = str((wanted.partial or {}).get("name") or wanted.name).strip()
    body = lookup.get(TOOL, scope.namespace, name)
    if body is None:
        raise _LeftOut(
            TOOL_NOT_FOUND,
            f" is not in namespace {scope.namespace}; create it, or see `kubectl get tools`",
        )
    try:
        spec = Tool.parse(body).spec
        if spec.type != "mcp" or spec.mcp is None:
            if wanted.type == "custom":
                return None
            raise _LeftOut("ToolTypeMismatch", f" has type {spec.type}, not mcp")
        reference = spec.mcp.mcp_server_ref
        entry = scope.find((reference.namespace or scope.namespace, reference.name))
    except InvalidError as error:
        raise _LeftOut("InvalidSpec", f": {error}") from None
    except NotShared as error:
        raise _LeftOut("ServerNotShared", f": {error}") from None
    except Unresolved as error:
        raise _LeftOut("ServerNotFound", f": {error}") from None
    # Space in a name that a user typed is a slip. In a server's own, it makes another tool.
    bound = spec.mcp.tool_name
    return config.ToolRef(entry.server.name, bound if generator(body) else bound.strip())


def _headers(spec: AgentSpec, entry: Entry, namespace: str, lookup: Lookup) -> dict[str, str]:
    if entry.server.agent_only:
        return {}
    layers = []
    for index, override in enumerate(spec.overrides):
        if override.resource_type != "mcpserver":
            continue
        selector = override.label_selector
        try:
            if not all(requirement.is_sound() for requirement in selector.match_expressions):
                raise Unresolved("labelSelector: In and NotIn need values, and others take none")
            if not selector.matches(entry.labels):
                continue
            layers.append(resolve.header_values(override.headers, namespace, lookup))
            # It could steer the owner's credential to another site behind the same address.
            if entry.key[0] != namespace and any(map(headers.is_routing, layers[-1])):
                raise Unresolved("a routing header cannot be set on another namespace's server")
        except Unresolved as error:
            raise Unresolved(f"overrides[{index}]: {error}") from None
    return headers.merge(*layers)


def _inline_servers(
    spec: AgentSpec, taken: set[str], failures: list[Failure]
) -> Iterator[config.InlineServer]:
    for index, written in enumerate(spec.mcp_servers):
        server = config.InlineServer(written.name.strip(), written.url)
        try:
            server_list.check([server])
            if server.name in taken:
                raise Unresolved(f"the Agent has another server named {server.name!r}; rename it")
        except (server_list.ServerListError, Unresolved) as error:
            failures.append(Failure("InvalidSpec", f"mcpServers[{index}]: {error}"))
        else:
            taken.add(server.name)
            yield server


def _ignored_fields(spec: AgentSpec) -> Iterator[str]:
    unused = {
        "modelRef": spec.model_ref,
        "parameters": spec.parameters,
        "executionEngine": spec.execution_engine,
        "outputSchema": spec.output_schema,
    }
    for index, override in enumerate(spec.overrides):
        if override.resource_type != "mcpserver":
            yield f"overrides[{index}]"
    yield from (field for field, value in unused.items() if value)
    for index, tool in enumerate(spec.tools):
        extras = {"description": tool.description, "functions": tool.functions}
        yield from (f"tools[{index}].{field}" for field, value in extras.items() if value)
