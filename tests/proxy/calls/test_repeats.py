"""A write runs once, and whatever may have run twice says so."""

import asyncio

import pytest
from aiohttp import web

from tests.proxy.agents import failure_of, succeeded, texts_of
from tests.support.scripted import hang, rpc_error, status, tool

DROP = tool("drop", annotations={"destructiveHint": True})
READ = tool("read", annotations={"readOnlyHint": True})
REPEATED = "pillion.dev/repeated"


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_an_error_that_sounds_like_a_lost_session_does_not_repeat_a_write(rig, era):
    server, _, agent = await rig.path(era, offers=[DROP])
    steps = [
        status(400, "the browser session has expired"),
        status(404, "Session not found"),
        rpc_error(400, -32000, "Bad Request"),
        rpc_error(400, -32000, "Bad Request: no valid session", with_id=False),
        rpc_error(500, -32603, "not initialized"),
    ]
    for count, step in enumerate(steps, 1):
        server.next["tools/call"].append(step)
        assert not succeeded(await agent.call("one__drop"))
        assert len(server.got("tools/call")) == count
    assert len({call.session for call in server.got("tools/call")}) == 1


async def test_a_write_that_ends_its_own_session_and_fails_is_not_repeated(rig):
    server, _, agent = await rig.path(offers=[DROP])

    async def runs_and_forgets(call):
        server.sessions.discard(call.session)
        return await status(400, "your session crashed while dropping")(call)

    server.next["tools/call"].append(runs_and_forgets)
    failure_of(await agent.call("one__drop"))
    assert len(server.got("tools/call")) == 1


async def test_an_unsafe_write_is_resent_after_503_only_when_the_server_asks_for_that(rig):
    server, _, agent = await rig.path(offers=[DROP])
    for step in (status(503), status(503, **{"Retry-After": "soon"})):
        server.next["tools/call"].append(step)
        assert "outcome is unknown" in failure_of(await agent.call("one__drop"))
    assert len(server.got("tools/call")) == 2
    server.next["tools/call"].append(status(503, **{"Retry-After": "0"}))
    assert succeeded(await agent.call("one__drop"))
    assert len(server.got("tools/call")) == 4


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_a_call_that_may_have_run_twice_says_so_however_it_ends(rig, era):
    server, _, agent = await rig.path(era, era)
    server.next["tools/call"] += [status(502), None]
    answer = await agent.call("one__echo")
    own, note = texts_of(answer)
    assert (own, answer["result"]["_meta"][REPEATED]) == ('["echo", {}]', {"server": "one"})
    assert "502" in note
    assert "may have run" in note
    server.next["tools/call"] += [status(503), rpc_error(200, 7, "It exists already")]
    error = (await agent.call("one__echo"))["error"]
    assert error["code"] == 7
    assert error["message"].startswith("It exists already")
    assert "may have run" in error["message"]
    server.next["tools/call"] += [status(504), status(403)]
    assert "may have run" in texts_of(await agent.call("one__echo"))[1]


async def test_a_call_that_was_turned_away_is_repeated_without_a_note(rig):
    server, _, agent = await rig.path()
    server.next["initialize"].append(status(503))
    server.next["tools/call"].append(status(429))
    answer = await agent.call("one__echo")
    assert answer["result"] == {"content": [{"type": "text", "text": '["echo", {}]'}]}


@pytest.mark.parametrize("step", [hang, status(500), lambda call: call.stream(b": nothing\n\n")])
@pytest.mark.parametrize("method", ["initialize", "tools/list"])
async def test_a_failure_before_sending_does_not_say_that_the_outcome_is_unknown(rig, method, step):
    server = await rig.server(tools=[DROP])
    server.always[method] = step
    proxy = await rig.proxy([server.entry(toolCallTimeout=0.3)])
    agent = await rig.agent(proxy, "modern")
    assert "unknown" not in " ".join(texts_of(await agent.call("one__drop")))
    assert server.got("tools/call") == []


@pytest.mark.parametrize("code", [400, 404, 422, 500, 503])
@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_an_error_with_the_requests_id_is_the_answer_under_any_status(rig, era, code):
    server, _, agent = await rig.path(era, offers=[READ])
    server.next["tools/call"].append(rpc_error(code, -32603, "No such project: apollo"))
    assert (await agent.call("one__read"))["error"]["message"] == "No such project: apollo"
    assert len(server.got("tools/call")) == 1


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"tools": {"deny": ["drop"]}}, "Unknown tool"),
        ({"tools": {"pins": {"drop": "sha256:another"}}}, "Unknown tool"),
        ({"overrides": {"require": ["X-User"]}}, "X-User"),
    ],
)
@pytest.mark.parametrize("waits_for", ["a turn", "a connection"])
async def test_a_waiting_call_meets_the_config_that_is_in_force_when_it_is_sent(
    rig, waits_for, change, word
):
    limits = {"maxConcurrentCalls": 1}
    server, proxy, agent = await rig.path(offers=[DROP, READ], limits=limits)
    release = asyncio.Event()

    async def held(call):
        await release.wait()

    async def counts(running, queued):
        while (await proxy.status())["servers"][0]["calls"] != {
            "running": running,
            "queued": queued,
        }:
            await asyncio.sleep(0.02)

    server.next["tools/call" if waits_for == "a turn" else "initialize"].append(held)
    if waits_for == "a turn":
        agent.tasks.append(asyncio.create_task(agent.call("one__read")))
        await counts(1, 0)
    waiting = asyncio.create_task(agent.call("one__drop"))
    await counts(1, waits_for == "a turn")
    await proxy.reconfigure([server.entry(limits=limits, **change)])
    release.set()
    assert word in (await waiting)["error"]["message"]
    assert "drop" not in [call.params["name"] for call in server.got("tools/call")]


async def test_a_write_that_is_answered_with_a_redirect_is_not_posted_again(rig):
    server, _, agent = await rig.path(offers=[DROP])

    async def done_see_other(call):
        return web.Response(status=302, headers={"Location": "/done"})

    server.next["tools/call"].append(done_see_other)
    assert "outcome is unknown" in failure_of(await agent.call("one__drop"))
    assert len(server.got("tools/call")) == 1
