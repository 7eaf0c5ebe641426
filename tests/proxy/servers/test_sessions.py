"""Each conversation has its own state on a server, and is told when that is lost."""

import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from pillion_runtime.proxy.conversation import Footprint
from tests.proxy.agents import failure_of, succeeded, text_of, texts_of
from tests.support.scripted import MODERN, text, tool
from tests.support.waiting import eventually

TOOLS = [
    tool("use_db"),
    tool("query", annotations={"readOnlyHint": True}),
    tool("drop", annotations={"destructiveHint": True}),
]
LOST = "pillion.dev/state-lost"
CHANGED = "notifications/tools/list_changed"


async def database(rig, era="legacy", agent_era="legacy", **fields):
    """A server that remembers each session's choice of database."""
    server, proxy, agent = await rig.path(era, agent_era, offers=TOOLS, **fields)
    chosen, server.dropped = {}, []

    async def run(call):
        if call.params["name"] == "use_db":
            chosen[call.session] = call.params["arguments"]["name"]
        if call.params["name"] == "drop":
            server.dropped.append(chosen.get(call.session, "default"))
        return text(chosen.get(call.session, "default"))

    server.always["tools/call"] = run
    return server, proxy, agent


def named(name):
    return {"meta": {"pillion.dev/session": name}}


@pytest.mark.parametrize("era", ["legacy", "sse"])
@pytest.mark.long
async def test_256_clients_at_once_each_read_their_own_choice(rig, era):
    server, proxy, _ = await database(rig, era)
    agents = [await rig.agent(proxy) for _ in range(256)]
    await asyncio.gather(*(a.call("one__use_db", {"name": f"db{n}"}) for n, a in enumerate(agents)))
    answers = await asyncio.gather(*(agent.call("one__query") for agent in agents))
    assert [texts_of(answer) for answer in answers] == [[f"db{n}"] for n in range(256)]
    assert len({call.session for call in server.got("tools/list")}) == 1
    for agent in agents:
        (await rig.http.delete(agent.url, headers=agent.headers)).close()
    await eventually(lambda: len(server.sessions) == 1, "the sessions to end with their clients")


async def test_a_request_may_name_its_conversation_on_any_route(rig):
    server, proxy, modern = await database(rig, agent_era="modern")
    legacy = await rig.agent(proxy)
    await modern.call("one__use_db", {"name": "ann's"}, **named("änn"))
    await legacy.call("one__use_db", {"name": "bob's"}, headers={"Pillion-Session": "bob"})
    await modern.call("one__use_db", {"name": "nobody's"})
    assert text_of(await legacy.call("one__query", headers={"Pillion-Session": "änn"})) == "ann's"
    assert text_of(await modern.call("one__query", **named("bob"))) == "bob's"
    assert text_of(await legacy.call("one__query")) == "default"
    on_get = await rig.agent(proxy, "sse", headers={"Pillion-Session": "bob"})
    del on_get.headers["Pillion-Session"]
    assert text_of(await on_get.call("one__query")) == "bob's"
    for headers, expected in (({"Pillion-Session": "bob"}, "bob's"), ({}, "nobody's")):
        url, body = f"{proxy.url}/servers/one/mcp/tools/call", {"name": "query"}
        async with rig.http.post(url, json=body, headers=headers) as plain:
            assert (await plain.json())["content"][0]["text"] == expected
    assert not any(
        b"pillion.dev" in c.raw or "Pillion-Session" in c.http.headers for c in server.calls
    )


@pytest.mark.parametrize("name", ["", " ", 7, None, "x" * 257])
async def test_a_conversations_name_that_cannot_be_used_refuses_the_call(rig, name):
    server, _, agent = await database(rig)
    assert "1 to 256" in (await agent.call("one__drop", **named(name)))["error"]["message"]
    assert server.dropped == []


async def test_clients_share_a_session_where_there_is_no_state_to_cross(rig):
    declared, stateless = await rig.server(), await rig.server()
    stateless.is_stateless = True
    proxy = await rig.proxy([declared.entry("a", sessions="shared"), stateless.entry("b")])
    for _ in range(3):
        agent = await rig.agent(proxy)
        assert succeeded(await agent.call("a__echo"))
        assert succeeded(await agent.call("b__echo"))
    assert len(declared.got("initialize")) == len(stateless.got("initialize")) == 1


async def test_discovery_steers_to_initialize_unless_no_server_keeps_sessions(rig):
    stateful, modern, down = (
        await rig.server(),
        await rig.server("modern"),
        await rig.server(up=False),
    )
    entries = [
        stateful.entry("a"),
        stateful.entry("b", sessions="shared"),
        modern.entry("c"),
        down.entry("d"),
    ]
    proxy = await rig.proxy(entries)

    async def is_offered_modern(path, **options):
        agent = await rig.agent(proxy, "modern", path)
        offered = (await agent.request("server/discover", **options))["result"]["supportedVersions"]
        assert offered == [MODERN] or "2025-11-25" in offered
        return MODERN in offered

    routes = {name: await is_offered_modern(f"/servers/{name}/mcp") for name in "abcd"}
    assert routes == {"a": False, "b": True, "c": True, "d": False}
    assert not await is_offered_modern("/mcp")
    assert await is_offered_modern("/mcp", **named("mine"))


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_after_a_restart_a_read_has_a_note_and_the_next_write_fails_once_unsent(rig, era):
    server, proxy, agent = await database(rig, era)
    reader = await rig.agent(proxy)
    await agent.call("one__use_db", {"name": "staging"})
    await reader.call("one__query")
    await server.stop()
    await server.start()
    read = await agent.call("one__query")
    assert (text_of(read), read["result"]["_meta"]) == ("default", {LOST: {"server": "one"}})
    assert "state was lost" in texts_of(read)[1]
    refused = await agent.call("one__drop")
    assert "state was lost" in failure_of(refused)
    assert LOST in refused["result"]["_meta"]
    assert server.dropped == []
    await agent.call("one__use_db", {"name": "staging"})
    assert texts_of(await agent.call("one__drop")) == ["staging"]
    assert texts_of(await reader.call("one__drop")) == ["default"]


