"""Words a server's failure for the agent, with the way out where there is one."""

from pillion_core import conventions
from pillion_core.client.http import challenge
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import HttpStatus, ServerError, Unauthorized
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.user import LoginNeeded


def reason(account: Account, error: ServerError) -> str:
    login = account.target.server.login if account.target.uses_login else None
    if isinstance(error, LoginNeeded):
        return f"{error}. Give them this link, and try again once they have logged in: {error.url}"
    if isinstance(error, Unauthorized):
        if identity := account.target.server.identity:
            whose = "this user's" if account.user else "this pod's"
            return f"{error} to {whose} token (oauth.mode {identity.mode}), even to a new one"
        if _is_about_run(account, error):
            return f"{error} to this run's own credential; the user must sign in again"
        if account.target.server.tool:
            return f"{error}; check the credentials in its spec.http.headers"
        if login:
            return f"{error} and needs a login; an operator must run: {login}"
        advice = "check the credentials in its MCPServer or in the Agent's overrides"
        return f"{error}{_refused_headers(account)}; {advice}"
    if login and isinstance(error, HttpStatus) and error.status == 403:
        asked = challenge.parse(error.challenges)
        if asked.insufficient_scope:
            command = f"{login} --force{asked.scope_flags}"
            return f"{error} and needs more scopes; an operator must run: {command}"
    return str(error)


def _refused_headers(account: Account) -> str:
    server = account.target.server
    names = ", ".join(server.secret_headers or server.headers)
    return f" to the configured header ({names})" if names and not server.bearer else ""


def sentence(account: Account, error: ServerError) -> str:
    return f"{account.target.server.label}: {reason(account, error)}"


def marks(account: Account, error: ServerError) -> dict[str, object]:
    """What a program can recognise the failure by."""
    if isinstance(error, LoginNeeded):
        return {conventions.LOGIN_META: {"server": account.server.name, "url": error.url}}
    if _is_about_run(account, error):
        return {conventions.UNAUTHORIZED_META: {"server": account.target.server.name}}
    return {}


def as_rpc_error(account: Account, error: ServerError) -> RpcError:
    return RpcError(wire.INTERNAL_ERROR, sentence(account, error), marks(account, error) or None)


def _is_about_run(account: Account, error: ServerError) -> bool:
    return isinstance(error, Unauthorized) and bool(account.overrides or account.user)
