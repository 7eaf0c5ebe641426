"""Logs and counts the tool calls that end before the pipeline, which accounts for all others."""

import time
from collections.abc import Awaitable, Callable, Iterable

from pillion_core.client.request import NOBODY, Peer
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy.caller import Call, Caller, meta_of
from pillion_runtime.proxy.calls import audit
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.telemetry import call_log
from pillion_runtime.proxy.telemetry.call_log import Outcome
from pillion_runtime.proxy.telemetry.metrics import ServerMetrics

# A name that a caller made up must not become a label.
_NO_SERVER = ServerMetrics("")


async def logged(
    registry: ServerRegistry,
    call: Call,
    answer: Callable[[ServerRegistry, Call], Awaitable[Fields]],
) -> Fields:
    """Answers a tool call, and sees to it that the call gets one line."""
    outcome: Outcome = "cancelled"
    started, reason = time.monotonic(), None
    try:
        result = await answer(registry, call)
        if not call.is_logged:
            outcome = audit.outcome_of(result)
        return result
    except Exception as error:
        outcome = "refused" if isinstance(error, RpcError) else "failed"
        reason = audit.reason_of(error)
        raise
    finally:
        if not call.is_logged:
            _account(registry, call, outcome, time.monotonic() - started, reason)


def call_of(
    registry: ServerRegistry,
    caller: Caller,
    message: Message,
    http: Http,
    peer: Peer,
    meta: Fields | None = None,
) -> Call:
    """The message as a call. `meta` is its `_meta`, if that has been read already."""
    try:
        meta = meta_of(message) if meta is None else meta
        return Call.of(caller, message, meta, http, peer, registry.conversations)
    except RpcError as error:
        turned_away(registry, http, caller.route, [message], error)
        raise


def turned_away(
    registry: ServerRegistry,
    http: Http,
    route: str | None,
    messages: Iterable[Message],
    error: RpcError,
) -> None:
    """Gives a line to each tool call among messages that were refused before they became calls."""
    caller, nobodys = Caller(route, protocol.MODERN, {}), registry.conversations.anonymous
    for message in messages:
        if message.method == "tools/call":
            params = message.params or {}
            call = Call(caller, message.method, params, {}, {}, nobodys, http, NOBODY)
            _account(registry, call, "refused", 0.0, audit.reason_of(error))


def _account(
    registry: ServerRegistry, call: Call, outcome: Outcome, seconds: float, reason: str | None
) -> None:
    tool, route = wire.read(call.params, "name", str), call.caller.route
    owner = next(reversed(registry.owners(call.caller, tool or "")), None)
    grant = registry.plan.grants.get(owner) if registry.plan and owner else None
    server = registry.servers.get(owner or "")
    if grant and tool:
        tool = audit.own_name(grant, server.accounts if server else (), route, tool)
    line = audit.line(call, owner if grant else None, tool, outcome, 0, seconds, reason)
    is_audited = grant is not None and grant.server.audit_arguments != "none"
    if grant and is_audited:
        from pillion_runtime.proxy.calls import audited_arguments

        redactors = registry.sidecar.network.redactors.values()
        audited_arguments.add(line, call, grant, call.arguments, redactors)
    call_log.write(line, registry.scope.log_ending, is_audited=is_audited)
    (server.metrics if server else _NO_SERVER).count_call(outcome, seconds)
