"""Reading and subscribing to resources. URIs are not prefixed, so their server is found by table.

The first server in order of name wins, among those that list the URI, else have a template for it.
Failing that, it is the one whose result linked to it, or the only one that could have it. A URI
is never tried on one server after another, which would show each the others' business.

An app's page need not be listed, so it is first looked for among the tools.
"""

import re

from pillion_core.client import listing
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import MAX_NAME_LENGTH, Call
from pillion_runtime.proxy.calls import pipeline
from pillion_runtime.proxy.calls.mcp_source import Subscribing
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.lists import MISS_SECONDS
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

MAX_LINKS = 1000

_EXPRESSION = re.compile(r"\{[^{}]*\}")
_LINK = re.compile(rb'"resource(?:_link)?"')


async def read(registry: ServerRegistry, call: Call) -> Fields:
    uri = call.text("uri")
    params: dict[str, object] = {**call.params, "uri": uri}
    if uri.startswith(protocol.APP_SCHEME):
        from pillion_runtime.proxy.methods import app_pages

        if servers := await app_pages.owners(registry, call, uri):
            return await app_pages.read(call, servers, params)
    return await pipeline.relay(call, await owner(registry, call, uri), params)


async def subscribe(registry: ServerRegistry, call: Call) -> Fields:
    uri = call.text("uri")
    return await subscribe_to(call, await owner(registry, call, uri), [uri])


async def subscribe_to(call: Call, server: Server, uris: list[str]) -> Fields:
    return await pipeline.relay(call, server, {}, source=Subscribing(uris))


async def unsubscribe(registry: ServerRegistry, call: Call) -> Fields:
    uri = call.text("uri")
    for account in registry.accounts(call.caller):
        for session in account:
            session.notices.unsubscribe(call.caller, uri)
    return {}


def fits(template: str, uri: str) -> bool:
    """Whether the template's literal parts occur in the URI, in order. Linear, unlike a regex."""
    first, *rest = _EXPRESSION.split(template)
    if not rest or not uri.startswith(first):
        return uri == template
    position = len(first)
    for literal in rest[:-1]:
        if (position := uri.find(literal, position)) < 0:
            return False
        position += len(literal)
    return uri.endswith(rest[-1], position)


async def owner(registry: ServerRegistry, call: Call, uri: str) -> Server:
    accounts = catalogs.accounts_for(registry, call, listing.RESOURCES)
    if call.caller.route is None:
        await catalogs.await_first_answers(accounts)
        accounts = [account for account in accounts if account.offers("resources")]
    found = accounts[0] if len(accounts) == 1 else None
    for max_age in (None, MISS_SECONDS):
        found = found or await _search(registry, call, accounts, uri, max_age)
    if found and (server := registry.servers.get(found.server.name)):
        return server
    code = wire.INVALID_PARAMS if call.caller.is_modern else protocol.LEGACY_RESOURCE_NOT_FOUND
    raise RpcError(code, f"Resource not found: {visible(uri, limit=200)}", {"uri": uri})


async def _search(
    registry: ServerRegistry, call: Call, accounts: list[Account], uri: str, max_age: float | None
) -> Account | None:
    listed = await catalogs.current(accounts, call, listing.RESOURCES, max_age)
    for account, catalog in listed:
        if uri in catalog.items:
            return account
    templates = await catalogs.current(accounts, call, listing.TEMPLATES, max_age)
    for account, catalog in templates:
        if any(template == uri or fits(template, uri) for template in catalog.items):
            return account
    for account in accounts:
        if account.server.name == registry.linked_resources.get(uri):
            return account
    scheme = uri.partition(":")[0] + ":"
    alike = {a for a, c in listed + templates if any(known.startswith(scheme) for known in c.items)}
    return alike.pop() if len(alike) == 1 and max_age is not None else None


def remember_links(registry: ServerRegistry, call: Call, server: Server, result: Fields) -> None:
    content, links = result.get("content"), registry.linked_resources
    if len(registry.servers) < 2 or not content or server.shared.is_closed:
        return
    if not server.account_for(call).offers("resources") or not _LINK.search(content):
        return
    for block in wire.read(result, "content", list[Fields]) or ():
        uri = wire.read(wire.read(block, "resource", Fields) or block, "uri", str)
        if uri and len(uri) <= MAX_NAME_LENGTH:
            links.pop(uri, None)
            links[uri] = server.name
            if len(links) > MAX_LINKS:
                del links[next(iter(links))]
