"""Each user has their own token, lists, sessions and health."""

import asyncio
import json

import pytest

from pillion_core import user_api
from pillion_core.conventions import OVERRIDES_META, SESSION_META, UNAUTHORIZED_META
from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.identity.conftest import PER_USER, by_header, by_meta, token_of, user_of
from tests.support.scripted import status, text, tool
from tests.support.user_broker import refusal
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"


async def state(proxy):
    return (await proxy.status())["servers"][0]["state"]


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
async def test_interleaved_calls_carry_their_own_users_token(rig, broker, per_user, server_era):
    async def own_tools(call):
        return {"tools": [tool("echo"), tool(f"of_{user_of(call)}")]}

    shared = {"headers": {"X-Api-Key": "shared-key", "X-Tenant": "acme"}, "bearer": "shared-login"}
    server, proxy = await per_user(server_era, **shared)
    server.always["tools/list"] = own_tools
    broker.log_in("ann", "bob")
    metas = {name: by_meta(broker.jwt(name)) for name in ("ann", "bob")}
    agents = [await rig.agent(proxy, era) for era in ("legacy", "modern")]
    order = [(agent, name) for agent in agents for name in metas] * 10
    answers = await asyncio.gather(*(a.call("one__echo", meta=metas[name]) for a, name in order))
    assert [*map(text_of, answers)] == [name for _, name in order]
    assert len(broker.got["token"]) == 2
    assert await agents[0].names(meta=metas["bob"]) == ["one__echo", "one__of_bob"]
    assert "error" in await agents[0].call("one__of_ann", meta=metas["bob"])
    assert "of_" not in json.dumps(await proxy.status())
    for call in server.calls:
        assert "shared" not in str(call.http.headers)
        assert call.http.headers["X-Tenant"] == "acme"


async def test_a_request_with_no_user_never_reaches_the_server(rig, broker, per_user):
    server, proxy = await per_user(bearer="shared-login", overrides={"allow": ["*"]})
    agent, own_route = await rig.agent(proxy), await rig.agent(proxy, path="/servers/one/mcp")
    assert await agent.names() == []
    assert "Pillion-User" in failure_of(await agent.call("one__echo"))
    for method, params in (("tools/list", {}), ("resources/read", {"uri": "a://b"})):
        assert "only as a user" in (await own_route.request(method, params))["error"]["message"]
    own = {OVERRIDES_META: {"one": {"Authorization": "Bearer another"}}}
    answer = await agent.call("one__echo", meta=own | by_meta(broker.jwt("ann")))
    assert "takes no credential from a run" in answer["error"]["message"]
    assert server.calls == []
    assert await state(proxy) == "ready"
    assert not proxy.log("server unavailable")


async def test_users_share_no_session_or_notice_of_a_shared_server(rig, broker, start):
    async def session(call):
        return text(call.session)

    server = await rig.server()
    server.always["tools/call"] = session
    proxy = await start(server.entry(bearer="shared-login"))
    other = broker.jwt("ann", issuer="https://other.test")
    metas = [by_meta(broker.jwt("ann")), by_meta(broker.jwt("bob")), by_meta(other), {}]
    legacy, modern = await rig.agent(proxy), await rig.agent(proxy, "modern")
    ways = [(legacy, {}), (modern, {}), (modern, {SESSION_META: "chat"})]

    async def sessions():
        return [
            text_of(await a.call("one__echo", meta=m | more)) for a, more in ways for m in metas
        ]

    first = await sessions()
    assert len(set(first)) == 12
    metas[0] = by_meta(broker.jwt("ann"))
    assert await sessions() == first

    async with rig.http.delete(legacy.url, headers=legacy.headers):
        await eventually(lambda: server.sessions.isdisjoint(first[:4]), "its sessions to end")
    assert server.sessions >= set(first[4:])


