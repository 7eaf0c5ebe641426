"""A request's user is verified once, refuses the request if bad, and reaches rules and gates."""

import asyncio
import random
import string

import pytest
from yarl import URL

from pillion_core.user_api import Verified
from pillion_runtime.proxy.broker import BrokerFailed
from pillion_runtime.proxy.identity import verdicts
from pillion_runtime.proxy.user import UserRefused
from tests.cli.invoking import invoke
from tests.proxy.agents import failure_of, succeeded
from tests.proxy.identity.conftest import by_header, by_meta
from tests.support.waiting import eventually

ERAS = ("legacy", "sse", "modern")


async def test_a_jwt_is_verified_once_on_every_route_and_reaches_no_server(rig, broker, start):
    server = await rig.server()
    proxy, jwt = await start(server.entry()), broker.jwt("ann")
    agents = [await rig.agent(proxy, era) for era in ERAS]
    calls = [
        agent.call("one__echo", **way)
        for agent in agents
        for way in ({"headers": by_header(jwt)}, {"meta": by_meta(jwt)})
    ]
    assert all(map(succeeded, await asyncio.gather(*calls)))
    body = {"name": "echo", "_meta": by_meta(jwt)}
    async with rig.http.post(f"{proxy.url}/servers/one/mcp/tools/call", json=body) as response:
        assert response.status == 200
    assert len(broker.got["verify"]) == 1
    assert not any(jwt in f"{call.raw} {call.http.headers}" for call in server.calls)
    lines = await proxy.call_lines(7)
    assert {line["user"] for line in lines} == {"ann"}
    assert jwt not in proxy.output

    brief = broker.jwt("ann", seconds=0)
    for _ in range(2):
        await agents[0].names(meta=by_meta(brief))
    assert len(broker.got["verify"]) == 3


async def test_a_bad_jwt_refuses_the_request_even_for_a_shared_server(rig, broker, start):
    server = await rig.server()
    proxy = await start(server.entry())
    bad = {"a.forged.jwt": "signature is wrong", "ann": "not a signed JWT", "": "empty"}
    bad |= {"a.b." + "c" * 20_000: "longer than 16 KiB"}
    for era in ERAS:
        agent = await rig.agent(proxy, era)
        for jwt, cause in bad.items():
            for way in ({"headers": by_header(jwt)}, {"meta": by_meta(jwt)}):
                assert cause in (await agent.call("one__echo", **way))["error"]["message"]
        for jwt in (None, 7, {"sub": "ann"}, "a.forged.jwt"):
            answer = await agent.request("tools/list", meta=by_meta(jwt))
            assert answer["error"]["message"].startswith("Pillion-User refused")
    url, headers = f"{proxy.url}/mcp/tools/list", by_header("a.forged.jwt")
    async with rig.http.post(url, headers=headers) as response:
        assert response.status == 401
    assert not server.got("tools/call")
    assert {line["outcome"] for line in await proxy.call_lines(24)} == {"refused"}


async def test_with_no_broker_a_user_is_refused_and_servers_for_users_are_withheld(rig):
    server = await rig.server()
    modes = [server.entry(m.lower(), identity={"mode": m}) for m in ("perUser", "exchange")]
    proxy = await rig.proxy([server.entry(), *modes])
    agent = await rig.agent(proxy)
    assert await agent.names() == ["one__echo"]
    assert (
        "needs a cluster with the broker" in (await agent.call("peruser__echo"))["error"]["message"]
    )
    answer = await agent.call("one__echo", meta=by_meta("a.b.c"))
    assert "no broker to verify it" in answer["error"]["message"]


async def test_rules_read_the_users_claims(rig, broker, start):
    server = await rig.server()
    rule = {"require": '"admins" in user.groups && user.sub == args.owner', "message": "No."}
    agent = await rig.agent(await start(server.entry(tools={"rules": [rule]})))

    async def call(**claims):
        meta = by_meta(broker.jwt("ann", **claims)) if claims else None
        return await agent.call("one__echo", {"owner": "ann"}, meta=meta)

    assert succeeded(await call(groups=["admins"]))
    assert succeeded(await call(groups=[*map(str, range(1000)), "admins"], length=8000))
    assert failure_of(await call(groups=["staff"])).endswith("No.")
    assert "could not be checked" in failure_of(await call())
    assert "NUL character" in failure_of(await call(groups=["admins\0 of nothing"]))
    assert len(server.got("tools/call")) == 2


