"""The only place where a relayed request is sent again. The stages within report what happened."""

import asyncio
import random
import time
from collections import Counter

from pillion_core import conventions
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import (
    ConnectFailed,
    HttpStatus,
    ServerError,
    SessionLost,
    StaleSchema,
)
from pillion_runtime.proxy.calls.errors import Outdated, Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import retry
from pillion_runtime.proxy.servers.health import TRIAL_SECONDS

# After these the request certainly did not run, and the cause has been put right. So it is sent
# again at once and without using an attempt, up to this many times.
_FREE_REPEATS: dict[type, int] = {SessionLost: 2, StaleSchema: 1, Outdated: 4}


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    started, repeats = time.monotonic(), None
    if call.is_trial is None:
        _fail_fast(call, started)
    while True:
        call.is_sent = False
        try:
            return await rest(call)
        except ServerError as error:
            repeats = repeats or Counter[type]()
            repeats[type(error)] += 1
            if repeats[type(error)] <= _FREE_REPEATS.get(type(error), 0):
                continue
            if (pause := _pause(call, error, started)) is None:
                raise
            if error.may_have_run:
                call.notes[conventions.REPEATED_META] = (
                    f"the call was tried again after {error}, and that earlier attempt may have "
                    "run too"
                )
        call.attempts += 1
        call.is_sent = False
        if not call.server.shared.is_closed and call.tool_name is not None:
            call.server.metrics.count_retry("transient_error")
        await asyncio.sleep(pause)


def _fail_fast(call: RoutedCall, now: float) -> None:
    health = call.account.health
    call.is_trial = health.fast_failure is not None
    if call.is_trial and not health.admits(now):
        raise Refused(
            f"failing fast, as it was unreachable just now ({health.fast_failure}); "
            f"it is tried again every {TRIAL_SECONDS:g} s"
        )


def _pause(call: RoutedCall, error: ServerError, started: float) -> float | None:
    """The wait before the next attempt, or None if there is to be none."""
    # A person has approved one run, whatever the retry policy says.
    if call.approval and error.may_have_run:
        return None
    header = error.retry_after if isinstance(error, HttpStatus) else None
    asked = retry.retry_after(header, time.time())
    is_unsafe = call.tool is not None and call.tool.is_unsafe_write
    policy, limits = call.server.grant.server.retry_policy, call.server.sidecar.settings.retry
    if not retry.is_transient(error, policy, is_unsafe=is_unsafe, is_invited=asked is not None):
        return None
    pause = retry.delay(call.attempts, random.random(), asked or 0.0)
    call.is_exhausted = (
        call.attempts >= limits.attempts
        or time.monotonic() + pause > min(started + limits.budget_seconds, call.deadline)
        or (bool(call.is_trial) and isinstance(error, ConnectFailed))
    )
    return None if call.is_exhausted else pause
