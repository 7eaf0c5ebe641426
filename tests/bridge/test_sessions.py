"""Which process serves which legacy client, and where the server's messages go."""

import asyncio

import pytest

from tests.bridge.bridges import Client, is_running, messages, value
from tests.support.waiting import eventually

LOG = "notifications/message"
UPDATED = "notifications/resources/updated"
LIST_CHANGED = "notifications/tools/list_changed"


async def test_each_session_has_its_own_process_until_it_leaves(faulty, connect):
    bridge = faulty()
    one = await connect(bridge, name="one", capabilities={"roots": {}})
    two = await connect(bridge)
    assert [await client.call("count") for client in (one, one, two)] == [1, 2, 1]
    hello = await one.call("hello")
    assert (hello["clientInfo"]["name"], hello["capabilities"]) == ("one", {"roots": {}})
    pid = await one.call("pid")
    await one.leave()
    await eventually(lambda: not is_running(pid))
    assert (await one.attempt("count")).status_code == 404
    assert await two.call("count") == 2


async def test_a_new_session_takes_a_process_that_was_started_for_it_beforehand(faulty, connect):
    bridge = faulty()
    for started in (2, 3):
        await eventually(lambda started=started: len(bridge.journal("start")) == started)
        spare = bridge.journal("start")[-1]["pid"]
        assert await (await connect(bridge)).call("pid") == spare


async def test_sidecars_list_on_one_process_and_get_their_own_for_a_call(faulty, connect):
    bridge = faulty()
    sidecars = [await connect(bridge, name="pillion") for _ in range(5)]
    for sidecar in sidecars:
        assert (await sidecar.post("tools/list")).json()["result"]["tools"]
    (lister,) = {entry["pid"] for entry in bridge.journal("tools/list")}
    assert len(bridge.journal("initialize")) == 1

    one, two = sidecars[:2]
    assert sorted(await asyncio.gather(one.call("count"), one.call("count"))) == [1, 2]
    assert await two.call("count") == 1
    assert lister not in {entry["pid"] for entry in bridge.journal("tools/call")}


async def test_at_the_cap_the_longest_unused_session_makes_room(faulty, connect):
    bridge = faulty("--max-sessions=2")
    one, two = await connect(bridge), await connect(bridge)
    await one.call("count")
    await connect(bridge)
    assert (await two.attempt("count")).status_code == 404
    assert await one.call("count") == 2


async def test_at_the_cap_a_session_in_use_is_kept_and_the_newcomer_refused(faulty, connect, http):
    bridge = faulty("--max-sessions=1")
    one = await connect(bridge)
    async with one.streaming():
        assert (await Client(http, bridge.url).initialize()).status_code == 429
        assert (await (await connect(bridge, name="pillion")).attempt("count")).status_code == 429
        assert await one.call("count") == 1


async def test_an_idle_session_ends_and_one_with_an_open_stream_stays(faulty, connect):
    bridge = faulty("--idle-timeout=2")
    listening = await connect(bridge)
    async with listening.streaming():
        idle = await connect(bridge)
        pid = await idle.call("pid")
        await eventually(lambda: not is_running(pid))
        assert (await idle.attempt("count")).status_code == 404
        assert await listening.call("count") == 1


@pytest.mark.parametrize("flags", [[], ["--shared"]])
async def test_equal_ids_and_tokens_of_two_clients_do_not_cross(faulty, connect, flags, tmp_path):
    bridge, gate = faulty(*flags), tmp_path / "gate"
    one, two = await connect(bridge), await connect(bridge)
    params = {"name": "wait", "arguments": {"path": str(gate)}, "_meta": {"progressToken": "t"}}
    async with (
        one.streaming("tools/call", params, "same") as first,
        two.streaming("tools/call", params, "same") as second,
    ):
        for stream in (first, second):
            assert (await anext(stream))["params"] == {"progressToken": "t", "progress": 1}
        await one.send(method="notifications/cancelled", params={"requestId": "same"})
        assert [message async for message in first] == []
        (cancelled,) = await eventually(lambda: bridge.journal("notifications/cancelled"))
        assert cancelled["params"]["requestId"] == bridge.journal("tools/call")[0]["id"]
        gate.touch()
        assert [message["id"] async for message in second] == ["same"]


