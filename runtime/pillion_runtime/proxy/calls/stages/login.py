"""Holds a call to a server that acts for users until it has its user's token, or gives the link.

The link goes by URL elicitation to a client that takes it, and the call then goes on once the user
has logged in. Any other client gets it in the answer.
"""

import asyncio
import contextlib
import secrets
import time

from pillion_core import conventions
from pillion_core.client import listing
from pillion_core.mcp import names, protocol, revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy.calls.errors import InputNeeded, Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.user_account import UserAccount
from pillion_runtime.proxy.user import LoginNeeded, UserNeeded

# For a person to agree to open the link, and then to log in. The second is shorter than the minute
# after which many clients give up on a request.
ANSWER_SECONDS = 300.0
LOGIN_SECONDS = 45.0
_CHECK_SECONDS = 0.25
_QUESTION = "pillion-login"


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    account = call.account
    if not isinstance(account, UserAccount):
        raise Refused(str(UserNeeded()))
    action = _take_action(call) if "inputResponses" in call.params else None
    try:
        return await _go_on(rest, call, has_just_logged_in=action is not None)
    except LoginNeeded as needed:
        if not call.is_sent and not call.approval and await _logs_in(call, account, needed, action):
            return await _go_on(rest, call, has_just_logged_in=True)
        if _names_login_tool(call):
            return _result(call, failures.reason(account, needed), failures.marks(account, needed))
        raise


async def _go_on(rest: Handler, call: RoutedCall, *, has_just_logged_in: bool) -> Fields:
    # Before any check, so that nobody is asked to approve a call that has no token.
    if call.account.credentials.is_due:
        await call.account.credentials.obtain()
    if _names_login_tool(call) and (has_just_logged_in or not await _has_own_login_tool(call)):
        return _result(call, "the user is logged in; list the tools again to see its own", {})
    return await rest(call)


def _names_login_tool(call: RoutedCall) -> bool:
    name, server = call.tool_name, call.server
    if name is None or call.original.caller.route:
        return name == conventions.LOGIN_TOOL
    return name.endswith(conventions.LOGIN_TOOL) and name == names.prefixed(
        server.name, conventions.LOGIN_TOOL, server.grant.max_name_length
    )


async def _has_own_login_tool(call: RoutedCall) -> bool:
    catalog = await call.account.lister(call.original, listing.TOOLS).lists.fresh(listing.TOOLS)
    return conventions.LOGIN_TOOL in catalog.tools


def _result(call: RoutedCall, text: str, marks: dict[str, object]) -> Fields:
    stand_in = Catalog.stand_in(listing.TOOLS, call.server.name, call.account.max_name_length)
    call.tool = stand_in.tools[conventions.LOGIN_TOOL]
    block = {"type": "text", "text": f"MCP server {call.server.name}: {text}"}
    return {"content": wire.raw([block]), **({"_meta": wire.raw(marks)} if marks else {})}


def _take_action(call: RoutedCall) -> str | None:
    """What a modern client's user said to the link. The server is not to see it."""
    responses = wire.read(call.original.params, "inputResponses", dict[str, Fields]) or {}
    if _QUESTION not in responses:
        return None
    del call.params["inputResponses"], call.original.params["inputResponses"]
    return wire.read(responses[_QUESTION], "action", str) or "cancel"


async def _logs_in(
    call: RoutedCall, account: UserAccount, needed: LoginNeeded, action: str | None
) -> bool:
    """Whether the user has logged in while the call waited. A modern client is asked by raising."""
    caller, slots = call.original.caller, call.server.slots
    # Calls that wait for people must leave room for the others.
    if not _takes_links(call) or slots.free < slots.most // 2:
        return False
    question = {
        "mode": "url",
        "message": f"Log in to {call.server.name}, so that the agent can use it for you.",
        "url": needed.url,
    }
    if caller.is_modern and action is None:
        request = {"method": "elicitation/create", "params": question}
        result = {
            "resultType": revisions.INPUT_REQUIRED,
            "inputRequests": wire.raw({_QUESTION: request}),
        }
        raise InputNeeded(str(needed), result)
    assert call.clock
    with call.clock.stopped():
        if caller.is_modern:
            return action == "accept" and await _wait(call, account)
        name = {"elicitationId": secrets.token_hex(16)}
        if not (await _accepts(call, _fields(question | name)) and await _wait(call, account)):
            return False
    call.original.peer.notify("notifications/elicitation/complete", _fields(name))
    return True


def _takes_links(call: RoutedCall) -> bool:
    original = call.original
    if "url" not in (wire.read(original.caller.capabilities, "elicitation", Fields) or ()):
        return False
    if not original.caller.is_modern:
        return original.caller.is_legacy
    # A client that is answering the server's own question cannot be given another.
    is_answering = not original.params.keys().isdisjoint(("inputResponses", "requestState"))
    return original.method in protocol.INTERRUPTIBLE and not is_answering


async def _accepts(call: RoutedCall, question: Fields) -> bool:
    with contextlib.suppress(RpcError, TimeoutError):
        async with asyncio.timeout(ANSWER_SECONDS):
            answer = await call.original.peer.ask("elicitation/create", question)
        return wire.read(answer, "action", str) == "accept"
    return False


async def _wait(call: RoutedCall, account: UserAccount) -> bool:
    with contextlib.suppress(LoginNeeded):
        await account.credentials.obtain()
    http, running = call.original.http, call.server.sidecar.running
    deadline = time.monotonic() + LOGIN_SECONDS
    while account.is_logged_in is False and not (account.is_closed or running.is_draining):
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(_CHECK_SECONDS)
    # Any other call runs on after a hang-up. This one has not begun, so it is cancelled.
    if http.give_way:
        http.give_way()
        await asyncio.sleep(0)
    return account.is_logged_in is not False


def _fields(values: dict[str, str]) -> Fields:
    return {name: wire.raw(value) for name, value in values.items()}
