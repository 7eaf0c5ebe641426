"""Puts a Query's call on record before it is sent, unless the tool says that a repeat is harmless.

A Query with such a record is never started over. The stage comes after approval, so that a Query
whose executor dies while a person decides can still go to another.
"""

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    assert call.server.scope.query
    assert call.tool
    if not (call.tool.is_read_only or call.tool.annotations.get("idempotentHint") is True):
        await call.server.scope.query.before_write(call.tool_name or "")
    return await rest(call)
