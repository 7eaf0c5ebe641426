"""Servers restart, hang and come late, and agents carry on."""

import asyncio

import pytest
from aiohttp import web

from pillion_core import background, config
from pillion_core.client import listing
from pillion_core.client.http.network import Network
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.policy.retry import RetryLimits
from pillion_runtime.proxy.policy.selection import Selection
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.settings import Settings, Sidecar
from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import event, hang, status, tool
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"
NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Bad Request"}}


@pytest.mark.parametrize("code", [404, 400])
@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_a_lost_session_is_reopened_once_for_all_callers(rig, era, code):
    server, _, agent = await rig.path(era, sessions="shared")
    await agent.request("resources/subscribe", {"uri": "doc://a"})
    server.unknown_session = lambda call: web.json_response(NO_SESSION, status=code)
    server.sessions.clear()
    answers = await asyncio.gather(*(agent.call("one__echo") for _ in range(20)))
    assert all(map(succeeded, answers))
    assert len(server.got("initialize")) == 2
    await eventually(lambda: len(server.got("resources/subscribe")) == 2, "the subscription")


@pytest.mark.parametrize(("before", "after"), [("legacy", "modern"), ("modern", "legacy")])
async def test_a_server_that_changes_era_is_followed(rig, before, after):
    server, _, agent = await rig.path(before, "modern")
    server.era = after
    assert succeeded(await agent.call("one__echo"))


