"""Serves modern clients. That era has no sessions, so one process answers all of them.

Many servers speak it only because their SDK does, and still keep state for what they take to be
their one client. So unless the bridge is shared, a client that asks is sent to `initialize`.
"""

from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.bridge.endpoints.reply import EVENT_STREAM, Reply
from pillion_runtime.bridge.link import LISTEN
from pillion_runtime.bridge.pool import Pool
from pillion_runtime.proxy.http.exchange import Http, HttpError

VERSION_HEADER = b"mcp-protocol-version"
_STATUSES = {
    wire.METHOD_NOT_FOUND: 404,
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}


async def post(http: Http, message: Message, pool: Pool) -> None:
    if message.method is None:
        raise wire.Malformed(f"A client of {protocol.MODERN} sends no responses")
    if not message.id:
        # The only notification is a cancellation, whose id could be that of another client's call.
        await http.respond(202)
        return
    if message.method == "server/discover" and not pool.prefers_modern:
        raise _use_initialize()
    _check_headers(http, message)
    if message.method == LISTEN and not http.accepts(EVENT_STREAM):
        raise HttpError(406, f"{LISTEN} needs Accept: text/event-stream")
    if (link := await pool.modern_link()) is None:
        raise _use_initialize()
    call = link.send(message, None)
    reply = call.outlet = Reply(http)
    reply.on_gone = call.cancel
    outcome = await call.answer
    if message.method == LISTEN and isinstance(outcome, dict):
        outcome = revisions.notice(outcome, message.id)
    status = _STATUSES.get(outcome.code, 200) if isinstance(outcome, RpcError) else 200
    await reply.finish(None if outcome is None else wire.response(message.id, outcome), status)


def _use_initialize() -> HttpError:
    """Any refusal but a modern one tells a client that the server is of the legacy era."""
    return HttpError(400, "This server has sessions; start one with initialize")


def _check_headers(http: Http, message: Message) -> None:
    """stdio has no headers, so only the bridge can hold them to the body."""
    params = message.params or {}
    meta = wire.read(params, "_meta", Fields) or {}
    if (version := wire.read(meta, protocol.VERSION_KEY, str)) is None:
        raise wire.Malformed(f"params._meta needs {protocol.VERSION_KEY}", wire.INVALID_PARAMS)
    if protocol.CAPABILITIES_KEY not in meta:
        raise wire.Malformed(f"params._meta needs {protocol.CAPABILITIES_KEY}", wire.INVALID_PARAMS)
    expected = {VERSION_HEADER: version, b"mcp-method": message.method}
    key = protocol.name_key(message.method, has_header=b"mcp-name" in http.headers)
    if key and (name := wire.read(params, key, str)):
        expected[b"mcp-name"] = name
    for header, value in expected.items():
        if protocol.from_header(http.header(header)) != value:
            problem = f"The header {header.decode()} does not match the body"
            raise wire.Malformed(problem, protocol.HEADER_MISMATCH)
