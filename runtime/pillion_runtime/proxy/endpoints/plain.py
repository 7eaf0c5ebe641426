"""arkonis's two routes, which take and give plain JSON with no session or envelope."""

from pillion_core.client.request import NOBODY
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_runtime.proxy.caller import Caller, meta_of
from pillion_runtime.proxy.calls import unrouted
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.http.running import Work
from pillion_runtime.proxy.methods import dispatch
from pillion_runtime.proxy.policy.overrides import OverrideRefused
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.user import UserRefused


async def post(registry: ServerRegistry, http: Http, route: str | None, method: str) -> None:
    running, message = registry.sidecar.running, Message(method=method)
    try:
        body = wire.checked_json((await http.body()).strip() or b"{}")
        message.params = wire.strict_object(body, "The body")
        if method == "tools/call" and wire.read(message.params, "name", str) is None:
            raise wire.Malformed('The body must be {"name": ..., "arguments": {...}}')
        meta = meta_of(message)
        running.enter(http)
    except RpcError as error:
        unrouted.turned_away(registry, http, route, [message], error)
        raise
    try:
        await _answer(registry, http, Caller(route, protocol.LEGACY[-1], {}), message, meta)
    finally:
        running.leave(http)


async def _answer(
    registry: ServerRegistry, http: Http, caller: Caller, message: Message, meta: wire.Fields
) -> None:
    work = Work()
    http.gone().add_done_callback(lambda _: work.cancel())
    outcome = await work.outcome(
        lambda: dispatch.answer(
            registry, unrouted.call_of(registry, caller, message, http, NOBODY, meta)
        )
    )
    if isinstance(outcome, RpcError):
        failure = {"content": [{"type": "text", "text": outcome.message}], "isError": True}
        response = wire.encode({**failure, "error": outcome.body()})
        await http.respond(_status(registry, message.method, outcome), wire.one_line(response))
    elif outcome is not None:
        await http.respond(200, wire.one_line(wire.encode(outcome)))


def _status(registry: ServerRegistry, method: str | None, error: RpcError) -> int:
    if isinstance(error, UnknownTool):
        return 404
    if isinstance(error, OverrideRefused):
        return 400
    if isinstance(error, UserRefused):
        return 503 if error.may_pass else 401
    # A server's own error about a call is for the model to read, like any failed call.
    return 200 if method == "tools/call" and registry.plan is not None else 503
