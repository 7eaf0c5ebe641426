"""What `initialize` and `server/discover` say: the servers' capabilities and instructions."""

from collections.abc import Mapping
from typing import NamedTuple

from pillion_core.client import listing
from pillion_core.mcp import protocol
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.registry import ServerRegistry


class Offer(NamedTuple):
    """The servers in a caller's scope, taken together."""

    capabilities: dict[str, dict[str, object]]
    instructions: str

    def fields(self) -> Mapping[str, object]:
        return {name: value for name, value in self._asdict().items() if value}


async def describe(registry: ServerRegistry, call: Call) -> Offer:
    if registry.plan is None:
        await registry.await_plan()
    if registry.plan is not None:
        await registry.admit(call)
    else:
        await registry.identify(call)
    accounts = catalogs.accounts_for(registry, call, listing.TOOLS)
    await catalogs.await_first_answers(accounts)
    whole = catalogs.accounts_for(registry, call, listing.PROMPTS)
    capabilities: dict[str, dict[str, object]] = {"tools": {"listChanged": True}}
    for name in ("prompts", "resources"):
        if any(account.offers(name) for account in whole):
            capabilities[name] = {"listChanged": True}
    if any(account.offers("resources", "subscribe") for account in whole):
        capabilities["resources"]["subscribe"] = True
    for name, among in (("completions", whole), ("logging", accounts)):
        if any(account.offers(name) for account in among):
            capabilities[name] = {}
    # The pages of apps can be read even where the pod may use only tools.
    if call.caller.has_apps and any(account.offers("resources") for account in accounts):
        capabilities.setdefault("resources", {})
    if extensions := _extensions(accounts, call):
        capabilities["extensions"] = extensions
    # A restricted server's instructions would speak of hidden tools, and are not pinned.
    texts = [
        known.instructions
        if call.caller.route
        else f"## {account.server.name}\n\n{known.instructions}"
        for account in whole
        if (known := account.primary.last_connection) and known.instructions
    ]
    return Offer(capabilities, "\n\n".join(texts))


def _extensions(accounts: list[Account], call: Call) -> dict[str, object]:
    """Those that the proxy relays to this caller and a server has, as the first one states them."""
    relayed = [protocol.APPS_EXTENSION, *([protocol.TASKS_EXTENSION] * call.caller.is_modern)]
    return {
        name: known.extensions[name]
        for account in reversed(accounts)
        if (known := account.primary.last_connection)
        for name in relayed
        if name in known.extensions
    }
