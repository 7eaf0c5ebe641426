"""Passes a tool's result through its jq filters. What they remove is nowhere in the answer."""

from pillion_core.expressions.errors import ExpressionError, OverLimit
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy.calls import expressions
from pillion_runtime.proxy.calls.errors import Rejected
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import results


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    try:
        result = await rest(call)
    except RpcError as error:
        if not isinstance(error, Rejected):
            results.clean(error)
        raise
    if unfinished := results.unfinished(result):
        return unfinished
    parts = results.split(result)
    try:
        outputs = await expressions.filtered(call.terms.filters, parts.json) if parts.json else []
    except ExpressionError as error:
        # The messages of jq quote the data that it failed on.
        cause = str(error) if isinstance(error, OverLimit) else "it does not fit this result"
        outcome = "failed" if wire.read(result, "isError", bool) else "ran"
        text = (
            f"{call.server.grant.server.label}: the call {outcome}, but its result is withheld, "
            f"because the tool's filter failed: {cause}"
        )
        return {"content": wire.raw([{"type": "text", "text": text}]), "isError": wire.raw(True)}
    return results.rebuilt(result, parts, outputs)
