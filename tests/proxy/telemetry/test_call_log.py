"""Each tool call gives one line, however it ends and whichever way it came."""

import asyncio
import re
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from pillion_core import conventions
from pillion_core.mcp import names
from pillion_runtime.proxy.telemetry.call_log import Line, Outcome
from tests.support.scripted import hang, rpc_error, status
from tests.support.waiting import eventually

PAGE = Path(__file__).parents[3] / "docs/audit.md"
TRACE = "0af7651916cd43dd8448eb211c80319c"
POD = {
    conventions.POD_NAMESPACE_VARIABLE: "team-a",
    conventions.POD_NAME_VARIABLE: "triage-0",
    conventions.SERVICE_ACCOUNT_VARIABLE: "bots",
}


def endings(lines):
    return [(line["server"], line["tool"], line["outcome"]) for line in lines]


def documented(heading):
    """The first two cells of each row of the table under that heading."""
    table = PAGE.read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return dict(re.findall(r"^\| `(\w+)` \| ([^|]+) \|", table, re.M))


async def plain_call(rig, url, name, **headers):
    async with rig.http.post(f"{url}/tools/call", json={"name": name}, headers=headers) as reply:
        await reply.read()


async def test_the_line_names_the_pod_and_the_trace_and_has_the_documented_fields(rig):
    server = await rig.server()
    agents = [{"name": "triage", "tools": [{"server": "one", "tool": "echo"}]}]
    proxy = await rig.proxy([server.entry()], "--agent=triage", agents=agents, env=POD)
    agent = await rig.agent(proxy)
    parent = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
    await agent.call("one__echo", meta=parent)
    await agent.call("nobodys", headers=parent)
    await agent.call("one__echo", headers={"traceparent": "00-not-a-trace"})
    lines = await proxy.call_lines(3)
    assert [line["trace_id"] for line in lines] == [TRACE, TRACE, None]
    fields = documented("Fields")
    for line in lines:
        pod = [line[key] for key in ("namespace", "pod", "service_account", "agent")]
        assert pod == ["team-a", "triage-0", "bots", "triage"]
        assert set(line) == {name for name, when in fields.items() if when == "Always"}
    assert set(fields) == {*lines[0], *Line.__struct_fields__, "query"}
    example = PAGE.read_text().split("```json\n")[1].split("```")[0]
    assert set(lines[0]) <= set(re.findall(r'"(\w+)":', example))


def test_every_outcome_is_documented():
    assert set(documented("Outcomes")) == set(get_args(Outcome))


async def test_server_and_tool_are_spelled_alike_on_every_route_and_for_every_ending(rig):
    server = await rig.server(tools=("files.read", "files.drop", "echo"))
    entries = [server.entry(tools={"deny": ["*.drop"]}), {"name": "two", "withheld": "no Secret"}]
    proxy = await rig.proxy(entries)
    cases = [
        ("one", "files.read", "success"),
        ("one", "files.drop", "refused"),
        ("one", "made-up", "refused"),
        ("two", "echo", "refused"),
    ]
    expected = []
    for era in ("legacy", "modern", "sse", "plain"):
        for owner, tool, outcome in cases:
            for path, name in (("", names.prefixed(owner, tool)), (f"/servers/{owner}", tool)):
                if era == "plain":
                    await plain_call(rig, f"{proxy.url}{path}/mcp", name)
                else:
                    await (await rig.agent(proxy, era, f"{path}/mcp")).call(name)
                expected.append((owner, tool, outcome))
    lines = await proxy.call_lines(len(expected))
    assert endings(lines) == expected
    reasons = [line["reason"] for line in lines[:8:2]]
    assert reasons[0] is None
    assert "'*.drop' in spec.pillion.tools.deny" in reasons[1]
    assert "Unknown tool" in reasons[2]
    assert "withheld: no Secret" in reasons[3]
    metrics = await proxy.metrics()
    assert metrics['pillion_proxy_tool_calls_total{outcome="refused",server="one"}'] == 16
    assert metrics['pillion_proxy_tool_calls_total{outcome="refused",server=""}'] == 8


