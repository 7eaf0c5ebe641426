"""Which of the proxy's own tools a request has. Each is loaded when it is first offered."""

from pillion_core import conventions
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import tool_search
from pillion_runtime.proxy.calls.own_tool import OwnTool
from pillion_runtime.proxy.servers.registry import ServerRegistry

_NAMES = frozenset((conventions.SEARCH_TOOL, conventions.CALL_TOOL, conventions.READ_RESULT_TOOL))


def offered(registry: ServerRegistry, call: Call) -> dict[str, OwnTool]:
    """By name. While one is offered, it takes the place of a server's tool of that name."""
    tools = {}
    if tool_search.is_on(call, registry.settings):
        from pillion_runtime.proxy.methods.search import call_tool, search_tools

        tools[conventions.SEARCH_TOOL] = search_tools.TOOL
        tools[conventions.CALL_TOOL] = call_tool.TOOL
    if any(server.grant.server.max_characters for server in registry.in_scope(call.caller)):
        from pillion_runtime.proxy.methods import read_result

        tools[conventions.READ_RESULT_TOOL] = read_result.TOOL
    return tools


def named(registry: ServerRegistry, call: Call, name: str) -> OwnTool | None:
    return offered(registry, call).get(name) if name in _NAMES else None