async def test_a_refused_probe_settles_nothing(rig):
    server = await rig.server("modern")
    server.next["server/discover"].append(status(503))
    old = await rig.server("legacy")
    old.always["server/discover"] = status(500)
    proxy = await rig.proxy([server.entry("busy"), old.entry("old")])
    agent = await rig.agent(proxy, "modern")
    assert succeeded(await agent.call("busy__echo"))
    assert succeeded(await agent.call("old__echo"))


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_an_outage_keeps_the_tools_fails_fast_and_ends_with_a_notice(rig, era):
    server, proxy, agent = await rig.path(era, era, env={"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "2"})
    await agent.listen()
    await server.stop()
    await eventually(lambda: proxy.log("server unavailable"))
    assert "after 2 attempts" in failure_of(await agent.call("one__echo"))
    later = [
        failure_of(answer)
        for answer in await asyncio.gather(*(agent.call("one__echo") for _ in range(3)))
    ]
    assert sum("failing fast" in text for text in later) >= 2
    assert await (await rig.agent(proxy)).names() == ["one__echo"]
    assert (await proxy.metrics())['pillion_proxy_server_up{server="one"}'] == 0
    agent.heard.clear()
    server.tools.append(tool("new"))
    await server.start()
    await agent.hears(CHANGED)
    assert await agent.names() == ["one__echo", "one__new"]
    assert succeeded(await agent.call("one__new"))


async def test_a_new_config_ends_failing_fast(rig):
    down, up = await rig.server(up=False), await rig.server()
    proxy = await rig.proxy([down.entry()], env={"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"})
    agent = await rig.agent(proxy)
    failure_of(await agent.call("one__echo"))
    await proxy.reconfigure([up.entry()])
    assert succeeded(await agent.call("one__echo"))


async def test_a_hanging_server_holds_up_nobody_and_arrives_later(rig):
    slow, quick, release = await rig.server(), await rig.server(), asyncio.Event()

    async def held(call):
        await release.wait()

    slow.always["*"] = held
    proxy = await rig.proxy([slow.entry("slow"), quick.entry("quick")])
    agent = await rig.agent(proxy, capabilities={"roots": {}})
    await agent.listen()
    assert await agent.names() == ["quick__echo"]
    waiting = asyncio.create_task(agent.call("slow__echo"))
    assert succeeded(await agent.call("quick__echo"))
    release.set()
    await agent.hears(CHANGED)
    assert await agent.names() == ["quick__echo", "slow__echo"]
    assert succeeded(await waiting)


async def test_a_server_that_never_answers_fails_at_its_timeout(rig):
    server = await rig.server()
    server.always["*"] = hang
    proxy = await rig.proxy(
        [server.entry(timeout=0.3)], env={"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"}
    )
    agent = await rig.agent(proxy, "modern")
    assert "within 0.3 s" in failure_of(await agent.call("one__echo"))


async def test_an_idle_sidecar_is_silent_and_a_stale_list_refreshes_when_asked_for(rig):
    servers = [await rig.server(era) for era in ("modern", "legacy", "sse", "legacy", "legacy")]
    servers[3].always["GET"], servers[4].always["GET"] = status(405), status(200, "hello")
    proxy = await rig.proxy([server.entry(f"s{n}") for n, server in enumerate(servers)])
    agent = await rig.agent(proxy, "modern")
    assert len(await agent.names()) == 5
    await eventually(lambda: all(s.got("GET") or s.got("subscriptions/listen") for s in servers))
    for server in servers:
        server.calls.clear()
        server.tools.append(tool("new"))
    # Only time can show that nothing happens. It is longer than a list's lifetime.
    await asyncio.sleep(5.5)
    assert [server.calls for server in servers] == [[]] * 5

    async def refreshed():
        return len(await agent.names()) == 10

    await eventually(refreshed)
    assert not any(server.got("GET") for server in servers)


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_clients_that_never_say_goodbye_leave_bounded_state(rig, era):
    server, proxy, first = await rig.path(era)
    await first.listen()
    for number in range(1000):
        agent = await rig.agent(proxy, capabilities={"roots": {}} if number % 10 == 0 else None)
        if number % 5 == 0:
            assert succeeded(await agent.call("one__echo"))
    assert (await proxy.metrics())["pillion_proxy_sessions"] == 512
    # One in five of the 512 clients has called, and one session is for the lists.
    await eventually(lambda: len(server.sessions) <= 104 and len(server.streams) <= 104)
    assert succeeded(await first.call("one__echo"))


async def test_the_notice_stream_comes_back_after_a_gateways_errors(rig):
    server = await rig.server("modern")
    acknowledged = event({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged"})
    server.next["subscriptions/listen"] += [lambda call: call.stream(acknowledged), status(503)]
    agent = await rig.agent(await rig.proxy([server.entry()]), "sse")
    await eventually(lambda: server.streams, "a third stream")
    await server.notify("notifications/prompts/list_changed")
    await agent.hears("notifications/prompts/list_changed")


async def test_a_legacy_client_reaches_a_modern_server_however_it_refuses_initialize(rig):
    async def names_modern_version(call):
        return {"protocolVersion": "2026-07-28", "capabilities": {}}

    servers = [await rig.server("modern") for _ in range(2)]
    servers[0].always["initialize"], servers[1].always["initialize"] = (
        names_modern_version,
        status(403),
    )
    agent = await rig.agent(await rig.proxy([s.entry(f"s{n}") for n, s in enumerate(servers)]))
    assert succeeded(await agent.call("s0__echo"))
    assert succeeded(await agent.call("s1__echo"))


async def test_a_first_notice_stream_is_tried_again(rig):
    server = await rig.server()
    server.next["GET"].append(status(503))
    await rig.proxy([server.entry()])
    await eventually(lambda: server.streams, "a second try")


async def test_a_late_server_is_announced_to_an_agent_with_overrides(rig):
    server = await rig.server(up=False)
    run = {"Pillion-Overrides": '{"one": {"Authorization": "ann"}}'}
    agent = await rig.agent(await rig.proxy([server.entry()]), "sse", headers=run)
    assert await agent.names() == []
    await server.start()
    await agent.hears(CHANGED)
    assert await agent.names() == ["one__echo"]


async def test_an_ordinary_error_with_status_400_is_no_lost_session(rig):
    server, _, agent = await rig.path(sessions="shared")

    async def refuse(call):
        return web.json_response(call.error(-32603, "browser session expired"), status=400)

    server.next["tools/call"].append(refuse)
    assert (await agent.call("one__echo"))["error"]["message"] == "browser session expired"
    assert len(server.got("tools/call")) == len(server.got("initialize")) == 1


async def test_the_long_wait_is_only_for_a_pod_with_no_tools_at_all(rig, monkeypatch):
    slow, quick = await rig.server(), await rig.server()
    slow.always["*"] = hang
    monkeypatch.setattr(catalogs, "FIRST_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(catalogs, "ONLY_WAIT_SECONDS", 3600)
    entries = [
        config.ServerConfig(n, url=s.url, timeout=3600) for n, s in (("a", slow), ("b", quick))
    ]
    async with Network() as network:
        settings = Settings(None, Selection(), RetryLimits())
        registry = ServerRegistry(Sidecar(settings, network, Running()))
        registry.apply(config.build(entries))
        accounts = [server.shared for server in registry.servers.values()]
        await eventually(lambda: accounts[1].primary.lists.kept)
        await catalogs.await_first_answers(accounts)
        call = Call(Caller(None, "", {}), "tools/list", {}, {}, {}, None, None, None)
        found = await catalogs.current(accounts, call, listing.TOOLS)
        assert [account for account, _ in found] == accounts[1:]
        registry.close()
        await background.settle(0.1)
