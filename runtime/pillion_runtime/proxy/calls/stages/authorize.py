"""Holds a call to the pod's grant: when it arrives, and again before each attempt.

The config can change while a call is queued, is backing off or waits for a connection.
"""

from pillion_core.mcp import param_headers, protocol
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.calls import tool_search
from pillion_runtime.proxy.calls.errors import Refused, Rejected, TermsChanged, UnknownTool
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import overrides


class First:
    """The check on arrival. It has no retry stage around it, so it is given one for its look-up."""

    def __init__(self, patient_look_up: Handler) -> None:
        self._look_up = patient_look_up

    async def __call__(self, rest: Handler, call: RoutedCall) -> Fields:
        if not _is_authorized(call):
            await self._look_up(call)
        if call.tool and call.tool.mirrored and call.original.caller.is_modern:
            _check_param_headers(call, call.tool)
        return await rest(call)


async def again(rest: Handler, call: RoutedCall) -> Fields:
    if not _is_authorized(call):
        await look_up(call)
    if call.offered is not call.terms and call.offered != call.terms:
        raise TermsChanged("the call was not sent, because its tool's policy kept changing")
    return await rest(call)


async def look_up(call: RoutedCall) -> Fields:
    """Asks the source for the call's tool, and refuses the call if it may not have it."""
    _check_server(call)
    _take(call, await call.source.look_up(call))
    return {}


def _is_authorized(call: RoutedCall) -> bool:
    """Raises if the call is refused. False if that cannot be said without a look-up."""
    _check_server(call)
    if call.tool_name is None:
        return True
    if tool := call.source.find(call):
        _take(call, tool)
    return tool is not None


def _check_server(call: RoutedCall) -> None:
    grant = call.server.grant
    if grant is not call.grant:
        overrides.check(grant.server, call.account.overrides)
        call.grant = grant
    if call.account.is_closed:
        raise Refused("it was taken from this pod's servers")
    if grant.is_restricted and call.tool_name is None and not call.is_app_page:
        raise Refused("this pod may use only its tools")


def _take(call: RoutedCall, tool: Tool | None) -> None:
    grant, name = call.server.grant, call.tool_name or ""
    alias = grant.aliases.get(name)
    # The config can change during a look-up, and with it the tool that a name stands for.
    is_meant = tool is not None and (alias is None or alias.tool == tool.name)
    terms = grant.terms(tool, name if alias else None) if tool and is_meant else None
    if tool is None or terms is None or (tool.is_app_only and not call.original.caller.has_apps):
        raise UnknownTool(name)
    call.tool, call.offered, call.params["name"] = tool, terms, tool.name


def _check_param_headers(call: RoutedCall, tool: Tool) -> None:
    for name, path in tool.mirrored.items():
        if path[0] in call.offered.fixed:
            continue
        sent = call.original.http.header(name.lower().encode())
        # An SDK sends the header only for a tool that it has seen in a list.
        if sent is None and tool_search.is_on(call.original, call.server.sidecar.settings):
            continue
        value = param_headers.argument(call.original.params.get("arguments"), path)
        if not param_headers.agrees(sent, value):
            message = f"The header {name} does not match the argument {'.'.join(path)}"
            raise Rejected(protocol.HEADER_MISMATCH, message)
