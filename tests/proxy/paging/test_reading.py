"""Reading a long result in parts from a real proxy."""

import json

from tests.controller.objects import agent as agent_named
from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.search.searching import ON, through
from tests.support import scripted

READ, MORE = "pillion__read_result", "pillion.dev/result"
KEY = "a-key-that-the-server-echoes"
LONG = "".join(f"{number} \U0001f600\r\n" for number in range(400))
TYPED = scripted.tool("echo", outputSchema={"type": "object"})


def answering(text):
    async def step(call):
        return scripted.text(text)

    return step


async def joined(call, answer):
    pieces = [text_of(answer)]
    while more := answer["result"].get("_meta", {}).get(MORE):
        answer = await call(READ, more)
        assert succeeded(answer), answer
        pieces.append(text_of(answer))
    assert len(pieces) > 1
    return "".join(pieces)


async def test_every_route_gives_the_redacted_text_in_parts_from_one_run(rig):
    server = await rig.server("legacy", [TYPED])
    server.always["tools/call"] = answering("x" * 990 + KEY + LONG)
    secret = {"headers": {"X-Api-Key": KEY}}
    proxy = await rig.proxy(
        [server.entry(maxCharacters=1000, **secret), server.entry("whole", **secret)]
    )
    agent = await rig.agent(proxy)
    listed = (await agent.request("tools/list"))["result"]["tools"]
    assert {each["name"]: "outputSchema" in each for each in listed} == {
        READ: False,
        "one__echo": False,
        "whole__echo": True,
    }
    assert await (await rig.agent(proxy, path="/servers/whole/mcp")).names() == ["echo"]
    expected = text_of(await agent.call("whole__echo"))
    assert (KEY in expected, expected.endswith(LONG)) == (False, True)

    for era in ("modern", "legacy", "sse"):
        for path, name in (("/mcp", "one__echo"), ("/servers/one/mcp", "echo")):
            agent = await rig.agent(proxy, era, path)
            assert READ in await agent.names()
            assert await joined(agent.call, await agent.call(name)) == expected

    async def plain(name, arguments):
        body = {"name": name, "arguments": arguments}
        async with rig.http.post(f"{proxy.url}/mcp/tools/call", json=body) as reply:
            return {"result": await reply.json()}

    assert await joined(plain, await plain("one__echo", {})) == expected
    agent = await rig.agent(proxy, headers=ON)
    first = await through(agent, "one__echo")
    assert await joined(lambda *given: through(agent, *given), first) == expected
    assert len(server.got("tools/call")) == 9


async def test_a_result_is_for_its_own_client_and_run_while_the_pod_has_the_tool(rig):
    server, proxy, agent = await rig.path(maxCharacters=1000, overrides={"allow": ["X-Tenant"]})
    server.always["tools/call"] = answering(LONG)
    more = (await agent.call("one__echo"))["result"]["_meta"][MORE]
    gone = failure_of(await agent.call(READ, {**more, "id": "unknown"}))
    assert "has expired" in gone
    run = {"pillion.dev/overrides": {"one": {"X-Tenant": "red"}}}
    for other, meta in (
        (await rig.agent(proxy), None),
        (await rig.agent(proxy, "modern"), None),
        (agent, {"pillion.dev/session": "another"}),
        (agent, run),
    ):
        assert failure_of(await other.call(READ, more, meta=meta)) == gone

    for offset in (0, 7, "7", len(LONG)):
        answer = await agent.call(READ, {**more, "offset": offset})
        assert text_of(answer) == LONG[int(offset) :][:1000]
    for offset in (-1, len(LONG) + 1, "next"):
        answer = await agent.call(READ, {**more, "offset": offset})
        assert f"from 0 to {len(LONG)}" in failure_of(answer)

    await proxy.reconfigure([server.entry(maxCharacters=1000, tools={"deny": ["echo"]})])
    assert failure_of(await agent.call(READ, more)) == gone
    assert len(server.got("tools/call")) == 1


async def test_only_what_a_filter_leaves_is_kept(pod):
    entry = {"type": "mcp", "name": "echo", "functions": [{"name": "jq", "value": "{notes}"}]}
    it = await pod({}, agent_named("a", entry), results={"maxCharacters": 1000})
    it.server.always["tools/call"] = answering(json.dumps({"notes": LONG, "salary": 1}))
    assert json.loads(await joined(it.agent.call, await it.agent.call("one__echo"))) == {
        "notes": LONG
    }
