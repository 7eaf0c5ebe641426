"""The stages that a relayed request passes, outermost first. A new stage is one line here."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import answers
from pillion_runtime.proxy.calls.mcp_source import MCP_SERVERS
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall, Stage, ToolSource
from pillion_runtime.proxy.calls.stages import (
    authorize,
    capacity,
    connect,
    credentials,
    deadline,
    input_rounds,
    limits,
    lost_state,
    observe,
    retry,
)
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers.server import Server
from pillion_runtime.proxy.telemetry import tracing


def _stages(grant: Grant, method: str) -> Iterable[Stage]:
    """The stages that this config and this method have a use for."""
    yield observe.stage
    yield capacity.stage
    yield deadline.stage
    yield authorize.First(_chain([retry.stage, credentials.stage], authorize.look_up))
    if method == "tools/call":
        # Calls are counted even with no limit, so that a new one knows those in flight.
        yield limits.stage
    yield input_rounds.stage
    yield retry.stage
    yield credentials.stage
    yield connect.stage
    yield authorize.again
    if grant.server.sessions == "perClient":
        yield lost_state.stage


async def relay(
    original: Call,
    server: Server,
    params: dict[str, object],
    *,
    tool_name: str | None = None,
    source: ToolSource = MCP_SERVERS,
) -> Fields:
    """The result, in the caller's revision. Raises only `RpcError`."""
    pipeline: Handler | None = server.pipelines.get(original.method)
    if pipeline is None:
        stages = _stages(server.grant, original.method)
        pipeline = server.pipelines[original.method] = _chain(stages, _send)
    account, trace = server.account(original.overrides), tracing.headers_of(original.http.headers)
    call = RoutedCall(original, server, account, source, params, tool_name, trace)
    try:
        return answers.of_result(call, await pipeline(call))
    except ServerError as error:
        return answers.of_failure(call, error)
    except RpcError as error:
        raise answers.of_rpc_error(call, error) from None


def _send(call: RoutedCall) -> Awaitable[Fields]:
    return call.source.send(call)


def _chain(stages: Iterable[Stage], last: Callable[[RoutedCall], Awaitable[Fields]]) -> Handler:
    for stage in reversed([*stages]):
        last = partial(stage, last)
    return last
