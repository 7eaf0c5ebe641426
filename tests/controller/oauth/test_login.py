"""The login API: who may use it, the kinds of client, the callback, and logout."""

import asyncio
import time

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from pillion_controller.oauth.errors import ApiError
from pillion_controller.oauth.login_api import admission, login
from pillion_controller.oauth.login_api.router import StartRequest
from pillion_kube.login import proof, routes
from tests.controller.oauth.world import World, consent, query_of

REDIRECT = routes.loopback_callback(routes.CALLBACK_PORT)
MACHINE = {"clientCredentials": {"clientID": "robot"}}


def asked(started):
    return query_of(started.json()["authorization_url"])


async def test_a_login_writes_the_secret_and_the_annotations(world, remote):
    started = await world.start()
    assert (await world.status(started))["state"] == "pending"
    assert (await world.callback(await consent(started))).status_code == 200

    (token,) = remote.authority.tokens
    stored = world.secret()
    assert (stored["access_token"], stored["refresh_token"]) == (token.access, token.refresh)
    assert (token.scope, token.resource) == ("read write", remote.url)
    assert token.client.metadata["application_type"] == "native"
    assert "code_verifier" not in stored["access_token.pillion"]
    annotations = world.body()["metadata"]["annotations"]
    assert set(annotations) == {login.AUTHORIZED_BY, login.AUTHORIZED_AT}
    assert annotations[login.AUTHORIZED_BY] == "cli"

    assert (await world.status(started))["state"] == "pending"
    await world.probe()
    status = await world.status(started)
    assert (status["state"], status["expires_at"]) == ("authorized", stored["expires_at"])
    assert (await world.start()).status_code == 409


@pytest.mark.parametrize("verb", ["start", "logout"])
async def test_only_a_fresh_proof_for_this_action_is_accepted(world, verb):
    action, other = ("login", "logout") if verb == "start" else ("logout", "login")
    assert (await world.post(verb, {})).status_code == 403
    assert (await world.post(verb, world.prove(other))).status_code == 403
    headers = world.prove(action)
    written = world.body()["metadata"]["annotations"][proof.ANNOTATION]
    assert (await world.post(verb, {proof.HEADER: written})).status_code == 403
    answers = await asyncio.gather(*(world.post(verb, headers) for _ in range(3)))
    assert sorted(answer.status_code for answer in answers) == [200, 403, 403]


async def test_another_controller_finishes_a_flow_and_only_once(world, remote):
    answer = await consent(await world.start())
    pages = await asyncio.gather(*(World(world.kube).callback(answer) for _ in range(3)))
    assert sorted(page.status_code for page in pages) == [200, 400, 400]
    assert len(remote.token_requests) == 1


async def test_a_wrong_state_does_not_spoil_the_flow(world):
    answer = await consent(await world.start())
    for state in ["", "x", "\u00e9.x", answer["state"][:-1], "Li4vLi4.x"]:
        page = await world.callback(answer | {"state": state})
        assert (page.status_code, login.UNKNOWN in page.text) == (400, True)
    assert (await world.callback(answer)).status_code == 200


async def test_a_flow_expires(world, monkeypatch):
    started = await world.start()
    answer = await consent(started)
    later = time.time() + login.FLOW_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await world.callback(answer)).status_code == 400
    assert (await world.status(started))["state"] == "expired"


@pytest.mark.parametrize("iss", [None, "https://other.test", "{}/"])
async def test_a_missing_or_wrong_iss_ends_the_flow_unredeemed(world, remote, iss):
    started = await world.start()
    answer = await consent(started) | {"error_description": "call this number"}
    del answer["iss"]
    page = await world.callback(answer | ({"iss": iss.format(remote.issuer)} if iss else {}))
    assert (page.status_code, "call this number" in page.text) == (400, False)
    assert "(iss)" in (await world.status(started))["message"]
    assert not remote.token_requests


async def test_the_providers_refusal_is_shown_as_text(world, remote):
    remote.consents = False
    started = await world.start()
    page = await world.callback(await consent(started) | {"error_description": "<script>no"})
    assert "&lt;script&gt;no" in page.text
    assert "<script>" not in page.text
    status = await world.status(started)
    assert (status["state"], "access_denied" in status["message"]) == ("failed", True)


async def test_an_address_edited_during_the_login_gets_no_token(world, remote):
    answer = await consent(await world.start())
    world.apply(f"{remote.provider_origin}/mcp")
    assert "changed during the login" in (await world.callback(answer)).text
    assert not remote.token_requests


@pytest.mark.parametrize("method", ["none", "client_secret_basic", "client_secret_post"])
@pytest.mark.parametrize("is_dynamic", [True, False])
async def test_public_and_confidential_clients_log_in_and_refresh(
    world, remote, method, is_dynamic
):
    if is_dynamic:
        remote.metadata["token_endpoint_auth_methods_supported"] = [method]
    else:
        password = None if method == "none" else "s3cret"
        remote.authority.add_client("app", secret=password, method=method, redirect_uris=[REDIRECT])
        world.put_secret(client_id="app\n", client_secret=password or "")
    await world.login()
    world.make_due()
    await world.maintain()
    assert [client.method for client in remote.authority.clients.values()] == [method]
    assert list(remote.refreshes.values()) == [1]
    assert remote.authority.active(await world.bearer())


