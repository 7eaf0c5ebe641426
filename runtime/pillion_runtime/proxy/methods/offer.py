"""What `initialize` and `server/discover` say: the servers' capabilities and instructions."""

from collections.abc import Mapping
from typing import NamedTuple

from pillion_core.client import listing
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.servers.registry import ServerRegistry


class Offer(NamedTuple):
    """The servers in a caller's scope, taken together."""

    capabilities: dict[str, dict[str, bool]]
    instructions: str

    def fields(self) -> Mapping[str, object]:
        return {name: value for name, value in self._asdict().items() if value}


async def describe(registry: ServerRegistry, call: Call) -> Offer:
    if registry.plan is None:
        await registry.await_plan()
    if registry.plan is not None:
        await registry.admit(call)
    accounts = catalogs.accounts_for(registry, call, listing.TOOLS)
    await catalogs.await_first_answers(accounts)
    whole = catalogs.accounts_for(registry, call, listing.PROMPTS)
    capabilities: dict[str, dict[str, bool]] = {"tools": {"listChanged": True}}
    for name in ("prompts", "resources"):
        if any(account.offers(name) for account in whole):
            capabilities[name] = {"listChanged": True}
    if any(account.offers("resources", "subscribe") for account in whole):
        capabilities["resources"]["subscribe"] = True
    for name, among in (("completions", whole), ("logging", accounts)):
        if any(account.offers(name) for account in among):
            capabilities[name] = {}
    # A restricted server's instructions would speak of hidden tools, and are not pinned.
    texts = [
        known.instructions
        if call.caller.route
        else f"## {account.server.name}\n\n{known.instructions}"
        for account in whole
        if (known := account.primary.last_connection) and known.instructions
    ]
    return Offer(capabilities, "\n\n".join(texts))
