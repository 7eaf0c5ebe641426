"""Counts a request against its own server, so that a stuck one leaves room for the others."""

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    slots, http, everything = call.server.slots, call.original.http, call.server.sidecar.running
    if not slots.take(http):
        raise Refused(
            f"this pod may have {slots.most} calls to it in flight, "
            f"of {slots.most_bytes >> 20} MiB together"
        )
    call.account.calls += 1
    try:
        # No server gets more slots than are left, so any number of stuck ones leave some.
        if len(slots) > everything.free and not everything.evict():
            raise Refused("this pod has many calls in flight, and keeps the rest for other servers")
        return await rest(call)
    finally:
        call.account.calls -= 1
        slots.release(http)
