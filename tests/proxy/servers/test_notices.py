"""A server's notices and requests reach the client that they are for, and no other."""

import asyncio

import pytest

from tests.proxy.agents import META, failure_of, succeeded, text_of
from tests.support.scripted import event, hang, text, tool
from tests.support.waiting import eventually

LOG, UPDATED = "notifications/message", "notifications/resources/updated"
CHANGED = "notifications/tools/list_changed"


def notice(method, **params):
    return event({"jsonrpc": "2.0", "method": method, "params": params})


async def after_all_notices(server, *agents):
    """Returns once the agents have heard whatever the server sent before."""
    await server.notify(CHANGED)
    for agent in agents:
        await agent.hears(CHANGED)


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_progress_arrives_as_it_happens_under_each_clients_own_token(rig, era):
    server, proxy, first = await rig.path("legacy", era)
    second, release = await rig.agent(proxy, era), asyncio.Event()

    async def working(call):
        token, step = call.params["_meta"]["progressToken"], call.params["arguments"]["step"]
        stream = await call.stream(
            notice("notifications/progress", progressToken=token, progress=step)
        )
        await release.wait()
        await stream.write(event(call.answer(text("done"))))
        return stream

    server.always["tools/call"] = working
    agents = dict(enumerate((first, second)))
    calls = [
        asyncio.create_task(a.call("one__echo", {"step": n}, meta={"progressToken": "t"}))
        for n, a in agents.items()
    ]
    for step, agent in agents.items():
        heard = await agent.hears("notifications/progress")
        assert heard["params"] == {"progressToken": "t", "progress": step}
    release.set()
    assert all(map(succeeded, await asyncio.gather(*calls)))
    assert first.heard == second.heard == []


async def test_a_log_notice_that_names_no_call_goes_only_to_a_sole_user(rig):
    server, proxy, first = await rig.path("sse", "sse", sessions="shared")
    await first.call("one__echo")
    await server.notify(LOG, {"level": "info", "data": "first's"})
    await first.hears(LOG)
    second, third = await rig.agent(proxy, "sse"), await rig.agent(proxy, "sse")
    await second.call("one__echo")
    await third.request("logging/setLevel", {"level": "warning"})
    await third.call("one__echo")
    assert server.got("logging/setLevel")[0].session == server.got("tools/call")[-1].session
    for level in ("info", "error"):
        await server.notify(LOG, {"level": level, "data": ""})
    assert (await third.hears(LOG))["params"]["level"] == "error"
    await after_all_notices(server, first, second)
    assert not any(m["method"] == LOG for agent in (first, second, third) for m in agent.heard)


async def test_a_log_notice_that_names_no_call_goes_to_the_owner_of_its_session(rig):
    server, proxy, first = await rig.path("sse", "sse")
    second = await rig.agent(proxy, "sse")
    for agent in (first, second):
        await agent.call("one__echo")
    await server.notify(LOG, {"level": "info"}, session=server.got("tools/call")[1].session)
    await second.hears(LOG)
    await after_all_notices(server, first)
    assert not any(message["method"] == LOG for message in first.heard)


async def test_a_modern_client_gets_log_notices_only_on_request(rig):
    server, _, agent = await rig.path("legacy", "modern")
    server.always["tools/call"] = lambda call: call.stream(
        notice(LOG, level="info"), event(call.answer(text("")))
    )
    await agent.call("one__echo")
    await agent.call("one__echo", meta={META + "logLevel": "error"})
    assert agent.heard == []
    await agent.call("one__echo", meta={META + "logLevel": "info"})
    assert [message["method"] for message in agent.heard] == [LOG]


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_a_resource_update_reaches_its_subscribers_alone(rig, era):
    server, proxy, legacy = await rig.path(era)
    modern, other = await rig.agent(proxy, "modern"), await rig.agent(proxy, "sse")
    await legacy.listen()
    await legacy.request("resources/subscribe", {"uri": "doc://a"})
    await modern.listen(resourceSubscriptions=["doc://a"])
    await server.notify(UPDATED, {"uri": "doc://a", "_meta": {META + "subscriptionId": 99}})
    assert (await legacy.hears(UPDATED))["params"] == {"uri": "doc://a"}
    assert (await modern.hears(UPDATED))["params"]["_meta"] == {META + "subscriptionId": 1}
    await after_all_notices(server, other)
    assert not any(message["method"] == UPDATED for message in other.heard)


async def test_a_change_notice_makes_the_next_list_current(rig):
    server, _, agent = await rig.path("modern", "modern")
    await agent.listen()
    server.tools = [tool("other")]
    await after_all_notices(server, agent)
    assert await agent.names() == ["one__other"]