async def test_hanging_up_cancels_nothing_and_the_call_can_still_be_cancelled(faulty, connect):
    bridge = faulty()
    client = await connect(bridge)
    params = {"name": "wait", "arguments": {"path": "/never"}, "_meta": {"progressToken": 1}}
    async with client.streaming("tools/call", params, "left") as stream:
        await anext(stream)
    await client.call("count")
    assert not bridge.journal("notifications/cancelled")
    await client.send(method="notifications/cancelled", params={"requestId": "left"})
    await eventually(lambda: bridge.journal("notifications/cancelled"))


async def test_a_question_comes_on_the_only_call_or_else_on_the_standing_stream(faulty, connect):
    bridge = faulty()
    client = await connect(bridge)
    ask = {"name": "ask", "arguments": {"method": "roots/list"}}

    async def answer(stream):
        question = await anext(stream)
        assert question["method"] == "roots/list"
        await client.send(id=question["id"], result={"roots": []})

    async with client.streaming() as standing:
        async with client.streaming("tools/call", ask) as reply:
            await answer(reply)
            assert value(await anext(reply))["result"] == {"roots": []}
        other = {"name": "wait", "arguments": {"path": "/never"}, "_meta": {"progressToken": 1}}
        async with client.streaming("tools/call", other):
            asking = asyncio.create_task(client.call("ask", method="roots/list"))
            await answer(standing)
            assert (await asking)["result"] == {"roots": []}


async def test_a_shared_process_serves_all_and_can_ask_nobody(faulty, connect):
    bridge = faulty("--shared")
    one, two = [await connect(bridge, capabilities={"sampling": {}}) for _ in range(2)]
    assert [await one.call("count"), await two.call("count")] == [1, 2]
    await one.leave()
    assert (await two.call("hello"))["capabilities"] == {}
    assert (await two.call("ask", method="sampling/createMessage"))["error"]["code"] == -32601
    assert (await two.call("ask", method="ping"))["result"] == {}
    assert len(bridge.journal("start")) == 1


async def test_a_shared_process_sends_updates_only_to_those_who_subscribed(faulty, connect):
    bridge = faulty("--shared")
    stays, leaves = await connect(bridge), await connect(bridge)
    for client in (stays, leaves):
        await client.post("resources/subscribe", {"uri": "test://a"})
    await leaves.post("resources/unsubscribe", {"uri": "test://a"})
    assert not bridge.journal("resources/unsubscribe")
    async with stays.streaming() as subscribed, leaves.streaming() as other:
        await stays.call("notify", method=UPDATED, params={"uri": "test://a"})
        await stays.call("notify", method=LIST_CHANGED, params={})
        assert [(await anext(subscribed))["method"] for _ in range(2)] == [UPDATED, LIST_CHANGED]
        assert (await anext(other))["method"] == LIST_CHANGED


async def test_a_shared_process_logs_to_a_call_only_while_it_is_the_only_one(faulty, connect):
    bridge = faulty("--shared")
    one, two = await connect(bridge), await connect(bridge)
    notice = {"method": LOG, "params": {"level": "info", "data": "mine"}}
    assert messages(await one.attempt("notify", **notice))[0]["method"] == LOG
    other = {"name": "wait", "arguments": {"path": "/never"}, "_meta": {"progressToken": 1}}
    async with two.streaming("tools/call", other, "other") as stream:
        assert len(messages(await one.attempt("notify", **notice))) == 1
        await two.send(method="notifications/cancelled", params={"requestId": "other"})
        assert [message["method"] async for message in stream] == ["notifications/progress"]


@pytest.mark.parametrize("flags", [[], ["--shared"]])
async def test_a_batch_is_answered_in_the_revisions_that_have_batches(faulty, connect, flags):
    bridge = faulty(*flags)
    for version, status in (("2025-06-18", 400), ("2025-03-26", 200)):
        client = await connect(bridge, version)
        batch = [client.request("tools/call", {"name": "count"})["json"] for _ in range(2)]
        response = await client.http.post(bridge.url, json=batch, headers=client.headers)
        assert response.status_code == status
    assert [(each["id"], value(each)) for each in response.json()] == [(2, 1), (3, 2)]
