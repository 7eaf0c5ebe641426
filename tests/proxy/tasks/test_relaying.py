"""Tasks that a client with the extension follows by itself."""

import asyncio
import json
from unittest import mock

import pytest

from pillion_core.conventions import OVERRIDES_META, READ_RESULT_TOOL, RESULT_META
from pillion_core.mcp import wire
from pillion_runtime.proxy.methods.tasks import notices
from tests.proxy.agents import succeeded, text_of
from tests.proxy.tasks.conftest import QUESTION, WITH_TASKS, about, is_unknown, started
from tests.support import scripted
from tests.support.waiting import eventually

KEY, FIXED = "a-key-that-the-server-echoes", "a-fixed-secret"
CHANGED = "notifications/tasks"
NARROWED = {
    "name": "a",
    "tools": [{"server": "one", "tool": "other"}],
    "narrowed": [
        {
            "server": "one",
            "tool": "echo",
            "filters": [".shown"],
            "fixed": {"pin": FIXED},
            "secret": ["pin"],
        }
    ],
}


async def client(rig, proxy, path="/mcp"):
    return await rig.agent(proxy, "modern", path, capabilities=WITH_TASKS)


def as_run(token):
    return {"meta": {OVERRIDES_META: {"one": {"Authorization": token}}}}


async def test_a_task_is_routed_by_its_id_to_its_end(rig, jobs):
    other = await rig.server("modern")
    proxy = await rig.proxy([other.entry("a"), jobs.server.entry()])
    agent = await client(rig, proxy)
    offered = (await agent.request("server/discover"))["result"]["capabilities"]
    assert offered["extensions"] == WITH_TASKS["extensions"]
    identifier = await started(agent)
    assert "job-1" not in identifier

    state = jobs.set("input_required", inputRequests={"q": QUESTION}, unknown=1)
    shown = (await about(agent, identifier))["result"]
    assert shown == state | {"taskId": identifier, "resultType": "complete"}
    answers = {"q": {"action": "accept"}}
    for answer in (
        await about(agent, identifier, "tasks/update", inputResponses=answers),
        await about(agent, identifier, "tasks/cancel"),
    ):
        assert answer["result"] == {"resultType": "complete"}
    (update,) = jobs.server.got("tasks/update")
    assert (update.http.headers["Mcp-Name"], update.params["inputResponses"]) == ("job-1", answers)
    assert jobs.asked("tasks/cancel") == ["job-1"]

    wide = {"content": [], "structuredContent": {"numbers": [0] * 300_000}}
    jobs.set("completed", result=wide)
    assert (await about(agent, identifier))["result"]["result"] == wide
    assert [line["outcome"] for line in await proxy.call_lines(1)] == ["task"]

    legacy = await rig.agent(proxy, capabilities=WITH_TASKS)
    assert "extensions" not in legacy.hello["capabilities"]
    assert (await about(legacy, identifier))["error"]["code"] == -32601


async def test_an_id_is_useless_to_another_run_or_route_and_when_changed(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry(), jobs.server.entry("two")])
    agent, own_route = await client(rig, proxy), await client(rig, proxy, "/servers/one/mcp")
    identifier = await started(agent, **as_run("ann"))
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        assert is_unknown(await about(agent, identifier, method, **as_run("bob")))
        assert is_unknown(await about(agent, identifier, method))
    assert is_unknown(await about(own_route, identifier, **as_run("ann")))
    for changed in ("job-1", "one.job-1", "two" + identifier[3:], identifier[:-1], "one."):
        assert is_unknown(await about(agent, changed, **as_run("ann")))
    assert not [call for call in jobs.server.calls if call.message["method"].startswith("tasks/")]
    assert "result" in await about(agent, identifier, **as_run("ann"))
    assert jobs.server.got("tasks/get")[0].http.headers["Authorization"] == "ann"


