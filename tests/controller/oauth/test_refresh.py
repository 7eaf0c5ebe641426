"""A refresh token is redeemed by one controller at a time, and only where its login came from."""

import asyncio
import json
import threading
import time
from urllib.parse import urlencode

import pytest
from starlette.responses import Response

from pillion_controller.tokens.secret import ARK_LABEL
from pillion_core import config
from pillion_kube.client.api import KubeError
from pillion_kube.resources.base import InvalidError, timestamp
from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import World
from tests.support.waiting import eventually


@pytest.fixture
def held(remote, logged_in):
    """Has the provider act on token requests at once, but answer only when this is set."""
    release = threading.Event()

    async def hold(form, answer):
        response = answer()
        await eventually(release.is_set)
        return response

    remote.on_token = hold
    yield release
    release.set()


async def test_a_token_is_refreshed_well_before_it_expires(world, remote):
    remote.authority.lifetime = 400
    await world.login()
    assert 100 < await world.maintain() <= 200
    assert not remote.refreshes


async def test_two_controllers_and_two_servers_redeem_each_token_once(logged_in, remote):
    logged_in.apply(remote.url, "twin")
    for _ in range(3):
        logged_in.make_due()
        worlds = [World(logged_in.kube) for _ in range(2)]
        await asyncio.gather(*(w.maintain(name) for w in worlds for name in ("notes", "twin")))
    assert list(remote.refreshes.values()) == [1, 1, 1]
    assert remote.authority.active(await logged_in.bearer("twin"))


async def test_the_claim_is_stored_before_the_call(logged_in, remote, held):
    logged_in.make_due()
    first = asyncio.create_task(logged_in.maintain())
    await eventually(lambda: remote.refreshes)
    assert logged_in.record["grant"]["claimedAt"]
    # The old access token is dead by now, which another controller must not take for a logout.
    verdict = await World(logged_in.kube).probe()
    assert verdict.authorization.state == "Authorized"
    assert "a refresh is under way" in verdict.failure.message
    held.set()
    await first
    assert list(remote.refreshes.values()) == [1]
    assert remote.authority.active(await logged_in.bearer())


async def test_a_shutdown_and_an_api_server_outage_do_not_lose_new_tokens(
    logged_in, remote, held, capsys
):
    logged_in.make_due()
    task = asyncio.create_task(logged_in.maintain())
    await eventually(lambda: remote.refreshes)
    task.cancel()
    closing = asyncio.create_task(logged_in.authorizer.close())
    logged_in.kube.is_down = True
    held.set()
    await eventually(lambda: "cannot store tokens yet" in capsys.readouterr().err)
    assert not closing.done()
    logged_in.kube.is_down = False
    await closing
    assert remote.authority.active(await logged_in.bearer())


async def test_a_claim_whose_answer_was_lost_is_taken_back(logged_in, remote):
    def lose_one_answer(body):
        logged_in.kube.after_write = lambda body: None
        raise KubeError("no answer")

    logged_in.make_due()
    logged_in.kube.after_write = lose_one_answer
    with pytest.raises(KubeError):
        await logged_in.maintain()
    assert not remote.refreshes
    await logged_in.maintain()
    assert list(remote.refreshes.values()) == [1]


async def test_no_event_says_that_a_rejected_token_is_accepted(world, remote):
    token = remote.authority.issue("app")
    token.expires_at = 0
    remote.on_token = lambda form, answer: Response("", 503)
    world.put_secret(access_token=token.access, refresh_token=token.refresh, client_id="app")
    assert "The login is kept" in (await world.probe()).failure.message
    assert not world.events


async def test_a_login_whose_write_went_unanswered_brings_no_spent_token_back(world, remote):
    replace, leader = world.kube.replace, World(world.kube)

    async def lose_the_answer(kind, body):
        written = await replace(kind, body)
        if "access_token" in body["data"]:
            world.kube.replace = replace
            world.make_due()
            await leader.maintain()
            raise KubeError("no answer")
        return written

    world.kube.replace = lose_the_answer
    await world.login()
    world.make_due()
    await world.restarted()
    assert list(remote.refreshes.values()) == [1, 1]


async def test_invalid_grant_leads_to_required_and_an_event(logged_in, remote):
    remote.authority.tokens[0].revoked = True
    for _ in range(2):
        verdict = await logged_in.probe()
    assert verdict.authorization.state == "Required"
    assert "(invalid_grant). Run `pillion auth login notes -n team`" in verdict.failure.message
    assert list(remote.refreshes.values()) == [1]
    assert await logged_in.bearer() is None
    await logged_in.login()
    await logged_in.probe()
    assert logged_in.events == ["TokenAcquired", "TokenRejected", "TokenAcquired"]


async def test_a_token_rejected_early_is_refreshed_but_not_in_a_loop(logged_in, remote):
    remote.authority.tokens[0].expires_at = 0
    assert (await logged_in.probe()).failure is None
    remote.resource["resource"] = remote.origin
    successor = World(logged_in.kube)
    for _ in range(3):
        verdict = await successor.probe()
    assert "rejected the access token" in verdict.failure.message
    assert len(remote.refreshes) == 2


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain"])
async def test_a_form_encoded_reply_without_expiry_or_refresh_token(logged_in, remote, kind):
    def as_form(form, answer):
        reply = {"access_token": json.loads(answer().body)["access_token"]}
        return Response(urlencode(reply), media_type=kind)

    remote.authority.rotates, remote.on_token = False, as_form
    logged_in.make_due()
    assert await logged_in.maintain() > 60
    stored, (old, new) = logged_in.secret(), remote.authority.tokens
    assert (stored["access_token"], stored["refresh_token"]) == (new.access, old.refresh)
    assert "expires_at" not in stored


