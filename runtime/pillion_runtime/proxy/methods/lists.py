"""Answers list requests with the servers' lists together, as far as the pod may see them."""

from collections.abc import Iterator, Mapping

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.calls import tool_search
from pillion_runtime.proxy.methods import catalogs, own_tools
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.account import Account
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
    items = _own_tools(registry, call, found) if kind is listing.TOOLS else {}
    searches = tool_search.is_on(call, registry.settings)
    for account, catalog in found:
        viewer = (
            account.server.grant,
            caller.route is None,
            caller.is_modern,
            caller.has_apps,
            searches,
        )
        if catalog.view[0] != viewer:
            shown = _items(account.server.grant, catalog, kind, caller, searches)
            catalog.view = viewer, {name: wire.raw(item) for name, item in shown}
        for name, item in catalog.view[1].items():
            items.setdefault(name, item)
    result = {kind.field: list(items.values())}
    if not caller.is_modern:
        # Legacy clients often list without looking at capabilities, so they get an empty list.
        return result
    is_offered = kind is listing.TOOLS or (caller.has_apps and kind.capability == "resources")
    if not (items or is_offered or any(account.offers(kind.capability) for account in accounts)):
        raise RpcError(wire.METHOD_NOT_FOUND, f"Method not found: {call.method}")
    # The proxy's own lists are the cache, and only they hear of a change of config.
    return {**result, **revisions.UNCACHEABLE}


def _own_tools(
    registry: ServerRegistry, call: Call, found: list[tuple[Account, Catalog]]
) -> Fields:
    if not (tools := own_tools.offered(registry, call)):
        return {}
    servers = [
        account.server.name
        for account, catalog in found
        if any(
            not tool.is_app_only
            for _, tool, _ in catalog.offered(account.server.grant, is_prefixed=True)
        )
    ]
    return {name: wire.raw(tool.definition(servers)) for name, tool in tools.items()}


def _items(
    grant: Grant, catalog: Catalog, kind: Kind, caller: Caller, searches: bool
) -> Iterator[tuple[str, Mapping[str, object]]]:
    renames = caller.route is None and kind.key == "name"
    if kind is listing.TOOLS:
        for shown, tool, terms in catalog.offered(grant, is_prefixed=renames):
            if tool.is_app_only:
                # A host lets an app call only the tools that are listed.
                is_listed = caller.has_apps
            else:
                is_listed = (
                    not searches or catalog.is_stand_in or grant.is_always_listed(tool, shown)
                )
            if is_listed:
                yield shown, catalogs.definition(shown, tool, terms, grant, caller)
        return
    for shown, own in catalog.own_names.items() if renames else ((n, n) for n in catalog.items):
        item = catalog.items[own]
        yield shown, {**item, "name": shown} if renames else item
