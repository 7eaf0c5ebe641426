"""MCP servers as the source of tools: their lists, and the sending of one request."""

from functools import partial

from msgspec import Raw

from pillion_core.client import listing
from pillion_core.client.connection import Connection
from pillion_core.client.request import Request
from pillion_core.mcp import param_headers, protocol, revisions
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError, SessionLost, StaleSchema
from pillion_runtime.proxy.calls.errors import Outdated
from pillion_runtime.proxy.calls.routed import RoutedCall
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.lists import MISS_SECONDS, Lists

# A legacy caller that set no level gets what a legacy server would usually send.
_DEFAULT_LOG_LEVEL = "info"


class McpSource:
    """Finds tools in a server's list, and sends requests on the call's connection."""

    def find(self, call: RoutedCall) -> Tool | None:
        kept = _lists(call).kept.get(listing.TOOLS)
        if kept is None or (call.server.grant.depends_on_definitions and kept.is_stale):
            return None
        return _tool_in(kept.catalog, call)

    async def look_up(self, call: RoutedCall) -> Tool | None:
        if call.account.primary.last_connection is None:
            await call.account.primary.connected()
        lists = _lists(call)
        kept, tool = lists.kept.get(listing.TOOLS), self.find(call)
        if tool is None and (kept is None or kept.age > MISS_SECONDS):
            tool = _tool_in(await lists.fresh(listing.TOOLS), call)
        if tool is None and call.original.caller.route and not call.server.grant.is_restricted:
            # A server may have tools that it does not list.
            return Tool(call.tool_name or "", {}, from_modern=False)
        return tool

    async def send(self, call: RoutedCall) -> Fields:
        session, connection = call.session, call.connection
        assert session
        assert connection
        try:
            return await self._exchange(call, connection)
        except RpcError as error:
            if _needs_modern_era(call, connection, error):
                call.needs_tasks = True
                raise Outdated("it runs the tool only as a task") from None
            return _in_callers_era(call, connection, error)
        except ServerError as error:
            error.before_request |= not call.is_sent
            call.is_sent = error.may_have_run
            if isinstance(error, SessionLost):
                session.drop(connection)
            elif isinstance(error, StaleSchema) and call.tool:
                await _lists(call).fresh(listing.TOOLS)
            raise

    async def _exchange(self, call: RoutedCall, connection: Connection) -> Fields:
        original, caller = call.original, call.original.caller
        request = Request(
            original.method,
            call.params,
            original.meta,
            original.peer,
            original.http.allowance,
            call.trace_headers,
            capabilities=caller.capabilities,
            log_level=caller.log_level or (_DEFAULT_LOG_LEVEL if caller.is_legacy else None),
            before_send=partial(leave, call),
        )
        if protocol.TASKS_EXTENSION in connection.extensions and _is_polled_for(call):
            request.capabilities = revisions.with_tasks(caller.capabilities)
        if call.tool and call.tool.mirrored:
            arguments = call.params["arguments"]
            assert isinstance(arguments, Raw)
            request.param_headers = param_headers.derive(call.tool.mirrored, arguments)
        return await connection.request(request)


class Subscribing(McpSource):
    """Subscribes the caller to resources. The server is asked only for those that are new."""

    def __init__(self, uris: list[str]) -> None:
        self._uris = uris

    async def _exchange(self, call: RoutedCall, connection: Connection) -> Fields:
        assert call.session
        leave(call)
        await call.session.notices.subscribe(call.original.caller, self._uris, connection)
        return {}


MCP_SERVERS = McpSource()


def leave(call: RoutedCall) -> None:
    """Runs when a socket is at hand. The wait for it can be long enough for a new config."""
    is_current = call.session and call.session.connection is call.connection
    if call.server.grant is not call.grant or not is_current:
        raise Outdated("its configuration or its session kept changing before the call was sent")
    call.is_sent = True


def _in_callers_era(call: RoutedCall, connection: Connection, error: RpcError) -> Fields:
    """Raises the server's error, unless the caller's era says the same with a result."""
    caller, method, params = call.original.caller, call.original.method, call.original.params
    may_ask = caller.is_modern and not connection.is_modern and method in protocol.INTERRUPTIBLE
    if may_ask and (asked := revisions.as_input_required(error, params, caller.capabilities)):
        return asked
    raise revisions.error(error, method, caller.version, connection.is_modern) from None


def _is_polled_for(call: RoutedCall) -> bool:
    """On a server's own route, a modern client negotiates with the server, as the protocol asks."""
    caller = call.original.caller
    return call.tool is not None and not (caller.is_modern and caller.route)


def _needs_modern_era(call: RoutedCall, connection: Connection, error: RpcError) -> bool:
    """Whether a server of both eras has refused, in the legacy one, a tool that must be a task."""
    if connection.is_modern or call.needs_tasks or not revisions.demands_tasks(error):
        return False
    primary = call.account.primary.last_connection
    return primary is not None and primary.is_modern


def _lists(call: RoutedCall) -> Lists:
    return call.account.lister(call.original, listing.TOOLS).lists


def _tool_in(catalog: Catalog, call: RoutedCall) -> Tool | None:
    name = call.tool_name or ""
    if alias := call.server.grant.aliases.get(name):
        return catalog.tools.get(alias.tool)
    return catalog.tools.get(
        name if call.original.caller.route else catalog.own_names.get(name, "")
    )