async def test_identical_calls_of_two_users_need_an_approval_each(rig, broker, start):
    async def pending(_):
        await asyncio.Event().wait()

    broker.always["approvals"] = pending
    server = await rig.server()
    agent = await rig.agent(await start(server.entry(tools={"gates": [{}]})))
    ann, bob = broker.jwt("ann"), broker.jwt("bob")
    for meta in (by_meta(ann), by_meta(bob), None):
        agent.tasks.append(asyncio.create_task(agent.call("one__echo", meta=meta)))
    await eventually(lambda: len(broker.got["approvals"]) == 3, "three requests")
    assert {request.get("user") for request in broker.got["approvals"]} == {ann, bob, None}


async def test_commands_name_a_user_by_a_file_or_a_variable(
    broker, per_user, tmp_path, monkeypatch
):
    _, proxy = await per_user()
    broker.log_in("ann", "bob")

    async def run(*words):
        return await asyncio.to_thread(invoke, *words, f"--url={proxy.url}")

    assert "only as a user" in (await run("tools")).output
    monkeypatch.setenv("PILLION_USER", broker.jwt("ann"))
    assert "one__echo" in (await run("tools")).output
    assert (await run("call", "one__echo")).output == "ann\n"
    file = tmp_path / "jwt"
    for encoding in ("ascii", "utf-8-sig", "utf-16"):
        file.write_bytes(f" Bearer {broker.jwt('bob')}\r\n".encode(encoding))
        assert (await run("call", "one__echo", f"--user-file={file}")).output == "bob\n"
    file.write_text("")
    assert "must hold the user's JWT" in (await run("tools", f"--user-file={file}")).output
    misplaced = await run("tools", f"--user-file={(jwt := broker.jwt('bob'))}")
    assert "the name of a file" in misplaced.output
    assert jwt not in misplaced.output


class Verifier:
    """Takes the broker's place, for the table of verdicts alone."""

    url = URL("https://broker.test")

    def __init__(self):
        self.asked, self.failure = [], None

    async def ask(self, method, url, body, kind, **_):
        self.asked.append(body.jwt)
        if self.failure:
            raise self.failure
        return Verified("issuer", body.jwt, {}, 60)


async def test_the_verdict_that_was_used_longest_ago_gives_way(monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_KEPT", 2)
    monkeypatch.setattr(verdicts, "MAX_KEPT_CHARACTERS", 20)
    table, long = verdicts.Verdicts(verifier := Verifier()), "l.l." + "l" * 13
    for jwt in ("a.a.a", "b.b.b", "a.a.a", "c.c.c", "a.a.a", "b.b.b", long, "b.b.b"):
        assert (await table.user(jwt)).subject == jwt
    assert verifier.asked == ["a.a.a", "b.b.b", "c.c.c", "b.b.b", long, "b.b.b"]


async def test_a_broker_that_is_away_refuses_only_new_jwts_and_only_for_now():
    table = verdicts.Verdicts(verifier := Verifier())
    await table.user("a.a.a")
    verifier.failure = BrokerFailed("the broker is unavailable")
    assert await table.user("a.a.a")
    with pytest.raises(UserRefused, match="could not be verified") as refused:
        await table.user("b.b.b")
    assert refused.value.may_pass
    verifier.failure = None
    assert await table.user("b.b.b")


def test_any_text_gives_a_jwt_that_it_holds_or_a_refusal_that_does_not_repeat_it():
    chance, found = random.Random(16), 0
    pieces = ["Bearer ", "bearer  ", ".", ".", ".", "eyJh", "-_", " ", "\n", "é", "\0", "="]
    for _ in range(5000):
        text = "".join(chance.choices(pieces, k=chance.randrange(8)))
        try:
            jwt = verdicts.jwt_in(text)
        except UserRefused as error:
            message = str(error)
        else:
            found, message = found + 1, ""
            assert jwt in text
            assert jwt.count(".") == 2
            assert set(jwt) <= set(string.ascii_letters + "-_.")
        assert "eyJh" not in message
    assert found