async def test_every_write_that_was_made_before_the_loss_was_told_is_refused(rig):
    server, proxy, _ = await database(rig)
    agent = await rig.agent(proxy, version="2025-03-26")
    await agent.call("one__use_db", {"name": "staging"})
    server.sessions.clear()
    batch = [agent.envelope("tools/call", {"name": "one__drop"})[0] for _ in range(3)]
    async with agent.post(batch) as response:
        assert all("state was lost" in failure_of(answer) for answer in await response.json())
    assert server.dropped == []


async def test_a_change_of_credentials_or_a_spell_of_being_withheld_is_a_loss_too(rig):
    server, proxy, agent = await database(rig)
    for entries in ([server.entry(headers={"X-Key": "new"})], []):
        await agent.call("one__use_db", {"name": "staging"})
        await proxy.reconfigure(entries)
        await proxy.reconfigure([server.entry()])
        assert "state was lost" in failure_of(await agent.call("one__drop"))
    assert server.dropped == []


@pytest.mark.long
async def test_an_evicted_session_is_told_and_those_without_state_go_first(rig):
    server, _, agent = await database(rig, agent_era="modern")
    server.always["GET"] = lambda call: asyncio.sleep(0, web.Response(status=405))
    await agent.call("one__use_db", {"name": "staging"}, **named("first"))
    for number in range(520):
        await agent.call("one__query", **named(f"reader {number}"))
    assert texts_of(await agent.call("one__query", **named("first"))) == ["staging"]
    for number in range(512):
        await agent.call("one__use_db", {"name": "other"}, **named(f"writer {number}"))
    assert "state was lost" in failure_of(await agent.call("one__drop", **named("first")))
    await eventually(lambda: len(server.sessions) <= 513)


async def test_a_runs_state_outlasts_many_other_runs(rig):
    server, _, agent = await database(rig)

    def run(user):
        return {"meta": {"pillion.dev/overrides": {"one": {"Authorization": f"Bearer {user}"}}}}

    await agent.call("one__use_db", {"name": "staging"}, **run("ann"))
    for number in range(100):
        await agent.call("one__query", **run(number))
    assert texts_of(await agent.call("one__drop", **run("ann"))) == ["staging"]
    await eventually(lambda: len(server.sessions) <= 2 * 65, "old runs' sessions to be closed")


async def test_healing_is_silent_where_the_session_is_declared_shared(rig):
    server, _, agent = await database(rig, sessions="shared")
    await agent.call("one__use_db", {"name": "staging"})
    server.sessions.clear()
    assert texts_of(await agent.call("one__drop")) == ["default"]


def with_id(code, message, http_status):
    def refuse(call):
        error = {"code": code, "message": message}
        body = {"jsonrpc": "2.0", "id": call.message.get("id"), "error": error}
        return web.json_response(body, status=http_status)

    return refuse


@pytest.mark.parametrize(
    "refuse",
    [
        lambda call: web.Response(status=401, text="Session not found"),
        lambda call: web.Response(status=401),
        lambda call: web.Response(status=403, text="Forbidden"),
        lambda call: web.Response(status=410),
        lambda call: web.Response(status=500, text=f"KeyError: session {call.session}"),
        with_id(-32000, "Server not initialized", 200),
        with_id(-32001, "Unknown session", 404),
        with_id(-32600, "Bad Request", 400),
    ],
)
async def test_however_a_server_refuses_an_old_session_a_read_succeeds_on_a_new_one(rig, refuse):
    server, proxy, agent = await database(rig, login="pillion auth login one")
    await agent.call("one__query")
    server.unknown_session = refuse
    server.sessions.clear()
    assert texts_of(await agent.call("one__query")) == ["default"]
    assert "login" not in json.dumps(await proxy.status())


async def test_a_list_that_changes_for_one_session_changes_for_no_other_client(rig):
    server, proxy, agent = await database(rig, agent_era="sse")
    other = await rig.agent(proxy)
    await agent.call("one__use_db", {"name": "admin"})
    own = server.got("tools/call")[0].session

    async def by_session(call):
        return {"tools": [*TOOLS, tool("grant")] if call.session == own else TOOLS}

    server.always["tools/list"] = by_session
    await server.notify(CHANGED, session=own)
    await agent.hears(CHANGED)
    assert "one__grant" in await agent.names()
    assert succeeded(await agent.call("one__grant"))
    assert "one__grant" not in await other.names()


@given(st.lists(st.sampled_from(["write", "loss"])))
def test_exactly_the_first_write_after_a_loss_of_state_is_refused(events):
    footprint, epoch, has_state, owes_refusal = Footprint(), 1, False, False
    for now, happening in enumerate(events):
        if happening == "loss":
            epoch, owes_refusal, has_state = epoch + 1, owes_refusal or has_state, False
            continue
        assert footprint.needs_note(epoch, now) == owes_refusal
        assert footprint.admits_write(epoch, now, now) != owes_refusal
        if not owes_refusal:
            footprint.wrote(epoch)
        has_state, owes_refusal = not owes_refusal, False