async def test_a_client_secret_from_another_secret_is_not_copied(world, remote):
    method = "client_secret_post"
    remote.authority.add_client("app", secret="s3cret", method=method, redirect_uris=[REDIRECT])
    world.put_secret(client_id="app")
    world.put_secret("app", password="s3cret")
    world.apply(remote.url, oauth={"clientSecretRef": {"name": "app", "key": "password"}})
    answer = await consent(await world.start())
    assert "s3cret" not in str(world.secret())
    assert (await world.callback(answer)).status_code == 200
    assert "s3cret" not in str(world.secret())


async def test_a_client_id_metadata_document_needs_no_registration(world, remote):
    document = "https://client.test/pillion.json"
    remote.metadata["client_id_metadata_document_supported"] = True
    remote.authority.add_client(document, redirect_uris=[REDIRECT])
    world.apply(remote.url, oauth={"clientMetadataURL": document})
    await world.login()
    world.make_due()
    await world.maintain()
    assert [token.client.client_id for token in remote.authority.tokens] == [document] * 2


async def test_a_moved_token_endpoint_gets_a_new_registration_and_no_users_client(world, remote):
    await world.login()
    await world.logout(keep_client=True)
    first = world.secret()["client_id"]
    assert asked(await world.start())["client_id"] == first
    remote.metadata["token_endpoint"] += "?moved"
    assert asked(await world.start())["client_id"] != first

    remote.authority.add_client("app", redirect_uris=[REDIRECT])
    world.put_secret(client_id="app")
    await world.login()
    remote.metadata["token_endpoint"] = f"{remote.origin}/token"
    refused = await world.start(force=True)
    assert (refused.status_code, "is bound to" in refused.text) == (422, True)


async def test_a_client_that_the_provider_forgot_is_registered_again(logged_in, remote):
    remote.authority.clients.clear()
    remote.authority.tokens[0].expires_at = 0
    message = (await logged_in.probe()).failure.message
    assert message.endswith("(invalid_client). Run `pillion auth login notes -n team`")
    await logged_in.login()
    assert (await logged_in.probe()).authorization.state == "Authorized"


@pytest.mark.parametrize("by_reference", [True, False])
async def test_the_secret_of_a_new_client_does_not_go_to_the_old_provider(
    world, remote, by_reference
):
    method = "client_secret_post"
    remote.metadata["token_endpoint_auth_methods_supported"] = [method]
    remote.authority.add_client("app", secret="s3cret", method=method, redirect_uris=[REDIRECT])
    world.put_secret(client_id="app", client_secret="s3cret")
    await world.login()
    # The server moves to another provider, the manifest follows, and then someone logs out.
    remote.metadata["token_endpoint"] = f"{remote.origin}/token"
    world.put_secret(client_id="next", client_secret="" if by_reference else "n3xt")
    world.put_secret("app", password="n3xt")
    oauth = {"clientSecretRef": {"name": "app", "key": "password"}} if by_reference else None
    world.apply(remote.url, oauth=oauth)
    world.make_due()
    await world.maintain()
    assert "put in the client that they were issued to" in (await world.probe()).note
    await world.logout()
    assert remote.revocations
    assert "n3xt" not in str([remote.token_requests, remote.revocations])


async def test_a_caller_that_hangs_up_causes_no_traceback():
    async def receive():
        return {"type": "http.disconnect"}

    with pytest.raises(ApiError):
        await admission.read_body(Request({"type": "http"}, receive), StartRequest)


async def test_scopes_by_precedence(world, remote):
    remote.challenges[0] += ', scope="read"'
    remote.metadata["scopes_supported"] = ["offline_access"]
    assert asked(await world.start())["scope"] == "read offline_access"
    world.apply(remote.url, oauth={"scopes": ["write ", "l\u00e4sa"]})
    assert asked(await world.start())["scope"] == "write l\u00e4sa"
    assert asked(await world.start(scopes=["admin"]))["scope"] == "admin offline_access"


async def test_a_missing_scope_is_named_and_added_to_the_others(logged_in, remote):
    remote.needs_scope = "admin"
    verdict = await logged_in.probe()
    assert verdict.failure.message.endswith("`pillion auth login notes -n team --scope admin`")
    assert not remote.refreshes
    await logged_in.login(scopes=["admin"])
    assert remote.authority.tokens[-1].scope == "read write admin"
    assert (await logged_in.probe()).authorization.state == "Authorized"


