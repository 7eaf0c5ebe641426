"""The stages that a relayed request passes, outermost first. A new stage is one line here."""

from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from importlib import import_module

from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import answers, stages
from pillion_runtime.proxy.calls.errors import TermsChanged
from pillion_runtime.proxy.calls.mcp_source import MCP_SERVERS
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall, Stage, ToolSource
from pillion_runtime.proxy.calls.stages import authorize
from pillion_runtime.proxy.policy.terms import Terms
from pillion_runtime.proxy.servers.server import Server
from pillion_runtime.proxy.telemetry import tracing

# How often a call starts again from its arguments, because its terms changed before it was sent.
_MAX_RECHECKS = 4


def _outer_stages(is_per_user: bool) -> Iterable[Stage]:
    """The stages up to finding the tool."""
    yield _stage("observe")
    yield _stage("capacity")
    yield _stage("deadline")
    if is_per_user:
        yield _stage("login")
    yield authorize.First(_chain([_stage("retry"), _stage("credentials")], authorize.look_up))


def _inner_stages(server: Server, method: str, terms: Terms) -> Iterable[Stage]:
    """The stages that this config, this method and this tool have a use for."""
    grant, is_for_query = server.grant, method == "tools/call" and server.scope.query is not None
    if is_for_query:
        yield _stage("query_step")
    if method == "tools/call" and grant.server.max_characters:
        yield _stage("paging")
    yield from map(_stage, terms.stages)
    if method == "tools/call":
        # Calls are counted even with no limit, so that a new one knows those in flight.
        yield _stage("limits")
    if is_for_query:
        yield _stage("query_write")
    yield _stage("input_rounds")
    yield from _attempt_stages()
    if grant.server.sessions == "perClient":
        yield _stage("lost_state")


def _attempt_stages() -> Iterable[Stage]:
    """The stages that bring a request to its server."""
    yield _stage("retry")
    yield _stage("credentials")
    yield _stage("connect")
    yield authorize.again


async def relay(
    original: Call,
    server: Server,
    params: dict[str, object],
    *,
    tool_name: str | None = None,
    source: ToolSource = MCP_SERVERS,
    is_app_page: bool = False,
) -> Fields:
    """The result, in the caller's revision. Raises only `RpcError`."""
    account, trace = server.account_for(original), tracing.headers_of(original.http.headers)
    call = RoutedCall(original, server, account, source, params, tool_name, trace)
    call.is_app_page = is_app_page
    try:
        return answers.of_result(call, await _outer(server.is_per_user)(call))
    except ServerError as error:
        return answers.of_failure(call, error)
    except RpcError as error:
        raise answers.of_rpc_error(call, error) from None


@cache
def follow_up() -> Handler:
    """The way of a request about a task. It is authorized as its tool is, but is no call of it."""
    return _chain(_attempt_stages(), _send)


@cache
def _outer(is_per_user: bool) -> Handler:
    return _chain(_outer_stages(is_per_user), _on_current_terms)


async def _on_current_terms(call: RoutedCall) -> Fields:
    for _ in range(_MAX_RECHECKS):
        try:
            return await _inner(call)
        except TermsChanged:
            call.params["arguments"], call.hold = call.original.arguments, None
    return await _inner(call)


def _inner(call: RoutedCall) -> Awaitable[Fields]:
    server, method = call.server, call.original.method
    terms = call.terms = call.offered
    chain: Handler | None = server.pipelines.get((method, terms.stages))
    if chain is None:
        used = _inner_stages(server, method, terms)
        chain = server.pipelines[method, terms.stages] = _chain(used, _send)
    return chain(call)


def _stage(name: str) -> Stage:
    """The `stage` of that module. It is imported here, so that an unused one takes no memory."""
    stage: Stage = import_module(f"{stages.__name__}.{name}").stage
    return stage


def _send(call: RoutedCall) -> Awaitable[Fields]:
    return call.source.send(call)


def _chain(used: Iterable[Stage], last: Callable[[RoutedCall], Awaitable[Fields]]) -> Handler:
    for stage in reversed([*used]):
        last = partial(stage, last)
    return last
