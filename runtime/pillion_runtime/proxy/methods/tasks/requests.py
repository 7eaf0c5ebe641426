"""`tasks/get`, `tasks/update` and `tasks/cancel`."""

from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import pipeline
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.calls.mcp_source import MCP_SERVERS
from pillion_runtime.proxy.calls.routed import RoutedCall
from pillion_runtime.proxy.calls.stages import capacity
from pillion_runtime.proxy.calls.tasks import ids, ownership
from pillion_runtime.proxy.calls.tasks.task import Task
from pillion_runtime.proxy.methods.tasks import states
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.telemetry import tracing


async def answer(registry: ServerRegistry, call: Call) -> Fields:
    require_extension(call)
    identifier = call.text("taskId")
    if (task := find(registry, call, identifier)) is None:
        raise _unknown(identifier)
    params = {name: call.params[name] for name in call.params.keys() & {"inputResponses"}}
    try:
        result = await capacity.stage(
            lambda _: task.ask(call.method, params, call.http.allowance), task.call
        )
    except ServerError as error:
        raise failures.as_rpc_error(task.call.account, error) from None
    except UnknownTool:
        raise _unknown(identifier, " (this pod may no longer use its tool)") from None
    except RpcError as error:
        raise states.shown_error(task.call, error) from None
    if call.method != protocol.TASK_GET:
        return {"resultType": revisions.COMPLETE}
    state = await states.shown(registry, task.call, identifier, result)
    return {**state, "resultType": revisions.COMPLETE}


def require_extension(call: Call) -> None:
    if not call.caller.has_tasks:
        raise RpcError(
            protocol.MISSING_CAPABILITY,
            f"The request must declare the extension {protocol.TASKS_EXTENSION}",
            {"requiredCapabilities": revisions.with_tasks({})},
        )


def find(registry: ServerRegistry, call: Call, identifier: str) -> Task | None:
    """The task, if the id is one that the proxy gave to this caller."""
    server = registry.servers.get(ids.server_of(identifier))
    if server is None or (reference := ownership.unseal(call, server, identifier)) is None:
        return None
    account, trace = server.account_for(call), tracing.headers_of(call.http.headers)
    routed = RoutedCall(call, server, account, MCP_SERVERS, {}, reference.tool_name, trace)
    return Task(routed, pipeline.follow_up(), reference)


def _unknown(identifier: str, why: str = "") -> RpcError:
    return RpcError(wire.INVALID_PARAMS, f"Unknown task: {visible(identifier, limit=200)}{why}")