async def test_search_logs_the_real_tool_and_the_proxys_own_have_no_server(rig):
    server = await rig.server()
    proxy = await rig.proxy([server.entry(auditArguments="full")], "--tool-search")
    agent = await rig.agent(proxy)
    await agent.call(conventions.SEARCH_TOOL, {"query": "echo"})
    for name in ("one__echo", "one__ehco", "two__echo", 7):
        await agent.call(conventions.CALL_TOOL, {"name": name, "arguments": {"a": 1}})
    await agent.call("one__echo", headers={conventions.USER_HEADER: "not.verified.jwt"})
    lines = await proxy.call_lines(6)
    assert endings(lines) == [
        (None, conventions.SEARCH_TOOL, "success"),
        ("one", "echo", "success"),
        ("one", "ehco", "refused"),
        (None, "two__echo", "refused"),
        (None, conventions.CALL_TOOL, "refused"),
        ("one", "echo", "refused"),
    ]
    assert lines[1]["arguments"] == {"a": 1}
    assert (lines[5]["user"], lines[5]["reason"][:20]) == (None, "Pillion-User refused")
    assert "not.verified.jwt" not in proxy.output


async def test_a_call_that_is_refused_before_it_is_read_gets_its_line(rig):
    server, proxy, legacy = await rig.path()
    modern = await rig.agent(proxy, "modern")
    broken = {conventions.OVERRIDES_HEADER: "{"}
    for agent in (legacy, modern):
        await agent.call("one__echo", headers=broken)
        await agent.call("one__echo", headers={conventions.OVERRIDES_HEADER: '{"x":{"A":"b"}}'})
        await agent.call("one__echo", ["not an object"])
    await plain_call(rig, f"{proxy.url}/mcp", "one__echo", **broken)
    await legacy.call("one__echo", headers={"Mcp-Session-Id": "ended"})
    await modern.call("one__echo", headers={"Mcp-Name": "another"})
    await legacy.request("tools/list", headers=broken)
    await legacy.request("tools/call", {})
    await legacy.call("nobodys")
    lines = await proxy.call_lines(11)
    unnamed = [(None, None, "refused"), (None, "nobodys", "refused")]
    assert endings(lines) == [("one", "echo", "refused")] * 9 + unnamed
    assert all(line["reason"] and line["attempts"] == 0 for line in lines)
    assert not server.got("tools/call")


async def test_failed_and_cancelled_calls_say_why_and_quote_no_argument(rig):
    rules = [{"require": "args.table[args.key] == 1", "tools": ["ruled"]}]
    server, proxy, agent = await rig.path(offers=("echo", "ruled"), tools={"rules": rules})
    server.next["tools/call"] += [status(403), rpc_error(200, -32602, "hunter2 is wrong"), hang]
    await agent.call("one__echo")
    await agent.call("one__echo")
    refused = await agent.call("one__ruled", {"table": {}, "key": "hunter2"})
    assert "hunter2" in str(refused)
    waiting = asyncio.create_task(agent.call("one__echo", identifier="last"))
    await eventually(lambda: len(server.got("tools/call")) == 3)
    await agent.tell(method="notifications/cancelled", params={"requestId": "last"})
    await waiting
    lines = await proxy.call_lines(4)
    assert endings(lines) == [
        ("one", "echo", "failed"),
        ("one", "echo", "protocol_error"),
        ("one", "ruled", "refused"),
        ("one", "echo", "cancelled"),
    ]
    for line, part in zip(lines, ("403", "-32602", "could not be checked"), strict=False):
        assert part in line["reason"]
    assert "hunter2" not in proxy.output


async def test_a_call_that_is_cancelled_before_there_is_a_config_gets_its_line(rig):
    proxy = await rig.proxy(None)
    body = b'{"name": "one__echo"}'
    _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(proxy.url).port)
    head = b"POST /mcp/tools/call HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    writer.write(head % len(body) + body)
    # The proxy reads its connections in order, so this answer shows that it has the call.
    await proxy.status()
    writer.close()
    assert endings(await proxy.call_lines(1)) == [(None, "one__echo", "cancelled")]