async def test_a_change_of_one_users_list_is_told_to_that_user_alone(rig, broker, per_user):
    server, proxy = await per_user()
    broker.log_in("ann", "bob")
    agents = {}
    for name in ("ann", "bob"):
        agents[name] = await rig.agent(proxy, "modern", headers=by_header(broker.jwt(name)))
        await agents[name].listen(promptsListChanged=True)
    streams = {user_of(call): call.session for call in server.got("GET")}
    await eventually(lambda: len(server.streams) == 2, "both streams")
    await server.notify(CHANGED, session=streams["ann"])
    await agents["ann"].hears(CHANGED)
    await server.notify("notifications/prompts/list_changed", session=streams["bob"])
    await agents["bob"].hears("notifications/prompts/list_changed")
    assert agents["ann"].heard == agents["bob"].heard == []


async def test_a_token_is_renewed_in_the_same_session_and_kept_out_of_answers(
    rig, broker, per_user
):
    async def echo_token(call):
        return text(f"you sent {token_of(call)}")

    server, proxy = await per_user()
    server.always["tools/call"] = echo_token
    broker.log_in("ann")
    agent = await rig.agent(proxy, headers=by_header(broker.jwt("ann")))
    assert text_of(await agent.call("one__echo")) == "you sent [redacted]"

    broker.token_seconds = 0
    server.next["tools/call"].append(status(401))
    for _ in range(2):
        assert text_of(await agent.call("one__echo")) == "you sent [redacted]"
    first, rejected, *later = calls = server.got("tools/call")
    assert token_of(first) == token_of(rejected)
    assert len({*map(token_of, calls)}) == 3
    assert len({call.session for call in later} | {first.session}) == 1
    told = [request["rejected"] for request in broker.got["token"] if "rejected" in request]
    assert told == [user_api.digest(token_of(rejected))]
    assert "token.ann" not in proxy.output


async def test_one_users_failure_marks_nobody_else_down(rig, broker, per_user):
    async def not_bob(call):
        return await status(401)(call) if user_of(call) == "bob" else None

    async def not_eve(request):
        return refusal(403, "denied", "no consent") if request["jwt"] == eve else None

    server, proxy = await per_user(
        "modern", identity={"mode": "exchange"}, retryPolicy="conservative"
    )
    server.always, broker.always["token"] = {"*": not_bob}, not_eve
    broker.log_in("ann", "bob")
    ann, bob, eve = map(broker.jwt, ("ann", "bob", "eve"))
    agent = await rig.agent(proxy, "modern")
    answer = await agent.call("one__echo", meta=by_meta(bob))
    assert "401 Unauthorized to this user's token" in failure_of(answer)
    assert answer["result"]["_meta"][UNAUTHORIZED_META] == {"server": "one"}
    assert "no consent" in failure_of(await agent.call("one__echo", meta=by_meta(eve)))
    assert await state(proxy) == "ready"
    assert succeeded(await agent.call("one__echo", meta=by_meta(ann)))

    server.always["tools/call"] = status(502)
    failure_of(await agent.call("one__echo", meta=by_meta(ann)))
    assert await state(proxy) == "unreachable"


async def test_a_new_address_gets_no_token_that_was_fetched_for_the_old(rig, broker, per_user):
    old, proxy = await per_user("modern")
    broker.log_in("ann")
    agent = await rig.agent(proxy, headers=by_header(broker.jwt("ann")))
    assert succeeded(await agent.call("one__echo"))
    new = await rig.server()
    await proxy.reconfigure([new.entry(**PER_USER)])
    assert succeeded(await agent.call("one__echo"))
    assert {*map(token_of, old.calls)}.isdisjoint(map(token_of, new.calls))
    addresses = [request["address"] for request in broker.got["token"]]
    assert addresses == [user_api.digest(old.url), user_api.digest(new.url)]

    await proxy.reconfigure([new.entry(**PER_USER, url=f"{new.url}?api_key=shared-key")])
    assert "holds a shared key" in (await agent.call("one__echo"))["error"]["message"]