async def test_after_a_restart_a_result_meets_its_tools_policy_on_every_way(rig, jobs):
    entry = jobs.server.entry(headers={"X-Key": KEY}, secretHeaders=["X-Key"], maxCharacters=100)
    first, second, laxer = await asyncio.gather(
        *(
            rig.proxy([entry], *flags, agents=[NARROWED])
            for flags in (["--agent=a"], ["--agent=a"], [])
        )
    )
    identifier = await started(await client(rig, first))
    first.stop()
    agent = await client(rig, second)
    data = json.dumps({"shown": f"{KEY} {FIXED} {'x' * 150}", "hidden": "salary"})
    jobs.finish(data, statusMessage=data, _meta={"copy": data})

    await agent.listen(taskIds=[identifier])
    for state in (await about(agent, identifier))["result"], (await agent.hears(CHANGED))["params"]:
        assert "salary" not in json.dumps(state)
        rest = await agent.call(READ_RESULT_TOOL, state["result"]["_meta"][RESULT_META])
        assert f"[redacted] [redacted] {'x' * 150}" in text_of(state) + text_of(rest)
    jobs.set("failed", error={"code": 7, "message": data, "data": data})
    failed = (await about(agent, identifier))["result"]
    assert failed["error"]["code"] == 7
    assert "salary" not in json.dumps(failed)

    polled = asyncio.create_task((await rig.agent(second)).call("one__echo"))
    await eventually(lambda: "job-2" in jobs.states)
    jobs.finish(data, "job-2")
    assert "[redacted] [redacted] x" in text_of(await polled)
    assert RESULT_META in (await polled)["result"]["_meta"]
    assert "shown" not in text_of(await polled)

    assert is_unknown(await about(await client(rig, laxer), identifier))
    await second.reconfigure([entry | {"tools": {"deny": ["echo"]}}], [NARROWED])
    assert is_unknown(await about(agent, identifier))
    assert len(jobs.server.got("tools/call")) == 2


async def test_a_listener_hears_each_change_of_its_own_tasks_once(rig, jobs):
    agent = await client(rig, await rig.proxy([jobs.server.entry()]))
    own, others = await started(agent), await started(agent, **as_run("bob"))
    wanted = {"notifications": {"taskIds": [own, others, "job-1"]}}
    agent.tasks.append(asyncio.create_task(agent.request("subscriptions/listen", wanted)))
    acknowledged = await agent.hears("notifications/subscriptions/acknowledged")
    assert acknowledged["params"]["notifications"] == {"taskIds": [own]}
    assert (await agent.hears(CHANGED))["params"]["status"] == "working"
    await eventually(lambda: len(jobs.asked("tasks/get")) > 2)
    jobs.finish("done")
    last = (await agent.hears(CHANGED))["params"]
    assert (last["taskId"], text_of(last)) == (own, "done")
    assert last["_meta"] == acknowledged["params"]["_meta"]
    filters = [call.params["notifications"] for call in jobs.server.got("subscriptions/listen")]
    assert {"taskIds": ["job-1"]} in filters

    too_many = {"notifications": {"taskIds": [own] * 101}}
    assert (
        "up to 100" in (await agent.request("subscriptions/listen", too_many))["error"]["message"]
    )


async def test_a_servers_notice_brings_the_next_poll_forward():
    task = mock.Mock(
        next_pause=3600, poll=mock.AsyncMock(return_value=None), listen=mock.AsyncMock()
    )
    watch = notices.Watch(mock.Mock())
    watch.tasks["job-1"] = notices.Watched(task, "sealed")
    running = asyncio.create_task(watch.run(mock.AsyncMock()))
    await eventually(lambda: task.poll.await_count == 1)
    watch.notify(CHANGED, {"taskId": wire.raw("job-1")})
    await eventually(lambda: task.poll.await_count == 2)
    running.cancel()


@pytest.mark.long
async def test_a_task_counts_against_max_concurrent_calls_until_it_ends(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry(limits={"maxConcurrentCalls": 1})])
    agent = await client(rig, proxy)
    identifier = await started(agent)
    second = asyncio.create_task(started(agent))

    async def is_queued():
        return (await proxy.status())["servers"][0]["calls"] == {"running": 1, "queued": 1}

    await eventually(is_queued)
    assert (await about(agent, identifier))["result"]["status"] == "working"
    jobs.finish("done")
    assert await second != identifier


@pytest.mark.long
async def test_a_faulty_task_fails_its_call_and_carries_no_result(rig, jobs):
    async def answering(**fields):
        async def step(call):
            return {"resultType": "task", **fields}

        jobs.server.next["tools/call"].append(step)
        return await agent.call("one__echo")

    agent = await client(rig, await rig.proxy([jobs.server.entry()]))
    assert "no id" in text_of(await answering(taskId=7))
    assert "longer than 4 KiB" in text_of(await answering(taskId="x" * 5000))
    early = await answering(taskId="job", status="completed", result=scripted.text("early"))
    assert succeeded(early)
    assert "result" not in early["result"]
