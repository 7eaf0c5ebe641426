"""A task's state as its client may see it. A result in it meets the policy of a plain one."""

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy.calls.routed import RoutedCall
from pillion_runtime.proxy.calls.stages import filters, paging
from pillion_runtime.proxy.methods import resources
from pillion_runtime.proxy.policy import results
from pillion_runtime.proxy.servers.registry import ServerRegistry


async def shown(
    registry: ServerRegistry, call: RoutedCall, identifier: str, state: Fields
) -> Fields:
    visible = results.of_task(state) if call.terms.filters else dict(state)
    visible["taskId"] = wire.raw(identifier)
    visible.pop("resultType", None)
    if (result := wire.read_object(state, "result")) is not None:
        envelope = {name: result[name] for name in result.keys() & {"resultType"}}
        result = paging.cut(call, await _filtered(call, result))
        resources.remember_links(registry, call.original, call.server, result)
        visible["result"] = wire.raw({**result, **envelope})
    if call.terms.filters and (error := wire.read_object(state, "error")):
        visible["error"] = wire.raw(shown_error(call, Message(error=error).failure()).body())
    return visible


def shown_error(call: RoutedCall, error: RpcError) -> RpcError:
    if call.terms.filters:
        results.clean(error)
    return error


async def _filtered(call: RoutedCall, result: Fields) -> Fields:
    async def ready(_: RoutedCall) -> Fields:
        return result

    return await filters.stage(ready, call) if call.terms.filters else result
