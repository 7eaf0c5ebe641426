"""Waits for a newer token, once, when the server rejects the one that a call was sent with."""

from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import Unauthorized
from pillion_runtime.proxy.calls.errors import Outdated
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    target = call.account.target
    try:
        return await rest(call)
    except Unauthorized:
        if target.token is None or call.has_renewed_token:
            raise
        call.has_renewed_token = True
        if not await call.account.credentials.renew(target.token):
            raise
    raise Outdated("its token was renewed")
