"""`tools/call`: gives the call to one of the proxy's own tools, or has it relayed."""

from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import own_tool, tool_search, unrouted
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.methods import own_tools, tool_relay
from pillion_runtime.proxy.servers.registry import ServerRegistry


async def answer(registry: ServerRegistry, call: Call) -> Fields:
    try:
        return await unrouted.logged(registry, call, _answer)
    except own_tool.Mistake as mistake:
        failure = {**own_tool.content(mistake.message), "isError": wire.raw(True)}
        return revisions.result(failure, call.method, call.caller.version)


async def _answer(registry: ServerRegistry, call: Call) -> Fields:
    await registry.admit(call)
    name = call.text("name")
    if not wire.is_object(call.arguments):
        raise RpcError(wire.INVALID_PARAMS, "The arguments of a tool call must be an object")
    if own := own_tools.named(registry, call, name):
        return revisions.result(await own.answer(registry, call), call.method, call.caller.version)
    try:
        return await tool_relay.answer(registry, call, name)
    except UnknownTool as error:
        if tool_search.is_on(call, registry.settings):
            from pillion_runtime.proxy.methods.search import suggestions

            error.message += await suggestions.advice(registry, call, name)
        raise
