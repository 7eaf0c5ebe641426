"""Logins at providers whose metadata does not say what they need. Authlib plays each of them."""

import re

import pytest
import yaml
from starlette.responses import JSONResponse, PlainTextResponse

from pillion_controller.oauth import habits
from pillion_kube.resources.parts.oauth import OAuth
from tests.controller.oauth.world import consent, query_of
from tests.support.processes import ROOT

GOOGLE = "https://accounts.google.com", "https://oauth2.googleapis.com/token"
ENTRA = (
    "https://login.microsoftonline.com/tenant/v2.0",
    "https://login.microsoftonline.com/tenant/oauth2/v2.0/token",
)
COGNITO = "https://cognito-idp.eu-west-1.amazonaws.com/pool", "https://id.example.com/oauth2/token"


@pytest.fixture
def play(monkeypatch):
    """Has the local provider taken for the one at those URLs."""
    usual = habits.of
    return lambda urls: monkeypatch.setattr(habits, "of", lambda options, *_: usual(options, *urls))


async def asked(world):
    started = await world.start()
    assert started.is_success, started.text
    return query_of(started.json()["authorization_url"])


@pytest.mark.parametrize(
    "issuer",
    [
        "https://accounts.google.com.example.com",
        "https://example.com/accounts.google.com/",
        "https://accounts.google.com@example.com/",
        "https://login.microsoftonline.com/tenant/oauth2/token",
    ],
)
def test_a_provider_is_known_only_by_its_own_host_and_version(issuer):
    assert habits.of(OAuth(), issuer, issuer) == habits.Habits()


def test_each_recipe_is_valid():
    page = (ROOT / "docs/oauth-providers.md").read_text()
    recipes = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    assert [bool(OAuth.model_validate(recipe).client_id) for recipe in recipes] == [True] * 4


async def test_google_is_asked_for_offline_access_unless_the_spec_says_otherwise(
    world, remote, play
):
    play(GOOGLE)
    assert {"access_type": "offline", "prompt": "consent"}.items() <= (await asked(world)).items()
    world.apply(remote.url, oauth={"authorizationParams": {"prompt": "", "hd": "a&state=b"}})
    query = await asked(world)
    assert (query["access_type"], query["hd"]) == ("offline", "a&state=b")
    assert "prompt" not in query
    await world.login()
    assert await world.bearer()


async def test_entra_gets_pkce_and_offline_access_and_neither_prompt_nor_resource(
    world, remote, play
):
    play(ENTRA)
    del remote.metadata["code_challenge_methods_supported"]
    world.apply(remote.url, oauth={"scopes": ["api://notes/read"]})
    query = await asked(world)
    assert query["scope"] == "api://notes/read offline_access"
    assert query["code_challenge_method"] == "S256"
    assert not {"prompt", "resource"} & set(query)
    await world.login()
    world.make_due()
    await world.restarted()
    assert [form.get("resource") for form in remote.token_requests] == [None, None]
    world.apply(remote.url, oauth={"sendResource": True})
    assert "resource=" in (await world.start(force=True)).text


async def test_pkce_is_assumed_only_where_the_metadata_is_silent(world, remote, play):
    remote.metadata["code_challenge_methods_supported"] = []
    assert "assumePKCE" in (await world.start()).text
    play(COGNITO)
    assert (await asked(world))["code_challenge_method"] == "S256"
    remote.metadata["code_challenge_methods_supported"] = ["plain"]
    assert "does not offer PKCE with S256" in (await world.start()).text


async def test_githubs_errors_count_although_their_status_is_200(logged_in, remote):
    remote.on_token = lambda form, answer: JSONResponse({"error": "bad_refresh_token"})
    logged_in.make_due()
    await logged_in.restarted()
    assert (await logged_in.probe()).authorization.state == "Required"
    remote.on_token = lambda form, answer: PlainTextResponse("error=bad_verification_code")
    page = await logged_in.callback(await consent(await logged_in.start()))
    assert "the provider refused the login (bad_verification_code)" in page.text


async def test_a_client_in_the_spec_replaces_a_dynamic_one_and_never_gets_its_secret(
    logged_in, remote
):
    [dynamic] = remote.authority.clients.values()
    own = {"secret": "ours", "method": "client_secret_basic"}
    remote.authority.add_client("named", redirect_uris=dynamic.redirect_uris, **own)
    logged_in.put_secret(client_secret="the-dynamic-clients")
    logged_in.put_secret("client", secret="ours")
    reference = {"name": "client", "key": "secret"}
    logged_in.apply(remote.url, oauth={"clientID": "named", "clientSecretRef": reference})
    await logged_in.login(force=True)
    logged_in.make_due()
    await logged_in.restarted()
    assert [token.client.client_id for token in remote.authority.tokens[1:]] == ["named"] * 2
    assert "client_secret" not in logged_in.secret()
