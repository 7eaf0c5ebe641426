"""Tells a caller when the server session that it had written to is gone.

Its next write is refused once, since it could land on other data than the caller chose. A read is
sent, and carries a note.
"""

import time

from pillion_core import conventions
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.errors import StateLost
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall

_LOSS = (
    "the session's state was lost, because the session has ended and a new one has begun; "
    "whatever earlier calls chose or opened in it must be set up again"
)


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    if call.needs_tasks:
        # It takes a modern connection, whose epoch says nothing about the caller's session.
        return await rest(call)
    session, connection, conversation = call.session, call.connection, call.original.conversation
    assert session
    assert connection
    epoch, arrived = session.epoch, call.original.http.arrived
    footprint = conversation.footprints.get(call.account.key)
    if call.tool is None or call.tool.is_read_only:
        if footprint and footprint.needs_note(epoch, arrived):
            call.notes[conventions.STATE_LOST_META] = _LOSS
            result = await rest(call)
            # Only in a tool's result does a model read the note.
            if call.tool:
                footprint.noted(time.monotonic())
            return result
        return await rest(call)
    if footprint and not footprint.admits_write(epoch, arrived, time.monotonic()):
        call.notes[conventions.STATE_LOST_META] = ""
        raise StateLost(f"the call did not run: {_LOSS}")
    try:
        return await rest(call)
    finally:
        if call.is_sent and connection.transport.has_session:
            conversation.wrote(call.account.key, epoch)
            session.holds_state |= session.connection is connection
