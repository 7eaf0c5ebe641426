"""arkonis's two routes, which take and give plain JSON with no session or envelope."""

from pillion_core.client.connection import NOBODY
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_runtime.proxy import methods
from pillion_runtime.proxy.client import Client, Inbound, meta_of
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.http.running import Work
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.overrides import OverrideRefused
from pillion_runtime.proxy.tool_call import UnknownTool


async def post(hub: Hub, http: Http, route: str | None, method: str, body: bytes) -> None:
    body = wire.checked_json(body.strip() or b"{}")
    message = Message(method=method, params=wire.strict_object(body, "The body"))
    client = Client(route, protocol.LEGACY[-1], {})
    if method == "tools/call" and wire.read(message.params or {}, "name", str) is None:
        raise wire.Malformed('The body must be {"name": ..., "arguments": {...}}')
    work = Work()
    http.gone().add_done_callback(lambda _: work.cancel())
    meta = meta_of(message)
    outcome = await work.outcome(
        lambda: methods.answer(hub, Inbound.of(client, message, meta, http, NOBODY))
    )
    if isinstance(outcome, RpcError):
        failure = {"content": [{"type": "text", "text": outcome.message}], "isError": True}
        response = wire.encode({**failure, "error": outcome.body()})
        await http.respond(_status(hub, method, outcome), wire.one_line(response))
    elif outcome is not None:
        await http.respond(200, wire.one_line(wire.encode(outcome)))


def _status(hub: Hub, method: str, error: RpcError) -> int:
    if isinstance(error, UnknownTool):
        return 404
    if isinstance(error, OverrideRefused):
        return 400
    # A server's own error about a call is for the model to read, like any failed call.
    return 200 if method == "tools/call" and hub.plan is not None else 503
