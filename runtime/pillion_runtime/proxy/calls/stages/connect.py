"""Gives a call the server session of its conversation, connected and at the caller's log level."""

import asyncio

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    original, account = call.original, call.account
    session = account.own.get(original.conversation) or await account.session(original)
    if call.needs_tasks and not (await session.connected()).is_modern:
        session = account.primary
    session.enter(original)
    try:
        if session.notices.is_resting:
            # A server may put its questions about this call on that stream.
            await asyncio.shield(session.notices.wake())
        call.session, call.connection = session, session.connection or await session.connected()
        if original.caller.log_level and (setting := session.ask_for_logs(original.caller)):
            await asyncio.shield(setting)
        return await rest(call)
    finally:
        session.leave(original)
