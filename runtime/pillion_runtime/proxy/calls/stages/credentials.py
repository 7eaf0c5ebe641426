"""Gets a token if one is due, and a newer one, once, when the server rejects that of a call."""

from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import Unauthorized
from pillion_runtime.proxy.calls.errors import Outdated
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    if call.account.credentials.is_due:
        await call.account.credentials.obtain()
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
