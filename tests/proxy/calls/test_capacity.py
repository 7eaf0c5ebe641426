"""A stuck server, or a client that has left, takes nothing from the other calls."""

import asyncio
import json
import signal

import pytest

from pillion_core.mcp.wire import MAX_MESSAGE_BYTES
from tests.proxy.agents import succeeded, text_of
from tests.support.scripted import event, hang, text
from tests.support.waiting import eventually


async def abandon(agent, server, name, count):
    """Makes calls that the server never answers, and hangs up on them."""
    before = len(server.got("tools/call"))
    server.next["tools/call"] += [hang] * count
    calls = [asyncio.create_task(agent.call(name)) for _ in range(count)]
    await eventually(lambda: len(server.got("tools/call")) == before + count)
    for call in calls:
        call.cancel()


async def succeeds(agent, name):
    return succeeded(await agent.call(name))


async def test_hung_reads_on_any_number_of_servers_leave_room_for_another(rig):
    stuck, fine = await rig.server(), await rig.server()
    stuck.always["resources/read"] = hang
    proxy = await rig.proxy([*(stuck.entry(f"s{n}") for n in range(5)), fine.entry("fine")])
    refusals = []
    for number in range(5):
        agent = await rig.agent(proxy, path=f"/servers/s{number}/mcp")
        reads = [agent.request("resources/read", {"uri": "a:b"}) for _ in range(260)]
        agent.tasks += map(asyncio.create_task, reads)
        for task in agent.tasks:
            task.add_done_callback(refusals.append)
        total = 260 * (number + 1)
        await eventually(
            lambda total=total: len(stuck.got("resources/read")) + len(refusals) == total
        )
    assert "256 calls" in refusals[0].result()["error"]["message"]
    assert "for other servers" in refusals[-1].result()["error"]["message"]
    assert succeeded(await (await rig.agent(proxy)).call("fine__echo"))


@pytest.mark.long
async def test_a_hung_request_ends_at_its_deadline_unless_a_person_is_being_asked(rig):
    server, proxy, agent = await rig.path("modern")
    asked = await rig.agent(proxy, capabilities={"elicitation": {}})

    async def reading(call):
        if call.params["uri"] == "a:hung":
            await hang(call)
        question = {"k": {"method": "elicitation/create", "params": {}}}
        asking = {"resultType": "input_required", "inputRequests": question}
        return None if "inputResponses" in call.params else asking

    server.always["resources/read"] = reading
    patient = asyncio.create_task(asked.request("resources/read", {"uri": "a:asks"}))
    question = await asked.hears("elicitation/create")
    hung = await agent.request("resources/read", {"uri": "a:hung"})
    assert "timeout of 30 s" in hung["error"]["message"]
    await asked.tell(id=question["id"], result={"action": "accept"})
    assert succeeded(await patient)


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_an_oversized_notice_fails_no_call(rig, era):
    server, _, agent = await rig.path(era)
    params = {"level": "info", "data": "x" * MAX_MESSAGE_BYTES}
    notice = event({"jsonrpc": "2.0", "method": "notifications/message", "params": params})

    async def noisy(call):
        if era == "legacy":
            return await call.stream(notice, event(call.answer(text("done"))))
        await server.streams[call.session].write(notice)
        return text("done")

    server.next["tools/call"].append(noisy)
    assert text_of(await agent.call("one__echo")) == "done"


async def test_abandoned_calls_give_way_to_a_live_one_and_to_a_new_client(rig):
    server = await rig.server("modern")
    proxy = await rig.proxy([server.entry(f"s{n}") for n in range(5)])
    agent = await rig.agent(proxy)
    for number in range(5):
        await abandon(agent, server, f"s{number}__echo", 256 if number < 3 else 128 >> number - 3)
        await eventually(lambda number=number: succeeds(agent, f"s{number}__echo"))
    for _ in range(3):
        await abandon(agent, server, "s4__echo", 32)
        await eventually(lambda: succeeds(agent, "s4__echo"))
    assert await succeeds(await rig.agent(proxy), "s0__echo")


async def test_an_abandoned_call_gives_up_its_turn(rig):
    server, proxy, agent = await rig.path(limits={"maxConcurrentCalls": 1})
    await abandon(agent, server, "one__echo", 1)
    assert await succeeds(agent, "one__echo")
    assert [line["outcome"] for line in await proxy.call_lines(2)] == ["cancelled", "success"]


@pytest.mark.parametrize("hangs_up", ["before the signal", "after the signal"])
async def test_an_abandoned_call_does_not_hold_up_shutdown(rig, hangs_up):
    server, proxy, agent = await rig.path()
    server.next["tools/call"].append(hang)
    call = asyncio.create_task(agent.call("one__echo"))
    await eventually(lambda: server.got("tools/call"))
    if hangs_up == "before the signal":
        call.cancel()
    proxy.popen.send_signal(signal.SIGTERM)
    await eventually(lambda: proxy.log("finishing the calls in flight"))
    call.cancel()
    assert await asyncio.to_thread(proxy.popen.wait, 60) == 0
    assert json.loads(server.got("notifications/cancelled")[0].raw)["params"]["requestId"]
