"""Reading the page of an MCP App. A page need not be listed, so it is found by its tool."""

from pillion_core.client import listing
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import pipeline
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server


async def owners(registry: ServerRegistry, call: Call, uri: str) -> list[Server]:
    """The servers with a tool that the caller may use and that names this page as its own."""
    caller, accounts = call.caller, catalogs.accounts_for(registry, call, listing.TOOLS)
    names = {
        account.server.name
        for account, catalog in await catalogs.current(accounts, call, listing.TOOLS)
        for _, tool, _ in catalog.offered(account.server.grant, is_prefixed=caller.route is None)
        if tool.app_page == uri and (caller.has_apps or not tool.is_app_only)
    }
    return [server for name, server in registry.servers.items() if name in names]


async def read(call: Call, servers: list[Server], params: dict[str, object]) -> Fields:
    """A host hands a tool's results to its page, so no server may supply another's."""
    first, *others = servers
    page = await pipeline.relay(call, first, params, is_app_page=True)
    for other in others:
        rival = await pipeline.relay(call, other, params, is_app_page=True)
        if "contents" not in page or page["contents"] != rival.get("contents"):
            raise RpcError(
                wire.INVALID_PARAMS,
                f"The servers {first.name} and {other.name} have different pages under this URI; "
                "read it from /servers/NAME/mcp",
            )
    return page
