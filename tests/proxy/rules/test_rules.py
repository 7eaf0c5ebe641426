"""Rules and conditional gates, from the manifest to what the server is sent."""

import asyncio
import sys
from pathlib import Path

import pytest

from tests.controller.objects import agent, gated, tool
from tests.proxy.agents import failure_of, succeeded
from tests.support import scripted
from tests.support.waiting import eventually

BRANCH = {
    "tools": ["pu*"],
    "require": 'args.branch.startsWith("agent/")',
    "message": "Push only to agent/ branches.",
}
GOOD, BAD = {"branch": "agent/x"}, {"branch": "main"}


async def test_a_rule_binds_on_every_route_and_a_refused_call_is_never_sent(rig, pod):
    it = await pod({"rules": [BRANCH]})
    routes = [
        (era, prefix + path, name)
        for era, path in (("legacy", "/mcp"), ("modern", "/mcp"), ("sse", "/sse"))
        for prefix, name in (("", "one__push"), ("/servers/one", "push"))
    ]
    for era, path, name in routes:
        client = await rig.agent(it.proxy, era, path)
        assert failure_of(await client.call(name, BAD)).endswith(BRANCH["message"])
        assert succeeded(await client.call(name, GOOD))
    for path, name in (("/mcp/tools/call", "one__push"), ("/servers/one/mcp/tools/call", "push")):
        for arguments in (BAD, GOOD):
            body = {"name": name, "arguments": arguments}
            async with rig.http.post(it.proxy.url + path, json=body) as reply:
                assert bool((await reply.json()).get("isError")) == (arguments is BAD)
    assert it.sent() == [GOOD] * 8
    assert succeeded(await it.agent.call("one__echo", BAD))
    assert (await it.proxy.status())["servers"][0]["tools"] == [
        {"name": "one__echo", "tool": "echo"},
        {"name": "one__push", "tool": "push", "rules": True},
    ]


async def test_arguments_that_could_be_read_in_two_ways_are_refused_and_others_sent_exactly(pod):
    it = await pod({"rules": [BRANCH]})
    for arguments, cause in {
        '{"branch": "main", "branch": "agent/x"}': "twice",
        '{"branch": "agent/x", "Branch": "main"}': "two letter cases",
        '{"BRANCH": "main"}': 'write "branch"',
        '{"branch": "agent/\\u0000"}': "NUL",
        '{"branch": 1}': "could not be checked",
        "{}": "could not be checked",
    }.items():
        assert cause in failure_of(await it.call_raw("one__push", arguments))
    assert it.sent() == []
    exact = '{"n": 1.10, "big": 123456789012345678901234567890, "branch":"agent/\\u00e9"}'
    assert succeeded(await it.call_raw("one__push", exact))
    assert exact.encode() in it.server.got("tools/call")[0].raw


async def test_an_agents_rules_add_to_its_servers_and_see_the_tool_and_the_agent(pod):
    own = [
        {"tools": ["one__push"], "require": "args.branch.size() < 9"},
        {"require": 'agent == "a" && user == null && tool.server == "one" && tool.name != "echo"'},
        {"require": "tool.annotations.idempotentHint"},
    ]
    tools = [scripted.tool(name, annotations={"idempotentHint": True}) for name in ("echo", "push")]
    manifest = agent("a", pillion={"tools": {"allow": ["one__*"], "rules": own}})
    it = await pod({"rules": [BRANCH]}, manifest, tools=tools)
    assert BRANCH["message"] in failure_of(await it.agent.call("one__push", BAD))
    long = await it.agent.call("one__push", {"branch": "agent/long"})
    assert failure_of(long).endswith("It requires args.branch.size() < 9")
    assert failure_of(await it.agent.call("one__echo"))
    assert succeeded(await it.agent.call("one__push", GOOD))
    assert it.sent() == [GOOD]


async def test_only_false_waives_an_approval(pod):
    schema = {"type": "object", "properties": {"force": {"type": "boolean"}}}
    it = await pod(
        {"approval": [{"when": "args.force == true"}]},
        tools=[scripted.tool("push", inputSchema=schema)],
    )
    assert succeeded(await it.agent.call("one__push", {"force": False}))
    for arguments in ({"force": True}, {"force": "true"}, {}):
        call = it.start("one__push", arguments)
        await it.person.deny()
        assert "denied" in failure_of(await call)
    assert it.sent() == [{"force": False}]


