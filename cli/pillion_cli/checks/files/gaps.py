"""Stands in for the objects that the files rightly lack, and says which those are."""

from collections.abc import Iterator

from pillion_cli.checks import sources, stand_ins
from pillion_cli.checks.files.given import Given
from pillion_cli.checks.findings import Note, unknown
from pillion_cli.checks.objects import Objects
from pillion_controller.render import scope
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, NAMESPACE, QUERY, TOOL
from pillion_kube.resources.query import Query


def fill(objects: Objects, given: Given, namespace: str) -> Iterator[Note]:
    imported = {(MCP_SERVER, name) for _, name in scope.imports(objects, namespace)[0]}
    for kind, name in given.existing:
        is_own = kind in stand_ins.KINDS and (kind, name) not in imported
        if is_own and not objects.get(kind, namespace, name):
            stand_ins.for_resource(objects, kind, (namespace, name))
    if not objects.get(NAMESPACE, "", namespace):
        objects.stand_in(NAMESPACE, stand_ins.namespace_body(namespace))
    _generated_tools(objects, namespace)
    for owner, name in stand_ins.foreign_servers(objects, namespace):
        is_covered = any(objects.real(kind, owner) for kind in sources.OWN_KINDS)
        if objects.get(MCP_SERVER, owner, name) and not objects.is_stand_in(
            MCP_SERVER, owner, name
        ):
            continue
        if given.has(MCP_SERVER, name) or not is_covered:
            stand_ins.for_shared_server(objects, (owner, name), namespace)
        if not (given.has(MCP_SERVER, name) or is_covered):
            yield unknown(
                f"it uses MCPServer {owner}/{name}, and the files hold nothing of that namespace",
                f"add those files, or see that it is shared and pass --exists mcpserver/{name}",
            ).about(objects.subject(NAMESPACE, "", namespace), "metadata")


def _generated_tools(objects: Objects, namespace: str) -> None:
    """The controller names a server's Tools SERVER-TOOL, once the server has listed them."""
    has_tools = bool(objects.real(TOOL, namespace))
    unlisted = {
        server["metadata"]["name"]
        for server in objects.all(MCP_SERVER, namespace)
        if (server.get("status") or {}).get("toolCount") is None or not has_tools
    }
    wanted = [
        str((entry.partial or {}).get("name") or entry.name).strip()
        for agent in objects.parsed(AGENT, namespace, Agent)
        for entry in agent.spec.tools
        if entry.type in ("mcp", "custom")
    ]
    targets = (query.spec.target for query in objects.parsed(QUERY, namespace, Query))
    wanted += (target.name for target in targets if target and target.type == "tool")
    for name in filter(stand_ins.is_name, wanted):
        starts = (name[:end] for end in range(len(name) - 1, 0, -1) if name[end] == "-")
        server = next((each for each in starts if each in unlisted), None)
        if server and not objects.get(TOOL, namespace, name):
            binding = {"mcpServerRef": {"name": server}, "toolName": name[len(server) + 1 :]}
            spec = {"type": "mcp", "mcp": binding}
            stand_ins.for_resource(objects, TOOL, (namespace, name), spec)
