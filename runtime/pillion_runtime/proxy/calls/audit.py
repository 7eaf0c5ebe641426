"""Fills in a call's log line, in the same way wherever the call ended."""

from collections.abc import Iterable

from pillion_core.client import listing
from pillion_core.errors import ExpectedError
from pillion_core.mcp import names, revisions, wire
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.telemetry import tracing
from pillion_runtime.proxy.telemetry.call_log import (
    MAX_NAME_LENGTH,
    MAX_REASON_LENGTH,
    Line,
    Outcome,
)

_TRUE = wire.raw(True)
# The claims that name a user in a way that people know, best first.
_NAME_CLAIMS = ("email", "preferred_username", "name")


def line(
    call: Call,
    server: str | None,
    tool: str | None,
    outcome: Outcome,
    attempts: int,
    seconds: float,
    reason: str | None,
) -> Line:
    made = Line(
        server,
        tool and tool[:MAX_NAME_LENGTH],
        outcome,
        attempts,
        int(seconds * 100_000) / 100,
        reason and reason[:MAX_REASON_LENGTH],
        tracing.trace_id(call.meta, call.http.headers),
    )
    if user := call.user:
        made.user, made.user_issuer = user.subject, user.issuer
        for claim in _NAME_CLAIMS:
            if isinstance(name := user.claims.get(claim), str):
                made.user_name = name[:MAX_NAME_LENGTH]
                break
    return made


def outcome_of(result: Fields) -> Outcome:
    if result.get("resultType") == revisions.TASK:
        return "task"
    return "tool_error" if result.get("isError") == _TRUE else "success"


def reason_of(error: Exception) -> str:
    """A bug's text may hold a credential, so it is left out."""
    if isinstance(error, ExpectedError):
        return error.for_log or str(error)
    return "the proxy failed; another line says where"


def listed_tool(accounts: Iterable[Account], route: str | None, name: str) -> Tool | None:
    """The tool of that name in any list at hand, whether or not the pod may use it."""
    for account in accounts:
        if kept := account.primary.lists.kept.get(listing.TOOLS):
            own = name if route else kept.catalog.own_names.get(name, "")
            if tool := kept.catalog.tools.get(own):
                return tool
    return None


def own_name(grant: Grant, accounts: Iterable[Account], route: str | None, name: str) -> str:
    """The server's own name for a tool that the call ended without finding."""
    if alias := grant.aliases.get(name):
        return alias.tool
    if route:
        return name
    if tool := listed_tool(accounts, route, name):
        return tool.name
    prefix = grant.server.name + names.SEPARATOR
    if not name.startswith(prefix):
        prefix = names.prefix(grant.server.name, grant.max_name_length)
    return name.removeprefix(prefix)
