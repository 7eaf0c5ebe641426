"""Decides from a call's arguments whether it must wait for approval."""

from pillion_core.mcp import patterns
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import gates


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    assert call.tool
    grant, name = call.server.grant, call.tool.name
    closed = [
        gate
        for gate in (*grant.server.tools.gates, *grant.gates)
        if any(
            patterns.matches(p, call.server.name, name, grant.max_name_length) for p in gate.tools
        )
    ]
    call.hold = gates.strictest(closed, call.original.arguments)
    return await rest(call)