@pytest.mark.parametrize("is_sent", [True, False])
async def test_the_resource_is_sent_to_the_letter_or_not_at_all(world, remote, is_sent):
    remote.resource["resource"] = spelled = f"{remote.origin.replace('http', 'HTTP')}/"
    world.apply(remote.url, oauth={"sendResource": is_sent})
    started = await world.start()
    await world.callback(await consent(started))
    world.make_due()
    await world.maintain()
    sent = [form.get("resource") for form in (asked(started), *remote.token_requests)]
    assert sent == [spelled if is_sent else None] * 3


async def test_a_public_callback_url_comes_before_the_callers(world, remote):
    public = f"https://pillion.test{routes.CALLBACK}"
    world = World(world.kube, callback_url=public)
    started = await world.start(redirect_uri=REDIRECT)
    assert asked(started)["redirect_uri"] == public
    assert (await world.callback(await consent(started))).status_code == 200
    assert remote.authority.tokens[0].client.metadata["application_type"] == "web"


async def test_each_refusal_to_start_has_its_status_and_fix(world, remote):
    async def refusal(**body):
        response = await world.start(**body)
        return f"{response.status_code} {response.json()['detail']}"

    assert (await world.post("start", {}, "other")).status_code == 404
    assert (await World(world.kube, namespaces=("other",)).start()).status_code == 404
    assert "400 redirect_uri must" in await refusal(redirect_uri=f"http://a.test{routes.CALLBACK}")
    braces = f"http://{{a}}.localhost{routes.CALLBACK}"
    assert "400 redirect_uri must" in await refusal(redirect_uri=braces)
    assert "400 a scope must" in await refusal(scopes=['a"b'])
    assert "400 the body is not valid: force" in await refusal(force=[])
    assert "413" in await refusal(padding="x" * 20_000)
    remote.documents[f"{remote.issuer}/register"] = JSONResponse({"error": "no"}, 400)
    assert "502 the provider refused the registration" in await refusal()
    del remote.metadata["registration_endpoint"]
    assert "422 its provider has no dynamic registration" in await refusal()
    del remote.metadata["code_challenge_methods_supported"]
    assert "422 its provider does not offer PKCE" in await refusal()
    world.put_secret(labels={})
    assert "label it pillion.dev/token-secret=true" in await refusal()
    world.apply(remote.url, authorization={"tokenSecretRef": {"name": "pillion-config"}})
    assert "422 Secret" in await refusal()
    world.apply(remote.url, authorization=None)
    assert "422 set spec.authorization.tokenSecretRef.name" in await refusal()
    world.apply(remote.url, authorization=MACHINE)
    assert "409 it uses client credentials" in await refusal()
    assert (await world.logout()).status_code == 409


async def test_logout_revokes_and_clears_only_its_own_keys(logged_in, remote):
    logged_in.put_secret(note="mine")
    done = (await logged_in.logout()).json()
    assert done["cleared_keys"] == ["access_token", "refresh_token", "expires_at", "client_id"]
    assert (done["revoked"], remote.authority.tokens[0].revoked) == (True, True)
    assert logged_in.secret() == {"note": "mine"}
    assert logged_in.body()["metadata"]["annotations"] == {}
    assert (await logged_in.probe()).authorization.state == "Required"
    assert (await logged_in.logout()).json()["noop"]


@pytest.mark.parametrize("state", ["never used", "logged in", "damaged record"])
async def test_logout_keeps_a_client_that_the_user_supplied(world, remote, state):
    method = "client_secret_post"
    remote.authority.add_client("app", secret="s3cret", method=method, redirect_uris=[REDIRECT])
    world.put_secret(client_id="app", client_secret="s3cret")
    if state != "never used":
        await world.login()
    if state == "damaged record":
        world.put_secret(**{"access_token.pillion": "{"})
    done = (await world.logout()).json()
    assert done["noop"] == (state == "never used")
    left = {key: value for key, value in world.secret().items() if key != "access_token.pillion"}
    assert left == {"client_id": "app", "client_secret": "s3cret"}
    await world.login()
    assert remote.authority.active(await world.bearer()).client.client_id == "app"


async def test_a_users_client_stays_bound_after_logout_until_the_advice_is_followed(world, remote):
    remote.authority.add_client("app", redirect_uris=[REDIRECT])
    world.put_secret(client_id="app")
    await world.login()
    remote.metadata["token_endpoint"] += "?moved"
    await world.logout()
    assert 'remove its key "access_token.pillion"' in (await world.start()).json()["detail"]
    world.put_secret(**{"access_token.pillion": ""})
    await world.login()


async def test_logout_works_while_the_provider_is_down(logged_in, remote):
    remote.outage = 503
    assert (await logged_in.logout(keep_client=True, delete_secret=True)).status_code == 400
    done = (await logged_in.logout(delete_secret=True)).json()
    assert (done["deleted"], done["revoked"], logged_in.secret()) == (True, False, None)
    assert "503" in done["message"]


@pytest.mark.parametrize("delete_secret", [True, False])
async def test_logout_leaves_someone_elses_secret_alone(world, delete_secret):
    world.put_secret(labels={}, access_token="theirs")
    assert (await world.logout(delete_secret=delete_secret)).status_code == 422
    assert world.secret() == {"access_token": "theirs"}
