"""Words a failure for the agent, with the way out where there is one."""

from pillion_core import conventions
from pillion_core.client.http import challenge
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import HttpStatus, ServerError, Unauthorized
from pillion_runtime.proxy.backend import Backend

STILL_CONNECTING = ServerError("it has not answered yet")


class Refused(ServerError):
    """The proxy did not send the request."""


def reason(backend: Backend, error: ServerError) -> str:
    login = None if backend.sets_authorization else backend.grant.server.login
    if isinstance(error, Unauthorized):
        if backend.overrides:
            return f"{error} to this run's own credential; the user must sign in again"
        if login:
            return f"{error} and needs a login; an operator must run: {login}"
        return f"{error}; check the credentials in its MCPServer or in the Agent's overrides"
    if login and isinstance(error, HttpStatus) and error.status == 403:
        asked = challenge.parse(error.challenges)
        if asked.insufficient_scope:
            command = f"{login} --force{asked.scope_flags}"
            return f"{error} and needs more scopes; an operator must run: {command}"
    return str(error)


def as_result(backend: Backend, error: ServerError, attempts: int) -> Fields:
    """A tool result for the model to read."""
    tried = f" (after {attempts} attempts)" if attempts > 1 else ""
    content = [{"type": "text", "text": _sentence(backend, error) + tried}]
    result = {"content": wire.raw(content), "isError": wire.raw(True)}
    if mark := _mark(backend, error):
        result["_meta"] = wire.raw(mark)
    return result


def as_rpc_error(backend: Backend, error: ServerError) -> RpcError:
    return RpcError(wire.INTERNAL_ERROR, _sentence(backend, error), _mark(backend, error))


def _sentence(backend: Backend, error: ServerError) -> str:
    return f"MCP server {backend.grant.server.name}: {reason(backend, error)}"


def _mark(backend: Backend, error: ServerError) -> dict[str, object] | None:
    if isinstance(error, Unauthorized) and backend.overrides:
        return {conventions.UNAUTHORIZED_META: {"server": backend.grant.server.name}}
    return None
