"""Tasks that the proxy follows for a client without the extension."""

import asyncio

import pytest

from pillion_core.mcp.protocol import CAPABILITIES_KEY
from tests.proxy.agents import failure_of, text_of
from tests.proxy.tasks.conftest import QUESTION, WITH_TASKS
from tests.support import scripted
from tests.support.waiting import eventually

ACCEPT = {"action": "accept", "content": {}}


async def running(jobs, agent, **options):
    """A call, and its job once the proxy has begun to poll for it."""
    job = f"job-{len(jobs.states) + 1}"
    agent.tasks.append(call := asyncio.create_task(agent.call("one__echo", **options)))
    await eventually(lambda: job in jobs.asked("tasks/get"))
    return call, job


async def test_each_kind_of_client_gets_a_plain_result_from_one_start(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry()])
    for era in ("modern", "legacy", "sse"):
        agent = await rig.agent(proxy, era)
        call, job = await running(jobs, agent, meta={"progressToken": "p"})
        assert (await agent.hears("notifications/progress"))["params"]["progressToken"] == "p"
        jobs.finish(era, job)
        result = (await call)["result"]
        assert result.pop("resultType", None) == ("complete" if era == "modern" else None)
        assert result == scripted.text(era)
    sent = jobs.server.got("tools/call")
    assert [call.params["_meta"][CAPABILITIES_KEY] for call in sent] == [WITH_TASKS] * 3
    assert [line["outcome"] for line in await proxy.call_lines(3)] == ["success"] * 3

    call, job = await running(jobs, agent)
    jobs.set("failed", job, error={"code": 7, "message": "broken"})
    assert (await call)["error"] == {"code": 7, "message": "broken"}
    call, job = await running(jobs, agent)
    jobs.set("cancelled", job)
    assert "cancelled the call's task" in failure_of(await call)
    assert not jobs.asked("tasks/cancel")
    call, job = await running(jobs, agent)
    jobs.states[job] = None
    assert "task was lost" in failure_of(await call)
    assert len(jobs.server.got("tools/call")) == 6


async def test_a_tasks_question_is_put_to_the_client_once(rig, jobs):
    proxy, takes = await rig.proxy([jobs.server.entry()]), {"elicitation": {}}
    legacy = await rig.agent(proxy, capabilities=takes)
    call, job = await running(jobs, legacy)
    jobs.set("input_required", job, inputRequests={"q": QUESTION})
    await legacy.tell(id=(await legacy.hears("elicitation/create"))["id"], result=ACCEPT)
    polls = len(jobs.asked("tasks/get"))
    await eventually(lambda: len(jobs.asked("tasks/get")) > polls + 1)
    jobs.finish("done", job)
    assert text_of(await call) == "done"

    modern = await rig.agent(proxy, "modern", capabilities=takes)
    call, job = await running(jobs, modern)
    jobs.set("input_required", job, inputRequests={"q": QUESTION})
    asked = (await call)["result"]
    ((key, question),) = asked["inputRequests"].items()
    assert question == QUESTION
    jobs.finish("done", job)
    again = {"requestState": asked["requestState"], "inputResponses": {key: ACCEPT}}
    answer = await modern.request("tools/call", {"name": "one__echo", "arguments": {}, **again})
    assert text_of(answer) == "done"
    updates = [call.params["inputResponses"] for call in jobs.server.got("tasks/update")]
    assert updates == [{"q": ACCEPT}] * 2

    call, job = await running(jobs, await rig.agent(proxy, "modern"))
    jobs.set("input_required", job, inputRequests={"q": QUESTION})
    assert "needs input that the client refused" in failure_of(await call)
    await eventually(lambda: jobs.asked("tasks/cancel") == [job])
    assert len(jobs.server.got("tools/call")) == 3


async def test_a_task_is_cancelled_when_nobody_can_get_its_result(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry()])
    for era in ("modern", "legacy"):
        agent = await rig.agent(proxy, era)
        call, job = await running(jobs, agent)
        call.cancel()
        await eventually(lambda job=job: job in jobs.asked("tasks/cancel"))

    call, job = await running(jobs, agent)
    await proxy.reconfigure([jobs.server.entry(tools={"deny": ["echo"]})])
    assert "taken away while it ran" in (await call)["error"]["message"]
    await eventually(lambda: jobs.asked("tasks/cancel") == [*jobs.states])


@pytest.mark.long
async def test_a_task_is_cancelled_at_the_tools_timeout(rig, jobs):
    agent = await rig.agent(await rig.proxy([jobs.server.entry(toolCallTimeout=3)]), "modern")
    assert "timed out" in failure_of(await agent.call("one__echo"))
    await eventually(lambda: jobs.asked("tasks/cancel") == ["job-1"])


async def test_neither_an_outage_nor_new_terms_start_the_tool_again(rig, jobs):
    entry = jobs.server.entry(retryPolicy="always")
    proxy = await rig.proxy([entry], env={"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"})
    call, job = await running(jobs, await rig.agent(proxy, "modern"))
    await proxy.reconfigure([entry | {"tools": {"rules": [{"require": "true"}]}}])
    faults = jobs.server.next["tasks/get"]
    faults += scripted.status(502), scripted.cut, scripted.rpc_error(200, -32603, "busy")
    await eventually(lambda: not faults)
    jobs.finish("done", job)
    assert (await call)["result"]["content"] == scripted.text("done")["content"]
    assert len(jobs.server.got("tools/call")) == 1


@pytest.mark.long
async def test_a_task_outlasts_a_restart_of_its_server(rig, jobs):
    proxy = await rig.proxy([jobs.server.entry()])
    call, job = await running(jobs, await rig.agent(proxy))
    await jobs.server.stop()
    await eventually(lambda: proxy.log("server unavailable"))
    jobs.finish("done", job)
    await jobs.server.start()
    assert text_of(await call) == "done"
    assert len(jobs.server.got("tools/call")) == 1