async def test_a_logout_during_a_refresh_wins(logged_in, remote, held):
    logged_in.make_due()
    task = asyncio.create_task(logged_in.maintain())
    await eventually(lambda: remote.refreshes)
    await logged_in.logout()
    held.set()
    await task
    assert await logged_in.bearer() is None
    # This provider would end the successor with the first, but not every one does.
    old, new = remote.authority.tokens
    assert {old.refresh, new.refresh} <= {form["token"] for form in remote.revocations}


async def test_edited_metadata_does_not_move_the_refresh(logged_in, remote):
    remote.metadata["token_endpoint"] = elsewhere = f"{remote.origin}/token"
    assert (await logged_in.probe()).authorization.token_endpoint == elsewhere
    logged_in.make_due()
    await logged_in.maintain()
    assert len(remote.refreshes) == 1
    assert elsewhere not in dict(remote.requests)


@pytest.mark.parametrize("is_by_hand", [True, False])
async def test_an_edited_address_gets_no_token(world, remote, is_by_hand):
    if is_by_hand:
        world.put_secret(access_token=remote.authority.issue("app").access)
        await world.maintain()
    else:
        await world.login()
    original, remote.url = remote.url, f"{remote.provider_origin}/mcp"
    world.apply(remote.url)
    assert await world.bearer() is None
    assert "bound to another address" in (await world.probe()).failure.message
    world.apply(original)
    assert await world.bearer()


async def test_tokens_put_in_by_hand_are_refreshed_and_not_replayed_when_applied_again(
    world, remote
):
    keys = {"name": "tokens", "accessTokenKey": "at", "refreshTokenKey": "rt", "clientIDKey": "id"}
    world.apply(remote.url, authorization={"tokenSecretRef": keys})
    token = remote.authority.issue("app")
    manifest = {"at": token.access, "rt": token.refresh, "id": "app", "expires_at": timestamp(1)}
    world.put_secret(labels={ARK_LABEL: "true"}, **manifest)
    await world.maintain()
    assert world.secret()["at"] == remote.authority.tokens[1].access

    world.put_secret(**manifest)
    assert "has been used before" in (await world.probe()).failure.message
    assert list(remote.refreshes.values()) == [1]


async def test_a_mistyped_client_id_can_be_corrected(world, remote):
    token = remote.authority.issue("app")
    world.put_secret(refresh_token=token.refresh, client_id="apq")
    await world.maintain()
    assert await world.bearer() is None
    world.put_secret(client_id="app")
    await world.maintain()
    assert remote.authority.active(await world.bearer())


@pytest.mark.parametrize("is_machine", [False, True])
async def test_a_server_that_renames_only_the_access_key_leaves_the_other_login_alone(
    logged_in, is_machine
):
    keys = {"name": "tokens", "accessTokenKey": "other"}
    machine = {"clientID": "robot"} if is_machine else None
    logged_in.put_secret(client_secret="s3cret")
    before = logged_in.secret()
    with Remote().running() as other:
        other.authority.add_client("robot", secret="s3cret", method="client_secret_post")
        authorization = {"tokenSecretRef": keys, "clientCredentials": machine}
        logged_in.apply(other.url, "other", authorization)
        verdict = await logged_in.probe("other")
        assert not other.token_requests
        assert "rename all five keys" in verdict.failure.message
        assert (await logged_in.start("other")).status_code == (409 if is_machine else 422)
    assert logged_in.secret() == before
    assert await logged_in.bearer()


@pytest.mark.parametrize("key", ["refreshTokenKey", "clientSecretKey"])
async def test_no_other_credential_may_lie_under_the_access_tokens_key(world, remote, key):
    world.apply(remote.url, authorization={"tokenSecretRef": {"name": "t", key: "access_token"}})
    with pytest.raises(InvalidError, match="tokenSecretRef: its five keys must differ"):
        await world.bearer()


async def test_someone_elses_secret_is_used_as_it_is(world, remote):
    token = remote.authority.issue("app")
    theirs = {"access_token": token.access, "refresh_token": token.refresh}
    world.put_secret(labels={}, expires_at=timestamp(time.time() + 60), **theirs)
    before = world.secret()
    await world.maintain()
    verdict = await world.probe()
    assert (verdict.authorization.state, verdict.failure) == ("Authorized", None)
    assert "used as it is and never refreshed" in verdict.note
    token.expires_at = 0
    assert "not Pillion's to write" in (await world.probe()).failure.message
    assert (world.secret(), remote.token_requests) == (before, [])


async def test_sidecars_get_the_access_token_only(logged_in):
    rendered = config.dumps(config.build([(await logged_in.resolve())[1]])).decode()
    stored = logged_in.secret()
    assert {key for key, value in stored.items() if value in rendered} == {"access_token"}
