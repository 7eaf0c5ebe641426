"""arkonis's two routes, which take and give plain JSON with no session or envelope."""

from pillion_core.client.request import NOBODY
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_runtime.proxy.caller import Call, Caller, meta_of
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.http.running import Work
from pillion_runtime.proxy.methods import dispatch
from pillion_runtime.proxy.policy.overrides import OverrideRefused
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.user import UserRefused


async def post(
    registry: ServerRegistry, http: Http, route: str | None, method: str, body: bytes
) -> None:
    body = wire.checked_json(body.strip() or b"{}")
    message = Message(method=method, params=wire.strict_object(body, "The body"))
    caller = Caller(route, protocol.LEGACY[-1], {})
    if method == "tools/call" and wire.read(message.params or {}, "name", str) is None:
        raise wire.Malformed('The body must be {"name": ..., "arguments": {...}}')
    work = Work()
    http.gone().add_done_callback(lambda _: work.cancel())
    meta, conversations = meta_of(message), registry.conversations
    outcome = await work.outcome(
        lambda: dispatch.answer(
            registry, Call.of(caller, message, meta, http, NOBODY, conversations)
        )
    )
    if isinstance(outcome, RpcError):
        failure = {"content": [{"type": "text", "text": outcome.message}], "isError": True}
        response = wire.encode({**failure, "error": outcome.body()})
        await http.respond(_status(registry, method, outcome), wire.one_line(response))
    elif outcome is not None:
        await http.respond(200, wire.one_line(wire.encode(outcome)))


def _status(registry: ServerRegistry, method: str, error: RpcError) -> int:
    if isinstance(error, UnknownTool):
        return 404
    if isinstance(error, OverrideRefused):
        return 400
    if isinstance(error, UserRefused):
        return 503 if error.may_pass else 401
    # A server's own error about a call is for the model to read, like any failed call.
    return 200 if method == "tools/call" and registry.plan is not None else 503
