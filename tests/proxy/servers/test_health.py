"""Status and metrics show a server as it really is."""

import pytest

from pillion_core.server_errors import HttpStatus, OutcomeUnknown
from pillion_runtime.proxy.servers.health import Health
from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import status
from tests.support.waiting import eventually

ONE_ATTEMPT = {"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"}
AS_ANN = {"meta": {"pillion.dev/overrides": {"one": {"Authorization": "Bearer ann"}}}}


async def is_up(proxy):
    is_ready = (await proxy.status())["servers"][0]["state"] == "ready"
    assert (await proxy.metrics())['pillion_proxy_server_up{server="one"}'] == is_ready
    return is_ready


@pytest.mark.parametrize("run", [{}, AS_ANN])
async def test_a_server_whose_calls_get_503_is_down_until_one_succeeds(rig, run):
    server, proxy, agent = await rig.path(env=ONE_ATTEMPT)
    server.next["tools/call"].append(status(503))
    failure_of(await agent.call("one__echo", **run))
    assert not await is_up(proxy)
    assert "503" in (await proxy.status())["servers"][0]["reason"]
    assert succeeded(await agent.call("one__echo", **run))
    assert await is_up(proxy)


async def test_one_runs_refused_credential_marks_nobody_else_down(rig):
    server, proxy, agent = await rig.path()
    server.next["tools/call"] += [status(401), *[status(403)] * 3]
    for _ in range(4):
        failure_of(await agent.call("one__echo", **AS_ANN))
        assert await is_up(proxy)


@pytest.mark.parametrize("is_declared", [True, False])
async def test_a_server_that_answers_only_runs_is_up_and_ends_the_wait_for_it(rig, is_declared):
    server = await rig.server()

    async def only_users(call):
        return None if "Authorization" in call.http.headers else await status(401)(call)

    server.always["*"] = only_users
    rules = {"require": ["Authorization"]} if is_declared else {}
    proxy = await rig.proxy([server.entry(overrides=rules)], "--wait-for", "one")

    async def is_healthy():
        async with rig.http.get(f"{proxy.admin_url}/healthz") as response:
            return response.status == 200

    if not is_declared:
        await eventually(lambda: proxy.log("server unavailable"))
        assert not await is_healthy()
        assert succeeded(await (await rig.agent(proxy, "modern")).call("one__echo", **AS_ANN))
    await eventually(is_healthy)
    assert await is_up(proxy)
    await server.stop()
    failure_of(await (await rig.agent(proxy, "modern")).call("one__echo", **AS_ANN))
    assert not await is_up(proxy)


async def test_instructions_do_not_survive_a_change_of_address(rig):
    old, new = await rig.server(), await rig.server(up=False)
    old.instructions, new.instructions = "Use the old way", "Use the new way"
    proxy = await rig.proxy([old.entry()])
    assert "old way" in (await rig.agent(proxy)).hello["instructions"]
    await proxy.reconfigure([new.entry()])
    assert "instructions" not in (await rig.agent(proxy)).hello
    await new.start()
    await eventually(lambda: proxy.log("server available"))
    assert "new way" in (await rig.agent(proxy)).hello["instructions"]


async def test_a_brief_outage_keeps_a_clients_session(rig):
    server, proxy, agent = await rig.path()
    await agent.call("one__echo")
    sessions = set(server.sessions)
    await server.stop()
    await eventually(lambda: proxy.log("server unavailable"))
    server.sessions.update(sessions)
    await server.start()
    await eventually(lambda: proxy.log("server available"))
    assert succeeded(await agent.call("one__echo"))
    assert len({call.session for call in server.got("tools/call")}) == 1


def test_a_failure_that_one_bad_call_can_cause_counts_on_the_third_and_not_for_ever():
    health = Health()
    for now, error in enumerate([HttpStatus(500), OutcomeUnknown("cut"), HttpStatus(500)]):
        assert health.call_error(now) is None
        health.call_failed(error, now)
    assert health.call_error(31).status == 500
    assert health.call_error(32) is None
