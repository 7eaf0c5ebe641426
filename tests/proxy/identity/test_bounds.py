"""What a sidecar keeps for its users is bounded, and what it lets go of is fetched again."""

import pytest

from pillion_core import background, config
from pillion_core.client import listing
from pillion_core.client.http.network import Network
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.conversation import Conversation
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.policy.retry import RetryLimits
from pillion_runtime.proxy.policy.selection import Selection
from pillion_runtime.proxy.servers import server as bounds
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.settings import Settings, Sidecar
from tests.proxy.identity.conftest import user_of
from tests.support.scripted import tool


@pytest.fixture
async def registry(rig, broker, tmp_path):
    """It has the servers "a" and "b", which list about 1,000 bytes that are each user's own."""

    async def own_tools(call):
        return {"tools": [tool(user_of(call), description="." * 950)]}

    server, file = await rig.server("modern"), tmp_path / "config.json"
    server.always["tools/list"] = own_tools
    broker.be_trusted_beside(file)
    reach = {"broker_url": broker.url, "broker_token": broker.token_file}
    fields = {"url": server.url, "identity": config.Identity("perUser")}
    async with Network() as network:
        settings = Settings(file, Selection(), RetryLimits(), **reach)
        registry = ServerRegistry(Sidecar(settings, network, Running()))
        registry.apply(config.build([config.ServerConfig(name, **fields) for name in "ab"]))
        yield registry
        registry.close()
        await background.settle(0.1)


async def list_as(registry, broker, *users):
    for user in users:
        call = Call(Caller(None, "", {}), "", {}, {}, {}, Conversation(), None, None)
        call.user_jwt = broker.jwt(user)
        await registry.admit(call)
        await registry.servers["a"].account_for(call).primary.lists.fresh(listing.TOOLS)


def users(server, having=lambda account: True):
    return [account.user[1] for account in server.accounts[1:] if having(account)]


async def test_the_user_who_called_longest_ago_gives_way(registry, broker, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_IDLE_ACCOUNTS", 1)
    monkeypatch.setattr(bounds, "MAX_IDLE_USER_ACCOUNTS", 6)
    broker.log_in("ann", "bob", "cy")
    await list_as(registry, broker, "ann", "bob", "cy", "ann", "dee")
    server = registry.servers["a"]
    assert users(server) == ["cy", "ann", "dee"]

    # Dee may still follow her link, and her client is then to be told.
    monkeypatch.setattr(bounds, "IDLE_SECONDS", 0)
    server.sweep()
    assert users(server) == ["dee"]


async def test_only_the_latest_users_lists_are_kept_past_the_limit(registry, broker, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_USER_LIST_BYTES", 2 * 2100)
    broker.log_in(*"pqrst")
    await list_as(registry, broker, *"pqrst")
    server = registry.servers["a"]
    for grace, kept in ((3600, "pqrst"), (0, "st")):
        monkeypatch.setattr(bounds, "_NEW_LIST_SECONDS", grace)
        server.sweep()
        assert users(server, lambda account: account.primary.lists.kept) == [*kept]
