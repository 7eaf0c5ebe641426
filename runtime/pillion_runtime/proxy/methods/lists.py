"""Answers list requests with the servers' lists together, as far as the pod may see them."""

from collections.abc import Iterator, Mapping

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.registry import ServerRegistry

KINDS = {
    kind.method: kind
    for kind in (listing.TOOLS, listing.PROMPTS, listing.RESOURCES, listing.TEMPLATES)
}


async def answer(registry: ServerRegistry, call: Call) -> Mapping[str, object]:
    kind, caller = KINDS[call.method], call.caller
    if wire.read(call.params, "cursor", str):
        raise RpcError(wire.INVALID_PARAMS, "Unknown cursor: the proxy gives each list whole")
    accounts = catalogs.accounts_for(registry, call, kind)
    found = await catalogs.current(accounts, call, kind)
    if caller.route is not None and accounts and not found:
        error = accounts[0].health.error or ServerError("it has not answered yet")
        raise failures.as_rpc_error(accounts[0], error)
    items: Fields = {}
    for account, catalog in found:
        viewer = (account.server.grant, caller.route is None, caller.is_modern)
        if catalog.view[0] != viewer:
            shown = _items(account.server.grant, catalog, kind, caller)
            catalog.view = viewer, {name: wire.raw(item) for name, item in shown}
        for name, item in catalog.view[1].items():
            items.setdefault(name, item)
    result = {kind.field: list(items.values())}
    if not caller.is_modern:
        # Legacy clients often list without looking at capabilities, so they get an empty list.
        return result
    if not (items or kind is listing.TOOLS or any(a.offers(kind.capability) for a in accounts)):
        raise RpcError(wire.METHOD_NOT_FOUND, f"Method not found: {call.method}")
    # The proxy's own lists are the cache, and only they hear of a change of config.
    return {**result, **revisions.UNCACHEABLE}


def _items(
    grant: Grant, catalog: Catalog, kind: Kind, caller: Caller
) -> Iterator[tuple[str, Mapping[str, object]]]:
    renames = caller.route is None and kind.key == "name"
    if kind is listing.TOOLS:
        for shown, tool, terms in catalog.offered(grant, is_prefixed=renames):
            definition = terms.shown(tool.shown(to_modern=caller.is_modern))
            yield shown, definition if shown == tool.name else {**definition, "name": shown}
        return
    for shown, own in catalog.own_names.items() if renames else ((n, n) for n in catalog.items):
        item = catalog.items[own]
        yield shown, {**item, "name": shown} if renames else item