async def test_a_tools_argument_matches_hold_only_the_calls_that_they_find(pod):
    matches = [{"argument": "branch", "pattern": "^release/"}, {"argument": "n", "pattern": "^10$"}]
    it = await pod(None, gated(tool("push", "one", "push"), argumentMatches=matches))
    for arguments in ('{"branch": "my-release/1"}', "{}", '{"n": 100}'):
        assert succeeded(await it.call_raw("one__push", arguments))
    assert 'write "branch"' in failure_of(await it.call_raw("one__push", '{"Branch": "release/1"}'))
    for arguments in ('{"branch": "rel\\u0065ase/1"}', '{"n": 1e1}', '{"branch": "\\u0000"}'):
        call = asyncio.create_task(it.call_raw("one__push", arguments))
        await it.person.deny()
        assert "denied" in failure_of(await call)
    assert len(it.sent()) == 3


async def test_an_agent_cannot_weaken_a_tools_gate(pod):
    lax = {"required": True, "timeout": "10ms", "onTimeout": "proceed"}
    entries = [{"type": "mcp", "name": name, "approval": lax} for name in ("push", "echo")]
    it = await pod(None, gated(tool("push", "one", "push"), timeout="200ms"), agent("a", *entries))
    assert "nobody decided within 0.2 s" in failure_of(await it.agent.call("one__push", BAD))
    assert succeeded(await it.agent.call("one__echo", GOOD))
    assert it.sent() == [GOOD]


async def test_a_rule_that_arrives_while_a_call_waits_for_a_person_binds_it(pod):
    it = await pod({"approval": [{}]})
    bad = it.start("one__push", BAD)
    first = await it.person.asked()
    good = it.start("one__push", GOOD)
    second = await it.person.asked(2)
    await it.change({"approval": [{}], "rules": [BRANCH]})
    for name in (first, second):
        it.person.answer(name, True)
    assert BRANCH["message"] in failure_of(await bad)
    assert succeeded(await good)
    assert it.sent() == [GOOD]


async def test_a_first_rule_or_gate_binds_calls_that_are_already_queued(pod):
    limits = {"maxConcurrentCalls": 1}
    it, release = await pod(limits=limits), asyncio.Event()

    async def slow(call):
        await release.wait()

    async def queued():
        return (await it.proxy.status())["servers"][0]["calls"] == {"running": 1, "queued": 2}

    it.server.next["tools/call"].append(slow)
    it.start("one__echo")
    await eventually(it.sent)
    bad, good = it.start("one__push", BAD), it.start("one__push", GOOD)
    await eventually(queued)
    await it.change({"rules": [BRANCH], "approval": [{"tools": ["push"]}]}, limits=limits)
    release.set()
    assert BRANCH["message"] in failure_of(await bad)
    await it.person.asked()
    assert it.sent() == [{}]
    await it.person.approve()
    assert succeeded(await good)


async def test_a_costly_evaluation_is_stopped_while_other_calls_are_answered(pod):
    doubled = "[args.text]" + ".map(x, [x, x])" * 8
    rules = [{"tools": ["push"], "require": f"args.items.all(i, {doubled} == {doubled})"}]
    it = await pod({"rules": rules})
    costly = it.start("one__push", {"text": "x" * 2_000_000, "items": [0] * 500})
    assert succeeded(await it.agent.call("one__echo"))
    assert "more than its limit" in failure_of(await costly)
    many = await it.agent.call("one__push", {"text": "", "items": [0] * 10_001})
    assert "over the cost limit" in failure_of(many)
    assert succeeded(await it.agent.call("one__push", {"text": "x", "items": [0]}))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
async def test_a_library_is_loaded_only_where_it_is_used(pod):
    it = await pod({"approval": [{"tools": ["push"], "timeout": "1ms"}]})
    maps = Path(f"/proc/{it.proxy.popen.pid}/maps")
    assert failure_of(await it.agent.call("one__push"))
    assert "cel_expr_python" not in maps.read_text()
    await it.change({"rules": [BRANCH]})
    assert succeeded(await it.agent.call("one__push", {**GOOD, "content": "x" * 1_000_000}))
    assert "cel_expr_python" in maps.read_text()
    assert "ext_strings" not in maps.read_text()
    assert "jq.cpython" not in maps.read_text()
    tasks = Path(f"/proc/{it.proxy.popen.pid}/task").iterdir()
    assert not any((task / "children").read_text() for task in tasks)
