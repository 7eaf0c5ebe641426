"""Declared tools as a source. All else about their calls is the pipeline's, as for any tool."""

import msgspec
from msgspec import Raw

from pillion_core import conventions, templates
from pillion_core.client.connection import Connection
from pillion_core.client.declared import DeclaredConnection
from pillion_core.mcp import json_shape, wire
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import ConnectFailed
from pillion_runtime.proxy.calls import own_tool
from pillion_runtime.proxy.calls.declared import request
from pillion_runtime.proxy.calls.declared.answer import redacted
from pillion_runtime.proxy.calls.declared.exchange import Exchange
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.mcp_source import McpSource, leave
from pillion_runtime.proxy.calls.routed import RoutedCall

MAX_ARGUMENT_BYTES = templates.MAX_LENGTH
MAX_ARGUMENT_VALUES = 50_000


class DeclaredSource(McpSource):
    """Finds the tool in its entry's list, and makes its HTTP request or answers it here."""

    async def _exchange(self, call: RoutedCall, connection: Connection) -> Fields:
        assert isinstance(connection, DeclaredConnection)
        tool, arguments = call.server.grant.server.tool, _arguments(call)
        assert tool
        if tool.builtin:
            leave(call)
            return _BUILTINS[tool.builtin](arguments, connection)
        first = request.of(call, tool, arguments, connection.origin)
        # Decoded arguments can be many times their size, and the answer may take long.
        del arguments
        try:
            return await Exchange(call, connection).result(first)
        except ConnectFailed:
            connection.doubt()
            raise


def _arguments(call: RoutedCall) -> dict[str, object]:
    given = call.params["arguments"]
    assert isinstance(given, Raw)
    if len(given) > MAX_ARGUMENT_BYTES or json_shape.larger_than(bytes(given), MAX_ARGUMENT_VALUES):
        raise Refused(
            f"the call was not sent: its arguments have more than {MAX_ARGUMENT_BYTES >> 20} MiB "
            f"or {MAX_ARGUMENT_VALUES:,} values"
        )
    try:
        # Rules read the arguments with the same decoder, so what they checked is what is sent.
        return msgspec.json.decode(given, type=dict[str, object])
    except ValueError:
        raise Refused(
            "the call was not sent: its arguments have a number or a character that cannot be read"
        ) from None


def _noop(arguments: dict[str, object], connection: Connection) -> Fields:
    return own_tool.content(redacted(wire.encode(arguments).decode(), connection.origin))


def _terminate(arguments: dict[str, object], connection: Connection) -> Fields:
    if not isinstance(response := arguments.get("response"), str):
        raise Refused('the argument "response" must be given, as a string')
    response = redacted(response, connection.origin)
    meta = {conventions.TERMINATE_META: {"response": response}}
    return {**own_tool.content(response), "_meta": wire.raw(meta)}


_BUILTINS = {"noop": _noop, "terminate": _terminate}
DECLARED_TOOLS = DeclaredSource()
