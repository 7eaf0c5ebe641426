"""Getting a prompt, and completing a prompt's or a resource template's argument."""

from pillion_core.client import listing
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import pipeline
from pillion_runtime.proxy.methods import catalogs, resources
from pillion_runtime.proxy.policy import overrides
from pillion_runtime.proxy.servers import failures
from pillion_runtime.proxy.servers.lists import MISS_SECONDS
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server


async def get(registry: ServerRegistry, call: Call) -> Fields:
    server, name = await _find(registry, call, call.text("name"))
    params: dict[str, object] = {**call.params, "name": name, "arguments": call.arguments}
    return await pipeline.relay(call, server, params)


async def complete(registry: ServerRegistry, call: Call) -> Fields:
    reference = wire.strict_object(call.params.get("ref", wire.NULL), "ref")
    if wire.read(reference, "type", str) == "ref/prompt":
        server, name = await _find(registry, call, call.text("name", reference))
        reference["name"] = wire.raw(name)
    else:
        server = await resources.owner(registry, call, call.text("uri", reference))
    return await pipeline.relay(call, server, {**call.params, "ref": reference})


async def _find(registry: ServerRegistry, call: Call, name: str) -> tuple[Server, str]:
    server = await catalogs.owner(registry, call, listing.PROMPTS, name)
    if server and not server.grant.is_restricted:
        account = server.account_for(call)
        overrides.check(server.grant.server, account.overrides)
        if call.caller.route:
            return server, name
        for max_age in (None, MISS_SECONDS):
            for _, catalog in await catalogs.current([account], call, listing.PROMPTS, max_age):
                if name in catalog.own_names:
                    return server, catalog.own_names[name]
        if account.health.error:
            raise failures.as_rpc_error(account, account.health.error)
    raise RpcError(wire.INVALID_PARAMS, f"Unknown prompt: {visible(name, limit=200)}")
