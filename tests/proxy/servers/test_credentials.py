"""A credential goes only where it is meant to, and never comes back to the agent."""

import json

import pytest

from tests.proxy.agents import succeeded, text_of
from tests.support.scripted import event, text, tool

KEY = "sk-live/4f9a+Zq8"


def run(**headers):
    return {"meta": {"pillion.dev/overrides": {"one": headers}}}


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_an_echoed_key_is_taken_out_wherever_it_stands(rig, era):
    said = f"the key {KEY} is odd"
    server = await rig.server(era, [tool("echo", description=said)])
    server.instructions = said
    server.prompts, server.resources = (
        [{"name": "p", "title": said}],
        [{"uri": "a:b", "name": said}],
    )
    proxy = await rig.proxy([server.entry(headers={"X-Api-Key": KEY})])
    agent = await rig.agent(proxy, "sse")

    async def in_result(call):
        nested = json.dumps({"key": KEY}).replace("/", "\\/")
        return {**text(said), "structuredContent": {KEY: [nested], "n": 1.10}, "_meta": {"k": KEY}}

    async def in_error(call):
        failure = call.error(5, said)
        return {**failure, "error": {**failure["error"], "data": {"sent": KEY}}}

    server.next["tools/call"] += [in_result, in_error]
    result, error = await agent.call("one__echo"), await agent.call("one__echo")
    assert text_of(result) == error["error"]["message"] == "the key [redacted] is odd"
    assert result["result"]["structuredContent"] == {
        "[redacted]": ['{"key": "[redacted]"}'],
        "n": 1.1,
    }
    lists = [await agent.request(f"{kind}/list") for kind in ("tools", "prompts", "resources")]
    seen = json.dumps([agent.hello, result, error, lists, await proxy.status()])
    assert seen.count("[redacted] is odd") == 6
    assert "4f9a" not in seen + proxy.output


async def test_every_kind_of_credential_is_taken_out_of_notices_and_results(rig):
    server = await rig.server()
    secrets = ["oauth-token", "from-a-secret", "the-agents-key", "the-runs-token", "in-the-query"]
    entry = server.entry(bearer=secrets[0], headers={"X-Odd": secrets[1], "X-Tenant": "acme-corp"})
    entry |= {"secretHeaders": ["X-Odd"], "url": f"{server.url}?api_key={secrets[4]}"}
    bound = {"name": "a", "tools": [{"server": "one", "tool": "echo"}]}
    bound |= {"headers": {"one": {"X-Other": secrets[2]}}, "secretHeaders": ["X-Other"]}
    entry["overrides"] = {"keep": ["api_key"]}
    agent = await rig.agent(await rig.proxy([entry], "--agent", "a", agents=[bound]))
    said = " ".join([*secrets, "acme-corp"])
    log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": said}}
    server.always["tools/call"] = lambda call: call.stream(
        event(log), event(call.answer(text(said)))
    )
    answer = await agent.call("one__echo", **run(Authorization=f"Bearer {secrets[3]}"))
    heard = await agent.hears("notifications/message")
    assert text_of(answer) == heard["params"]["data"] == "[redacted] " * 5 + "acme-corp"


async def test_a_runs_credential_replaces_every_shared_one(rig):
    server = await rig.server()
    shared = {
        "X-Api-Key": "shared-key",
        "Cookie": "sid=shared",
        "X-Gate-Key": "gate",
        "X-Tenant": "acme",
    }
    rules = {"allow": ["*"], "keep": ["x-gate-key"]}
    entry = server.entry(headers=shared, bearer="shared-token", overrides=rules)
    agent = await rig.agent(await rig.proxy([entry]))

    async def sent_with(**own):
        assert succeeded(await agent.call("one__echo", **run(**own)))
        headers = server.got("tools/call")[-1].http.headers
        return {name: headers[name] for name in [*shared, "Authorization"] if name in headers}

    kept = {"X-Gate-Key": "gate", "X-Tenant": "acme"}
    assert await sent_with(Authorization="Bearer ann") == {**kept, "Authorization": "Bearer ann"}
    assert await sent_with(**{"x-api-key": "bob"}) == {**kept, "X-Api-Key": "bob"}
    everything = {**shared, "Authorization": "Bearer shared-token", "X-Tenant": "other"}
    assert await sent_with(**{"X-Tenant": "other"}) == everything


async def test_a_run_is_refused_where_the_shared_key_is_part_of_the_address(rig):
    server = await rig.server()
    proxy = await rig.proxy([server.entry(url=f"{server.url}?token=shared-key")])
    answer = await (await rig.agent(proxy)).call("one__echo", **run(Authorization="Bearer ann"))
    assert "holds a shared key" in answer["error"]["message"]
    assert not any("Authorization" in call.http.headers for call in server.calls)
