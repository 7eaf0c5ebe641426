"""A run brings its own headers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_runtime.proxy.policy import overrides
from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import status, tool
from tests.support.waiting import eventually


def in_meta(value):
    return {"meta": {"pillion.dev/overrides": value}}


def in_header(value):
    return {"headers": {"Pillion-Overrides": json.dumps(value)}}


def user(name):
    return {"one": {"Authorization": f"Bearer {name}"}}


async def test_the_last_layer_wins_in_any_letter_case(rig):
    server = await rig.server("modern")
    entry = server.entry(
        headers={"authorization": "spec", "X-A": "spec", "X-B": "spec"},
        bearer="oauth",
        overrides={"allow": ["*"]},
    )
    bound = {
        "name": "a",
        "tools": [{"server": "one", "tool": "echo"}],
        "headers": {"one": {"x-a": "agent", "x-b": "agent"}},
    }
    agent = await rig.agent(await rig.proxy([entry], "--agent", "a", agents=[bound]), "modern")
    for form in ({}, in_meta({"one": {"X-b": "run"}}), in_header(user("run"))):
        assert succeeded(await agent.call("one__echo", **form))
    sent = [
        [c.http.headers.getall(n) for n in ("Authorization", "X-A", "X-B")]
        for c in server.got("tools/call")
    ]
    assert sent == [
        [["Bearer oauth"], ["agent"], ["agent"]],
        [["Bearer oauth"], ["agent"], ["run"]],
        [["Bearer run"], ["agent"], ["agent"]],
    ]
    assert not any(
        b"overrides" in c.raw or "Pillion-Overrides" in c.http.headers for c in server.calls
    )


async def test_runs_share_no_session_list_or_health(rig):
    server, proxy, agent = await rig.path(
        headers={"Authorization": "Bearer common-key"}, sessions="shared"
    )

    async def by_user(call):
        name = call.http.headers["Authorization"].split()[1]
        return (
            await status(401)(call) if name == "expired" else {"tools": [tool("echo"), tool(name)]}
        )

    server.always["tools/list"] = by_user
    assert await agent.names(**in_meta(user("ann"))) == ["one__ann", "one__echo"]
    assert await agent.names(**in_header(user("bob"))) == ["one__bob", "one__echo"]
    answer = await agent.call("one__echo", **in_meta(user("expired")))
    assert "sign in" in failure_of(answer)
    assert answer["result"]["_meta"] == {"pillion.dev/unauthorized": {"server": "one"}}
    assert await agent.names(**in_meta(user("expired"))) == []
    assert succeeded(await agent.call("one__echo"))
    assert (await proxy.status())["servers"][0]["state"] == "ready"
    users = {
        (call.session, call.http.headers["Authorization"]) for call in server.calls if call.session
    }
    assert len(users) == len(dict(users))
    assert len({credential for _, credential in users}) == 4
    for number in range(100):
        await agent.call("one__echo", **in_meta(user(f"u{number}")))
    await eventually(lambda: len(server.sessions) <= 65, "old runs' sessions to be closed")


async def test_a_doubtful_override_refuses_the_call(rig):
    server = await rig.server()
    rules = {"one": {}, "any": {"allow": ["*"]}, "must": {"require": ["X-User"]}}
    proxy = await rig.proxy([server.entry(name, overrides=rule) for name, rule in rules.items()])
    agent = await rig.agent(proxy)
    doubtful = [
        None,
        "text",
        [],
        {},
        {"one": {}},
        {"two": {"Authorization": "x"}},
        {"one": {"X-Other": "x"}},
    ]
    doubtful += [
        {"one": {"Authorization": value}} for value in ("", " ", 1, None, "hunter2\r\nX: 1")
    ]
    doubtful += [
        {"one": {"Authorization": "a", "authorization": "b"}},
        {"one": {"Bearer hunter2": "x"}},
    ]
    doubtful += [
        {"any": {name: "x"}}
        for name in ("Host", "Content-Length", "Mcp-Session-Id", "X_Forwarded_Host")
    ]
    forms = [form(value) for value in doubtful for form in (in_meta, in_header)]
    for form in [
        *forms,
        {"headers": {"Pillion-Overrides": ""}},
        {"meta": {"Pillion.dev/Overrides": user("x")}},
    ]:
        error = (await agent.call("one__echo", **form))["error"]
        assert "hunter2" not in error["message"], form
    assert "X-User" in (await agent.call("must__echo"))["error"]["message"]
    assert server.got("tools/call") == []
    assert succeeded(await agent.call("must__echo", **in_meta({"must": {"x-user": "ann"}})))


@given(
    st.binary()
    | st.recursive(st.text() | st.none(), lambda inner: st.dictionaries(st.text(), inner)).map(
        lambda v: json.dumps(v).encode()
    )
)
def test_any_bytes_are_refused_or_give_sendable_headers(data):
    try:
        parsed = overrides.parse(data)
    except overrides.OverrideRefused:
        return
    assert parsed
    assert all(
        headers and all(v and "\n" not in v for _, v in headers) for headers in parsed.values()
    )


def test_an_oversized_override_is_refused():
    with pytest.raises(overrides.OverrideRefused, match="32 KiB"):
        overrides.parse(json.dumps(user("x" * 40_000)).encode())
