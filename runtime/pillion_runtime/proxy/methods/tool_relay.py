"""Finds a tool's server, and hands the call to the pipeline."""

from pillion_core.client import listing
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import pipeline
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.calls.mcp_source import MCP_SERVERS
from pillion_runtime.proxy.calls.routed import ToolSource
from pillion_runtime.proxy.methods import catalogs, resources
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server


async def answer(registry: ServerRegistry, call: Call, name: str) -> Fields:
    server = await catalogs.owner(registry, call, listing.TOOLS, name)
    if server is None:
        raise UnknownTool(name, _why_withheld(registry, call, name))
    params: dict[str, object] = {**call.params, "arguments": call.arguments}
    result = await pipeline.relay(call, server, params, tool_name=name, source=_source(server))
    resources.remember_links(registry, call, server, result)
    return result


def _source(server: Server) -> ToolSource:
    if server.grant.server.tool is None:
        return MCP_SERVERS
    from pillion_runtime.proxy.calls.declared.source import DECLARED_TOOLS

    return DECLARED_TOOLS


def _why_withheld(registry: ServerRegistry, call: Call, name: str) -> str:
    grants = registry.plan.grants if registry.plan else {}
    for server in registry.owners(call.caller, name):
        if server in grants and (reason := grants[server].server.withheld):
            return f" (server {server} is withheld: {reason})"
    return ""