async def test_a_servers_request_goes_to_the_owner_of_its_session(rig):
    server, proxy, bystander = await rig.path("sse", "sse")
    first, second = [await rig.agent(proxy, "sse", capabilities={"roots": {}}) for _ in range(2)]
    for agent in (first, second):
        await agent.call("one__echo")
    session = server.got("tools/call")[1].session
    await server.streams[session].write(
        event({"jsonrpc": "2.0", "id": "q", "method": "roots/list"})
    )
    await second.tell(id=(await second.hears("roots/list"))["id"], result={"roots": []})
    (answer,) = await eventually(lambda: server.got("response"))
    assert (answer.session, answer.message["id"], answer.message["result"]) == (
        session,
        "q",
        {"roots": []},
    )
    assert first.heard == bystander.heard == []
    await second.tell(method="notifications/roots/list_changed")
    (told,) = await eventually(lambda: server.got("notifications/roots/list_changed"))
    assert told.session == session
    second.tasks[0].cancel()
    await eventually(lambda: session not in server.sessions, "its session to end with it")


async def test_a_modern_servers_questions_are_put_to_a_legacy_client(rig):
    server, proxy, unable = await rig.path("modern")
    agent = await rig.agent(proxy, capabilities={"elicitation": {"url": {}}})

    async def asking(call):
        if "inputResponses" in call.params:
            return text(call.params["requestState"] + call.params["inputResponses"]["k"]["action"])
        question = {"method": "elicitation/create", "params": {"mode": "url", "url": "x:y"}}
        return {
            "resultType": "input_required",
            "inputRequests": {"k": question},
            "requestState": "s-",
        }

    server.always["tools/call"] = asking
    call = asyncio.create_task(agent.call("one__echo"))
    question = await agent.hears("elicitation/create")
    assert question["params"]["elicitationId"]
    await agent.tell(id=question["id"], result={"action": "accept"})
    assert text_of(await call) == "s-accept"
    assert "needs input" in failure_of(await unable.call("one__echo"))


async def test_each_eras_cancellation_becomes_the_others(rig):
    old, new = await rig.server("legacy"), await rig.server("modern")
    old.always["tools/call"] = new.always["tools/call"] = hang
    proxy = await rig.proxy([old.entry("old"), new.entry("new")])
    modern, legacy = await rig.agent(proxy, "modern"), await rig.agent(proxy)
    calls = [
        asyncio.create_task(modern.call("old__echo")),
        asyncio.create_task(legacy.call("new__echo", identifier="c")),
    ]
    await eventually(lambda: old.got("tools/call") and new.got("tools/call"))
    calls[0].cancel()
    await eventually(lambda: old.got("notifications/cancelled"))
    await legacy.tell(method="notifications/cancelled", params={"requestId": "c"})
    assert await calls[1] is None
    await eventually(lambda: new.got("tools/call")[0].http.transport is None, "the hang-up")
    assert [line["outcome"] for line in await proxy.call_lines(2)] == ["cancelled"] * 2


async def test_a_legacy_clients_hang_up_cancels_nothing(rig):
    server, proxy, agent = await rig.path("modern")
    server.next["tools/call"].append(lambda call: asyncio.sleep(0.7))
    call = asyncio.create_task(agent.call("one__echo"))
    await eventually(lambda: server.got("tools/call"))
    call.cancel()
    (line,) = await proxy.call_lines(1)
    assert line["outcome"] == "success"


async def test_a_subscriber_counts_as_a_user_of_the_session(rig):
    server, proxy, first = await rig.path("sse", "sse", sessions="shared")
    second = await rig.agent(proxy, "sse")
    await first.call("one__echo")
    await second.request("resources/subscribe", {"uri": "doc://second/"})
    await server.notify(LOG, {"level": "info", "data": "subscribed to doc://second/"})
    await after_all_notices(server, first)
    assert not any(message["method"] == LOG for message in first.heard)


async def test_updates_reach_subscribers_of_the_whole_until_the_server_is_restricted(rig):
    server, proxy, whole = await rig.path("sse", "sse")
    part = await rig.agent(proxy, "sse")
    await whole.request("resources/subscribe", {"uri": "doc://a"})
    await part.request("resources/subscribe", {"uri": "doc://a/b"})
    await server.notify(UPDATED, {"uri": "doc://a/b"})
    await whole.hears(UPDATED), await part.hears(UPDATED)
    await proxy.reconfigure([server.entry(tools={"allow": []})])
    await whole.hears(CHANGED)
    await server.notify(UPDATED, {"uri": "doc://a"})
    await after_all_notices(server, whole)
    assert not any(message["method"] == UPDATED for message in whole.heard)


async def test_setting_a_level_keeps_the_session_that_holds_the_clients_state(rig):
    server, _, agent = await rig.path()
    await agent.call("one__echo")
    await agent.request("logging/setLevel", {"level": "error"})
    await agent.call("one__echo")
    assert len({call.session for call in server.got("tools/call")}) == 1
    assert server.got("logging/setLevel")[0].params == {"level": "error"}


async def test_requests_for_a_client_that_does_not_read_them_are_refused(rig):
    server, proxy, _ = await rig.path("sse")
    agent = await rig.agent(proxy, capabilities={"roots": {}})
    await agent.call("one__echo")
    question = {"jsonrpc": "2.0", "method": "roots/list", "params": {"pad": "x" * 10_000}}
    for number in (1, 2):
        await server.streams[server.got("tools/call")[0].session].write(
            event({**question, "id": number})
        )
    (answer,) = await eventually(lambda: server.got("response"))
    assert (answer.message["id"], answer.message["error"]["code"]) == (2, -32603)
