"""Cuts a result that is longer than its server's `maxCharacters`, and keeps the rest."""

from collections.abc import Hashable

from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.paging import results
from pillion_runtime.proxy.paging.store import Kept
from pillion_runtime.proxy.paging.text import Text


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    return cut(call, await rest(call))


def cut(call: RoutedCall, result: Fields) -> Fields:
    """The result or its first part. It also takes a result that came later, as a task's does."""
    server, limit = call.server, call.server.grant.server.max_characters

    def keep(text: Text) -> str:
        reader = reader_of(call.original, server.name)
        kept = Kept(text, reader, server.name, call.tool, call.tool_name)
        return server.sidecar.results.add(kept)

    return results.cut(result, limit, keep) if limit else result


def reader_of(call: Call, server: str) -> Hashable:
    """A conversation is one client's and one user's. Runs that share one differ by credentials."""
    return call.conversation, call.overrides.get(server)
