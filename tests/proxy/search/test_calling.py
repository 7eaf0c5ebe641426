"""A call through `pillion__call_tool` is the real tool's call."""

import asyncio
import json

from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.search.searching import CALL, ON, SEARCH, through
from tests.proxy.tasks.conftest import WITH_TASKS, about
from tests.support import scripted
from tests.support.waiting import eventually


async def test_it_meets_the_real_tools_rules_approval_retries_limits_and_log(pod):
    policy = {
        "deny": ["push-all"],
        "rules": [{"tools": ["echo"], "require": "args.n == 1", "message": "Only one."}],
        "approval": [{"tools": ["push"]}],
    }
    it = await pod(policy, tools=("echo", "push", "push-all"), limits={"callsPerMinute": 2})
    it.agent.headers |= ON
    assert "Only one." in failure_of(await through(it.agent, "one__echo", {"n": 2}))
    twice = '{"name": "one__echo", "arguments": "{\\"n\\": 1, \\"n\\": 2}"}'
    it.agent.http.headers.update(ON)
    assert (await it.call_raw(CALL, twice))["result"]["isError"]

    it.server.next["tools/call"].append(scripted.status(429))
    assert succeeded(await through(it.agent, "one__echo", {"n": 1}))
    held = asyncio.create_task(through(it.agent, "one__push", {"to": "main"}))
    await it.person.approve()
    assert succeeded(await held)
    assert "2 calls a minute" in failure_of(await through(it.agent, "one__echo", {"n": 1}))

    assert failure_of(await through(it.agent, "one__push-all")).startswith(
        "Unknown tool: one__push-all. Did you mean one__push? "
    )
    assert "Did you mean one__echo?" in failure_of(await through(it.agent, "echo"))
    assert "Did you mean one__echo" in (await it.agent.call("one__ecko"))["error"]["message"]
    assert it.sent() == [{"n": 1}, {"n": 1}, {"to": "main"}]
    lines = [
        (each["tool"], each["outcome"], each["attempts"]) for each in await it.proxy.call_lines(8)
    ]
    assert lines[2:4] == [("echo", "success", 2), ("push", "success", 1)]
    assert [outcome for _, outcome, _ in lines[:2] + lines[4:]] == ["refused"] * 6
    assert not any(name.startswith("pillion") for name, _, _ in lines)


async def test_arguments_progress_and_input_rounds_pass_as_in_a_direct_call(rig):
    mirrored = {
        "type": "object",
        "properties": {"repo": {"type": "string", "x-mcp-header": "Repo"}},
    }
    server = await rig.server("modern", [scripted.tool("push", inputSchema=mirrored)])
    agent = await rig.agent(await rig.proxy([server.entry()], "--tool-search"), "modern")

    for arguments in ({"repo": "a"}, ' {"repo": "a"} '):
        assert json.loads(text_of(await through(agent, " one__push", arguments)))[1] == {
            "repo": "a"
        }
    assert succeeded(await agent.call("one__push", {"repo": "a"}))
    assert [call.http.headers["Mcp-Param-Repo"] for call in server.got("tools/call")] == ["a"] * 3
    assert "error" in await agent.call("one__push", {"repo": "a"}, headers={"Mcp-Param-Repo": "b"})
    for arguments in ([], "[]", "{", "{} {}", 3):
        assert "must be a JSON object" in failure_of(await through(agent, "one__push", arguments))
    assert 'and not "repo"' in failure_of(
        await agent.call(CALL, {"name": "one__push", "repo": "a"})
    )
    assert "Unknown tool" in failure_of(await through(agent, CALL, {"name": "one__push"}))
    assert "one__push" in text_of(await through(agent, SEARCH, {"query": "push"}))
    assert len(server.got("tools/call")) == 3

    async def ask(call):
        progress = {"progressToken": call.params["_meta"]["progressToken"], "progress": 1}
        notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
        question = call.answer({"resultType": "input_required", "requestState": "half"})
        return await call.stream(scripted.event(notice), scripted.event(question))

    server.next["tools/call"].append(ask)
    asked = (await through(agent, "one__push", meta={"progressToken": "p"}))["result"]
    assert (await agent.hears("notifications/progress"))["params"]["progressToken"] == "p"
    again = {
        "name": CALL,
        "arguments": {"name": "one__push"},
        "requestState": asked["requestState"],
    }
    assert succeeded(await agent.request("tools/call", again))
    assert server.got("tools/call")[-1].params["requestState"] == "half"


async def test_it_may_become_a_task_that_the_client_or_the_proxy_follows(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry()], "--tool-search")
    agent = await rig.agent(proxy, "modern", capabilities=WITH_TASKS)
    identifier = (await through(agent, "one__echo"))["result"]["taskId"]
    jobs.finish("first")
    assert text_of((await about(agent, identifier))["result"]) == "first"

    waiting = asyncio.create_task(through(await rig.agent(proxy), "one__echo"))
    await eventually(lambda: "job-2" in jobs.states, "the second task")
    jobs.finish("second", "job-2")
    assert text_of(await waiting) == "second"
