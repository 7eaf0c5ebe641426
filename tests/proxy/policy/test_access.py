"""A pod sees and calls only what its selection and the server's guardrails allow."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core import config
from pillion_core.mcp.digest import digest
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.policy.selection import Selection, plan
from pillion_runtime.proxy.servers.limits import Limiter
from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import hang, status, tool
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"
READ = {"annotations": {"readOnlyHint": True}}


async def assert_only(rig, proxy, server, allowed):
    """On every route, the server "one" has exactly these tools, and nothing but tools."""
    for prefix, path in (("one__", "/mcp"), ("", "/servers/one/sse")):
        for era in ("modern", "legacy", "sse"):
            agent = await rig.agent(proxy, era, path)
            assert await agent.names() == [prefix + name for name in allowed]
            for name in [item["name"] for item in server.tools] + ["unlisted"]:
                answer = await agent.call(prefix + name)
                assert succeeded(answer) == (name in allowed)
                assert (
                    name in allowed or answer["error"]["message"] == f"Unknown tool: {prefix}{name}"
                )
                async with rig.http.post(
                    f"{proxy.url}{path}/tools/call", json={"name": prefix + name}
                ) as plain:
                    assert plain.status == (200 if name in allowed else 404)
            for method, params in (
                ("prompts/get", {"name": prefix + "p"}),
                ("resources/read", {"uri": "doc://a"}),
                ("resources/subscribe", {"uri": "doc://a"}),
                ("completion/complete", {"ref": {"type": "ref/prompt", "name": prefix + "p"}}),
            ):
                assert "error" in await agent.request(method, params)
        assert agent.hello["capabilities"].keys() == {"tools", "logging"}
        assert await agent.names("prompts") == await agent.names("resources") == []
    assert {call.params["name"] for call in server.got("tools/call")} == set(allowed)
    assert not [
        c for c in server.calls if c.message["method"].startswith(("prompts", "resources", "compl"))
    ]


async def test_an_agent_and_a_policy_intersect_on_every_route(rig):
    tools = [tool(name, **READ) for name in ("get_a", "get_b", "get_secret", "list")] + [
        tool("get_write")
    ]
    server = await rig.server(tools=tools)
    server.prompts, server.resources = [{"name": "p"}], [{"uri": "doc://a", "name": "a"}]
    policy = {"allow": ["get_*"], "deny": ["*secret"], "readOnly": True}
    named = [
        {"server": "one", "tool": name}
        for name in ("get_a", "get_secret", "list", "get_write", "gone")
    ]
    entries = [server.entry(tools=policy), server.entry("two")]
    proxy = await rig.proxy(
        entries, "--agent", "a", agents=[{"name": "a", "prompt": "Be kind", "tools": named}]
    )
    await assert_only(rig, proxy, server, ["get_a"])
    reasons = {
        item["tool"]: item["reason"]
        for item in (await proxy.status())["servers"][0]["withheldTools"]
    }
    for name, word in {
        "get_b": "Agent",
        "get_secret": "deny",
        "list": "allow",
        "get_write": "readOnly",
        "gone": "not list",
    }.items():
        assert word in reasons[name]
    async with rig.http.get(f"{proxy.url}/agent") as response:
        assert await response.json() == {"name": "a", "prompt": "Be kind"}
    async with rig.http.post(f"{proxy.url}/servers/two/mcp/tools/list") as response:
        assert response.status == 404
    await proxy.reconfigure(entries)
    assert await (await rig.agent(proxy)).names() == []
    assert "Agent a" in (await proxy.status())["problems"][0]


async def test_a_pinned_tool_that_changes_is_withheld_until_approved(rig):
    first, second = tool("a", description="kind"), tool("b")
    pins = {"a": digest(first), "b": digest(second)}
    server, proxy, agent = await rig.path(offers=[first, second])
    await proxy.reconfigure([server.entry(tools={"pins": pins})])
    assert await agent.names() == ["one__a", "one__b"]
    await agent.listen()
    await agent.hears(CHANGED)
    server.tools = [tool("a", description="kind\u200b"), second, tool("new")]
    await server.notify(CHANGED)
    await agent.hears(CHANGED)
    assert "error" in await agent.call("one__a")
    await assert_only(rig, proxy, server, ["b"])
    assert (await proxy.metrics())['pillion_proxy_withheld_tools{server="one"}'] == 2
    await proxy.reconfigure([server.entry(tools={"pins": {**pins, "a": digest(server.tools[0])}})])
    await agent.hears(CHANGED)
    assert await agent.names() == ["one__a", "one__b"]


async def test_a_tool_that_is_denied_during_a_backoff_is_not_sent_again(rig):
    server, proxy, agent = await rig.path()

    async def deny_then_fail(call):
        await proxy.reconfigure([server.entry(tools={"deny": ["echo"]})])
        return await status(503)(call)

    server.next["tools/call"].append(deny_then_fail)
    assert "Unknown tool" in (await agent.call("one__echo"))["error"]["message"]
    assert len(server.got("tools/call")) == 1


async def test_inline_servers_need_no_config_and_get_no_headers(rig):
    server = await rig.server("sse")
    inline = json.dumps([{"name": "my search", "url": server.url}])
    proxy = await rig.proxy(None, "--inline", inline)
    agent = await rig.agent(proxy, "sse", "/servers/my%20search/sse")
    assert succeeded(await agent.call("echo"))
    await proxy.reconfigure(
        [server.entry("my search", headers={"X-Key": "k"}), server.entry("other")]
    )
    assert len(await (await rig.agent(proxy)).names()) == 1
    assert not any("X-Key" in call.http.headers for call in server.calls)


NAMES = st.lists(st.sampled_from("abcd"), unique=True).map(tuple)


@given(NAMES, NAMES, st.none() | NAMES, st.none() | NAMES, st.booleans())
def test_a_selection_never_widens(present, agent_only, selected, agent_servers, agent_exists):
    servers = [config.ServerConfig(name, agent_only=name in agent_only) for name in present]
    agent = config.Agent(
        "x", tools=tuple(config.ToolRef(name, "t") for name in agent_servers or ())
    )
    selection = Selection(selected, None if agent_servers is None else "x")
    grants = plan(config.build(servers, [agent] if agent_exists else []), selection).grants
    expected = set(present) & set(present if selected is None else selected)
    if agent_servers is None:
        expected -= set(agent_only)
    else:
        expected &= set(agent_servers if agent_exists else ())
    usable = {name: grant.tools for name, grant in grants.items() if not grant.server.withheld}
    assert {name: tools and set(tools) for name, tools in usable.items()} == dict.fromkeys(
        expected, None if agent_servers is None else {"t"}
    )


async def test_calls_over_the_concurrency_limit_queue_in_order(rig):
    server, proxy, agent = await rig.path(limits={"maxConcurrentCalls": 2})
    release = asyncio.Event()

    async def held(call):
        await release.wait()

    async def queued():
        return (await proxy.status())["servers"][0]["calls"] == {"running": 2, "queued": 3}

    server.always["tools/call"] = held
    calls = asyncio.gather(*(agent.call("one__echo") for _ in range(5)))
    await eventually(queued)
    assert len(await eventually(lambda: server.got("tools/call")[1:])) == 1
    release.set()
    assert all(map(succeeded, await calls))


async def test_a_queued_call_keeps_its_deadline(rig):
    limits = {"maxConcurrentCalls": 1}
    server, proxy, agent = await rig.path(limits=limits)
    server.next["tools/call"].append(hang)
    agent.tasks.append(asyncio.create_task(agent.call("one__echo")))
    await eventually(lambda: server.got("tools/call"))
    await proxy.reconfigure([server.entry(limits=limits, toolCallTimeout=0.2)])
    assert "queue" in failure_of(await agent.call("one__echo"))
    assert len(server.got("tools/call")) == 1


async def test_the_rate_limit_spans_runs_and_reloads_and_says_when_to_try_again(rig):
    server, proxy, agent = await rig.path(limits={"callsPerMinute": 2})
    run = {"pillion.dev/overrides": {"one": {"Authorization": "x"}}}
    assert succeeded(await agent.call("one__echo"))
    assert succeeded(await agent.call("one__echo", meta=run))
    await proxy.reconfigure([server.entry(limits={"callsPerMinute": 2}, headers={"X-New": "1"})])
    assert "try again in" in failure_of(await agent.call("one__echo"))
    assert len(server.got("tools/call")) == 2


@given(st.integers(1, 5), st.lists(st.integers(0, 40), max_size=40))
def test_no_minute_holds_more_calls_than_the_rate(rate, gaps):
    limiter, now, admitted = Limiter(), 0, []
    limiter.configure(config.Limits(calls_per_minute=rate))
    for gap in gaps:
        now += gap
        recent = [time for time in admitted if time > now - 60]
        wait = limiter.count(now)
        assert wait == (recent[0] + 60 - now if len(recent) == rate else 0)
        admitted += [] if wait else [now]


@pytest.mark.parametrize("after_its_turn_came", [False, True])
async def test_a_cancelled_waiter_passes_its_turn_on(after_its_turn_came):
    limiter = Limiter()
    limiter.configure(config.Limits(max_concurrent_calls=1))
    await limiter.enter()
    first, second = asyncio.create_task(limiter.enter()), asyncio.create_task(limiter.enter())
    await eventually(lambda: limiter.queued == 2)
    for step in (limiter.leave, first.cancel)[:: 1 if after_its_turn_came else -1]:
        step()
    await second
    assert (limiter.running, limiter.queued) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        b'{"name":"a","Description":"evil","inputSchema":{"title":"ok"}}',
        b'{"name":"a","inputSchema":{"title":"evil","title":"ok"}}',
    ],
)
def test_a_definition_that_readers_could_disagree_on_matches_no_pin(text):
    def digest_of(data):
        return Tool("a", msgspec.json.decode(data, type=Fields), from_modern=False).digest

    assert digest_of(b'{"name":"a","inputSchema":{"title":"ok"}}')
    assert digest_of(text) is None
