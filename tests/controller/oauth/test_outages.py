"""A provider's outage or a controller's death does not end a login, and the status stays true."""

import asyncio
import json
import time

import pytest
from starlette.responses import JSONResponse, Response, StreamingResponse

from pillion_controller.oauth import keeper, provider, refresh
from pillion_controller.tokens.record import fingerprint
from pillion_kube.resources.base import timestamp
from tests.controller.oauth.world import TOKENS, World
from tests.support.waiting import eventually


async def cut_off():
    yield b'{"access_token": "'
    raise ConnectionResetError


FAULTS = {
    **{f"bare {status}": Response("", status) for status in (408, 500, 502, 503, 504, 520)},
    **{f"page {status}": Response("<html>", status) for status in (200, 400, 401, 403, 404, 502)},
    "huge page 200": Response("<html>" * 50_000),
    "huge page 503": Response("<html>" * 50_000, 503),
    "rate limit": Response("", 429, {"Retry-After": "1"}),
    "server_error": JSONResponse({"error": "server_error"}, 500),
    "another refusal": JSONResponse({"error": "invalid_target"}, 400),
    "no token": JSONResponse({"token_type": "Bearer"}),
}


def answer_normally(form, answer):
    return answer()


def skip_ahead(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


async def refreshed(world, remote):
    """Turns this controller, with its own backoff, until sidecars have a second, working token."""
    async with asyncio.timeout(30):
        while len(remote.authority.tokens) < 2:
            await asyncio.sleep(min(await world.maintain(), 0.05))
    assert remote.authority.active(await world.bearer()) is remote.authority.tokens[-1]


@pytest.mark.parametrize("fault", [*FAULTS, "cut off", "timeout"])
async def test_a_failed_refresh_is_tried_again_with_the_same_token(
    logged_in, remote, monkeypatch, fault
):
    async def fail(form, answer):
        if fault == "timeout":
            await eventually(lambda: remote.on_token is not fail)
        return FAULTS.get(fault) or StreamingResponse(cut_off())

    before, remote.on_token = logged_in.secret(), fail
    logged_in.make_due()
    with monkeypatch.context() as patch:
        if fault == "timeout":
            patch.setattr(provider, "TOKEN_SECONDS", 0.5)
        assert await logged_in.maintain() <= 30
    verdict = await logged_in.probe()
    assert (verdict.authorization.state, verdict.failure) == ("Authorized", None)
    assert "cannot be renewed at present" in verdict.note
    assert await logged_in.bearer() == before["access_token"]

    remote.on_token = answer_normally
    await logged_in.restarted()
    assert list(remote.refreshes) == [before["refresh_token"]]
    assert remote.authority.active(await logged_in.bearer()) is remote.authority.tokens[1]
    assert logged_in.events == ["TokenAcquired"]


async def test_the_controller_that_met_a_502_tries_again_by_itself(logged_in, remote):
    remote.outage = 502
    logged_in.make_due()
    await logged_in.maintain()
    remote.outage = None
    await refreshed(logged_in, remote)
    assert not (await logged_in.probe()).note


async def test_a_lost_answer_is_asked_for_again_where_the_provider_allows_it(logged_in, remote):
    answers = []

    def lose_the_first(form, answer):
        answers.append(answers[0] if answers else answer())
        return answers[-1] if len(answers) > 1 else Response("", 504)

    remote.on_token = lose_the_first
    logged_in.make_due()
    await logged_in.maintain()
    await logged_in.restarted()
    assert logged_in.secret()["refresh_token"] == remote.authority.tokens[1].refresh


@pytest.mark.parametrize(
    "refusal", [None, JSONResponse({"error": "bad_refresh_token"})], ids=["standard", "GitHub"]
)
async def test_only_the_providers_refusal_ends_a_login_after_a_lost_answer(
    logged_in, remote, refusal
):
    remote.on_token = lambda form, answer: answer() and Response("", 502)
    logged_in.make_due()
    await logged_in.maintain()
    remote.on_token = lambda form, answer: refusal or answer()
    for _ in range(2):
        verdict = await (await logged_in.restarted()).probe()
    assert verdict.authorization.state == "Required"
    assert "refused the refresh token" in verdict.failure.message
    assert list(remote.refreshes.values()) == [2]


async def test_retry_after_is_obeyed_only_until_the_token_expires(logged_in, remote):
    remote.on_token = lambda form, answer: Response("", 429, {"Retry-After": "600"})
    logged_in.make_due()
    assert 30 < await logged_in.maintain() <= 60
    logged_in.put_secret(expires_at=timestamp(time.time() + 2))
    successor = await logged_in.restarted()
    remote.on_token = answer_normally
    await refreshed(successor, remote)


async def test_a_dead_controllers_refresh_is_taken_over(logged_in, remote, monkeypatch):
    def crash(body):
        raise SystemError

    logged_in.make_due()
    logged_in.kube.after_write = crash
    with pytest.raises(SystemError):
        await logged_in.maintain()
    logged_in.kube.after_write = lambda body: None
    successor = await logged_in.restarted()
    assert (await successor.probe()).failure is None

    skip_ahead(monkeypatch, refresh.CLAIM_SECONDS)
    monkeypatch.setattr(keeper, "LATE_OWNER_SECONDS", 0.1)
    assert not remote.refreshes
    await refreshed(successor, remote)
    assert list(remote.refreshes.values()) == [1]


async def test_a_controller_that_could_not_store_its_tokens_is_not_overtaken(
    logged_in, remote, monkeypatch
):
    def take_the_api_server_down(form, answer):
        logged_in.kube.is_down = True
        return answer()

    remote.on_token = take_the_api_server_down
    logged_in.make_due()
    owner = asyncio.create_task(logged_in.maintain())
    await eventually(lambda: logged_in.kube.is_down)
    skip_ahead(monkeypatch, refresh.CLAIM_SECONDS)
    logged_in.kube.is_down = False
    await logged_in.restarted()
    await owner
    assert list(remote.refreshes.values()) == [1]
    assert remote.authority.active(await logged_in.bearer())


@pytest.mark.parametrize("has_access_token", [True, False])
async def test_a_stored_login_that_was_given_up_in_doubt_is_resumed(
    logged_in, remote, has_access_token
):
    record = logged_in.record
    record["spent"] = [fingerprint(logged_in.secret()["refresh_token"])]
    record["grant"]["ended"] = (
        "a refresh failed (the token request got no usable answer (HTTP 502)), "
        "so the refresh token may have been redeemed and is not sent again"
    )
    logged_in.put_secret(**{"access_token.pillion": json.dumps(record)})
    if has_access_token:
        logged_in.make_due()
    else:
        logged_in.put_secret(access_token="")
    successor = await logged_in.restarted()
    assert (await successor.probe()).authorization.state == "Authorized"
    assert await successor.bearer() == remote.authority.tokens[1].access


@pytest.mark.parametrize("server", ["refuses", "accepts", "is down"])
@pytest.mark.parametrize("is_machine", [False, True])
async def test_an_expired_token_is_not_shown_as_authorized(world, remote, server, is_machine):
    if is_machine:
        remote.authority.add_client("robot", secret="s3cret", method="client_secret_basic")
        world.put_secret(client_secret="s3cret")
        world.apply(
            remote.url, authorization={**TOKENS, "clientCredentials": {"clientID": "robot"}}
        )
    else:
        await world.login()
    assert (await world.probe()).authorization.state == "Authorized"
    remote.on_token = lambda form, answer: Response("", 502)
    world.expire()
    if server == "refuses":
        remote.authority.tokens[0].expires_at = 0
    elif server == "is down":
        remote.documents[remote.url] = Response("", 503)
    verdict = await World(world.kube).probe()
    said = verdict.failure.message if verdict.failure else verdict.note
    assert verdict.authorization.state == "Required"
    assert "HTTP 502" in said
    assert "pillion auth login" not in said

    remote.on_token = answer_normally
    remote.documents.pop(remote.url, None)
    assert (await (await world.restarted()).probe()).authorization.state == "Authorized"


@pytest.mark.parametrize("labels", [None, {}], ids=["writable", "read-only"])
async def test_the_status_is_renewed_when_a_token_that_cannot_be_refreshed_expires(
    world, remote, monkeypatch, labels
):
    access = remote.authority.issue("app").access
    world.put_secret(labels=labels, access_token=access, expires_at=timestamp(time.time() + 100))
    assert await world.maintain() <= 100
    assert (await world.probe()).authorization.state == "Authorized"
    assert not world.reprobes

    skip_ahead(monkeypatch, 100)
    for _ in range(2):
        assert await world.maintain() is None
    assert len(world.reprobes) == 1
    verdict = await world.probe()
    assert verdict.authorization.state == "Required"
    assert "has expired" in verdict.note
    assert "`pillion auth login notes -n team`" in verdict.note
