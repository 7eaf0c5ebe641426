"""A user who has not logged in gets the link, in whichever way their client can take it."""

import asyncio

import pytest
from mcp import Client
from mcp.types import ElicitResult

from pillion_core.conventions import LOGIN_META
from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.identity.conftest import by_header, by_meta, user_of
from tests.support.scripted import status
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"


async def test_the_list_and_the_calls_follow_a_login_and_a_logout(rig, broker, per_user):
    server, proxy = await per_user(offers=("echo", "hidden"), tools={"allow": ["echo"]})
    broker.log_in("bob")
    ann, bob = by_meta(broker.jwt("ann")), by_meta(broker.jwt("bob"))
    agent, link = await rig.agent(proxy), broker.link("ann")
    await agent.listen()
    assert await agent.names(meta=ann) == ["one__login"]
    for name, is_error in (("one__login", False), ("one__echo", True)):
        answer = await agent.call(name, meta=ann)
        assert succeeded(answer) is not is_error
        assert text_of(answer).endswith(link)
        assert answer["result"]["_meta"][LOGIN_META] == {"server": "one", "url": link}
    assert server.calls == []
    assert [line["outcome"] for line in await proxy.call_lines(2)] == ["success", "refused"]
    assert link not in proxy.output
    assert (await proxy.status())["servers"][0]["state"] == "ready"

    broker.log_in("ann")
    await agent.hears(CHANGED)
    assert await agent.names(meta=ann) == ["one__echo"]
    assert "is logged in" in text_of(await agent.call("one__login", meta=ann))
    for name, meta in (("ann", ann), ("bob", bob)):
        assert text_of(await agent.call("one__echo", meta=meta)) == name

    agent.heard.clear()
    broker.log_out("ann")
    await agent.hears(CHANGED)
    assert await agent.names(meta=ann) == ["one__login"]
    assert link in failure_of(await agent.call("one__echo", meta=ann))
    assert text_of(await agent.call("one__echo", meta=bob)) == "bob"
    await eventually(lambda: len(server.got("DELETE")) == 2, "her sessions to end")
    assert {*map(user_of, server.got("DELETE"))} == {"ann"}


async def test_a_login_or_a_revocation_shows_in_the_very_next_request(rig, broker, per_user):
    server, proxy = await per_user(offers=("echo", "login"))
    agent = await rig.agent(proxy, "modern", "/servers/one/mcp", by_header(broker.jwt("ann")))
    assert await agent.names() == ["login"]
    answer = await agent.request("prompts/get", {"name": "greet"})
    assert answer["error"]["data"][LOGIN_META]["url"] == broker.link("ann")
    broker.log_in("ann")
    assert await agent.names() == ["echo", "login"]
    assert text_of(await agent.call("login")) == "ann"
    broker.log_out("ann")
    server.always = {"*": status(401)}
    assert broker.link("ann") in failure_of(await agent.call("echo"))


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_an_official_client_is_asked_to_open_the_link(broker, per_user, mode):
    server, proxy = await per_user("modern")
    asked = []

    async def elicit(_, params):
        asked.append((params.mode, params.url))
        user = params.url.rpartition("/")[2]
        if user == "ann":
            broker.log_in(user)
        return ElicitResult(action="accept" if user == "ann" else "decline")

    async with Client(f"{proxy.url}/mcp", mode=mode, elicitation_callback=elicit) as client:
        done = await client.call_tool("one__echo", {}, meta=by_meta(broker.jwt("ann")))
        declined = await client.call_tool("one__echo", {}, meta=by_meta(broker.jwt("bob")))
    assert asked == [("url", broker.link("ann")), ("url", broker.link("bob"))]
    assert done.content[0].text == "ann"
    assert declined.is_error
    assert broker.link("bob") in declined.content[0].text
    (call,) = server.got("tools/call")
    assert "inputResponses" not in call.params


async def test_a_call_waits_while_its_user_logs_in_with_its_clock_stopped(rig, broker, per_user):
    _, proxy = await per_user(toolCallTimeout=1.5)
    headers, url = by_header(broker.jwt("ann")), {"elicitation": {"url": {}}}
    agent = await rig.agent(proxy, headers=headers, capabilities=url)
    call = asyncio.create_task(agent.call("one__login"))
    question = await agent.hears("elicitation/create")
    await agent.tell(id=question["id"], result={"action": "accept"})
    await eventually(lambda: broker.got["check"], "the first check")
    assert not call.done()
    broker.log_in("ann")
    assert "is logged in" in text_of(await call)
    complete = await agent.hears("notifications/elicitation/complete")
    assert complete["params"] == {"elicitationId": question["params"]["elicitationId"]}
    assert len(await proxy.call_lines(1)) == 1
