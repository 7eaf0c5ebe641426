"""The config changes under a running proxy."""

import asyncio
import json

from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import status
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"


async def test_a_reload_lets_calls_finish_and_changes_the_next(rig):
    server, proxy, agent = await rig.path(headers={"X-Key": "old"})
    await agent.listen()
    release = asyncio.Event()

    async def slow(call):
        await release.wait()

    server.next["tools/call"].append(slow)
    in_flight = asyncio.create_task(agent.call("one__echo"))
    await eventually(lambda: server.got("tools/call"))
    await proxy.reconfigure([server.entry(headers={"X-Key": "new"})])
    assert succeeded(await agent.call("one__echo"))
    await proxy.reconfigure([server.entry("two")])
    await agent.hears(CHANGED)
    assert await agent.names() == ["two__echo"]
    release.set()
    assert succeeded(await in_flight)
    assert [call.http.headers["X-Key"] for call in server.got("tools/call")] == ["old", "new"]
    await eventually(lambda: len(server.sessions) == 1, "the old sessions to be closed")


async def test_a_broken_file_keeps_the_last_good_config_and_a_newer_format_serves_nothing(rig):
    server, proxy, agent = await rig.path()
    proxy.write_text('{"version": 1, "servers": [{"name": "one", "timeout": "hunter2"}]}')
    await eventually(lambda: proxy.log("config not loaded"))
    assert "timeout" in (await proxy.status())["config"]["error"]
    assert (await proxy.metrics())["pillion_proxy_config_valid"] == 0
    assert "hunter2" not in proxy.output
    proxy.config.unlink()
    await eventually(lambda: len(proxy.log("config not loaded")) == 2)
    assert succeeded(await agent.call("one__echo"))
    proxy.write_text(json.dumps({"version": 2, "servers": [server.entry()]}))
    await eventually(lambda: len(proxy.log("config not loaded")) == 3)
    assert "version is 2" in (await agent.request("tools/list"))["error"]["message"]


async def test_before_the_first_config_a_list_is_an_error_and_never_empty(rig):
    server = await rig.server()
    proxy = await rig.proxy(None)
    agent = await rig.agent(proxy, "modern")
    assert "no config" in (await agent.request("tools/list"))["error"]["message"]
    await proxy.reconfigure([server.entry(), server.entry("new", requires=["teleport"])])
    assert await agent.names() == ["one__echo"]
    assert "teleport" in (await agent.call("new__echo"))["error"]["message"]


async def test_a_value_is_trimmed_or_refused_without_being_shown(rig):
    server = await rig.server()
    good, bad = {"X-Key": "hunter2\n"}, {"X-Key": "hunter2\nX-Admin: 1"}
    proxy = await rig.proxy([server.entry("good", headers=good), server.entry("bad", headers=bad)])
    agent = await rig.agent(proxy)
    assert succeeded(await agent.call("good__echo"))
    refusal = failure_of(await agent.call("bad__echo"))
    assert "X-Key" in refusal
    assert "hunter2" not in refusal + proxy.output + json.dumps(await proxy.status())
    assert {call.http.headers["X-Key"] for call in server.calls} == {"hunter2"}


async def test_a_rejected_bearer_waits_for_the_next_and_keeps_its_session(rig):
    server, proxy, agent = await rig.path(bearer="old", headers={"authorization": "static"})
    server.next["tools/call"].append(status(401))
    call = asyncio.create_task(agent.call("one__echo"))
    await eventually(lambda: server.got("tools/call"))
    await proxy.reconfigure([server.entry(bearer="new", headers={"authorization": "static"})])
    assert succeeded(await call)
    sent = [call.http.headers.getall("Authorization") for call in server.got("tools/call")]
    assert sent == [["Bearer old"], ["Bearer new"]]
    assert len({call.session for call in server.got("tools/call")}) == 1


async def test_a_refused_header_is_named_without_its_value(rig):
    server, _, agent = await rig.path(headers={"X-Key": "hunter2"})
    server.next["tools/call"].append(status(401))
    refusal = failure_of(await agent.call("one__echo"))
    assert "401 Unauthorized to the configured header (X-Key)" in refusal
    assert "hunter2" not in refusal


async def test_a_needed_login_names_its_command(rig):
    server, _, agent = await rig.path(login="pillion auth login one -n team")
    challenge = 'Bearer error="insufficient_scope", scope="write $(x)"'
    server.next["tools/call"] += [status(401), status(403, **{"WWW-Authenticate": challenge})]
    assert failure_of(await agent.call("one__echo")).endswith("pillion auth login one -n team")
    assert failure_of(await agent.call("one__echo")).endswith(
        "--force --scope write --scope '$(x)'"
    )
    assert len(server.got("tools/call")) == 2
