"""Shows a call in its Query's status, with the approval that it may be waiting for."""

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    def awaited_approval() -> str | None:
        return call.approval.name if call.approval and not call.approval.decided_at else None

    assert call.server.scope.query
    with call.server.scope.query.calling(call.tool_name or "", awaited_approval):
        return await rest(call)
