"""Applies `spec.pillion.limits`: waits for a turn, and counts the call against the rate."""

import math
import time

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    limiter = call.server.limiter
    call.is_queued = True
    await limiter.enter()
    call.is_queued = False
    try:
        if wait := limiter.count(time.monotonic()):
            raise Refused(
                f"this pod may make {limiter.limits.calls_per_minute} calls a minute; "
                f"try again in {math.ceil(wait)} s"
            )
        return await rest(call)
    finally:
        limiter.leave()
