"""From a 401 to status.authorization."""

import pytest
from starlette.responses import RedirectResponse, Response

from pillion_controller.probing.hooks import Context
from pillion_core.server_errors import AddressRefused
from tests.controller.oauth.remote import ISSUER_PATH, RESOURCE_PATH, Remote
from tests.controller.oauth.world import World

API_KEY = [{"name": "X-Api-Key", "value": {"value": "wrong-key"}}]


async def test_a_401_fills_in_the_status(world, remote):
    verdict = await world.probe()
    status = verdict.authorization.to_json()
    assert status.pop("lastDiscovered")
    assert status == {
        "state": "Required",
        "resource": remote.url,
        "resourceName": "Notes",
        "resourceMetadataURL": remote.origin + RESOURCE_PATH,
        "authorizationServers": [remote.issuer],
        "scopesSupported": ["read", "write"],
        "grantTypesSupported": ["authorization_code", "refresh_token"],
        "registrationEndpoint": f"{remote.issuer}/register",
        "authorizationEndpoint": f"{remote.issuer}/authorize",
        "tokenEndpoint": f"{remote.issuer}/token",
        "tokenEndpointAuthMethodsSupported": remote.metadata[
            "token_endpoint_auth_methods_supported"
        ],
    }
    assert verdict.failure == (
        "AuthorizationRequired",
        "OAuth authorization required for Notes. Run `pillion auth login notes -n team`",
    )
    await world.probe()
    assert world.events == ["AuthorizationSecretUnresolvable"]


async def test_without_a_token_secret_the_message_says_what_to_add(world, remote):
    world.apply(remote.url, authorization=None)
    assert "spec.authorization.tokenSecretRef.name" in (await world.probe()).failure.message


async def test_a_token_that_works_from_the_start_gets_a_full_and_current_status(world, remote):
    # Only the challenge leads here, so it takes a request without the token.
    remote.documents[f"{remote.origin}/about"] = remote.documents.pop(remote.origin + RESOURCE_PATH)
    remote.challenges = [f'Bearer resource_metadata="{remote.origin}/about"']
    world.put_secret(access_token=remote.authority.issue("app").access)
    status = (await world.probe()).authorization
    assert (status.state, status.token_endpoint) == ("Authorized", f"{remote.issuer}/token")

    remote.resource["resource_name"] = "Notes 2"
    assert (await world.probe()).authorization.resource_name == "Notes 2"
    remote.outage = 503
    verdict = await world.probe()
    assert (verdict.failure, verdict.authorization.token_endpoint) == (None, status.token_endpoint)


@pytest.mark.parametrize(
    ("challenges", "path"),
    [
        (['Basic realm="x"', 'Bearer realm="y" , resource_metadata = "{}/here"'], "/here"),
        (['Bearer resource_metadata="{0}/gone", resource_metadata="{0}/here"'], "/here"),
        (['Bearer resource_metadata="nonsense"'], RESOURCE_PATH),
        (["Bearer"], RESOURCE_PATH),
        ([], "/.well-known/oauth-protected-resource"),
    ],
)
async def test_each_place_in_the_challenge_is_tried_then_the_well_known(
    world, remote, challenges, path
):
    remote.challenges = [challenge.format(remote.origin) for challenge in challenges]
    remote.documents[remote.origin + path] = remote.documents.pop(remote.origin + RESOURCE_PATH)
    assert (await world.probe()).authorization.resource_metadata_url == remote.origin + path


@pytest.mark.parametrize(
    "path",
    [
        f"{ISSUER_PATH}/realm",
        "/.well-known/openid-configuration/realm",
        "/realm/.well-known/openid-configuration",
    ],
)
async def test_an_issuer_with_a_path_is_found(path):
    with Remote(issuer_path="/realm").running() as remote:
        remote.documents = {
            remote.origin + RESOURCE_PATH: remote.resource,
            remote.provider_origin + path: remote.metadata,
        }
        world = World()
        world.apply(remote.url)
        assert (await world.probe()).authorization.token_endpoint == f"{remote.issuer}/token"


async def test_another_issuer_is_refused_until_the_spec_names_it(world, remote):
    remote.metadata["issuer"] = remote.authority.issuer = other = f"{remote.issuer}/tenant"
    verdict = await world.probe()
    assert verdict.authorization.to_json() == {"state": "DiscoveryFailed"}
    assert f"the issuer {other}, not {remote.issuer};" in verdict.failure.message
    assert (await world.start()).status_code == 422

    world.apply(remote.url, oauth={"issuer": other})
    await world.login()
    assert (await world.probe()).authorization.state == "Authorized"


async def test_a_later_issuer_is_used_when_the_first_has_nothing(world, remote):
    remote.resource["authorization_servers"].insert(0, f"{remote.issuer}/gone")
    assert (await world.probe()).authorization.state == "Required"


@pytest.mark.parametrize("size", [0, 300_000])
async def test_a_server_from_2025_03_26_is_its_own_issuer(world, remote, size):
    remote.fallback = Response("x" * size, 404)
    remote.documents = {remote.origin + ISSUER_PATH: remote.metadata | {"issuer": remote.origin}}
    status = (await world.probe()).authorization
    assert (status.state, status.resource) == ("Required", remote.url)


@pytest.mark.parametrize(
    ("document", "change", "message"),
    [
        ("resource", {"resource": "https://other.test/mcp"}, "does not cover"),
        ("resource", {"authorization_servers": []}, "no valid authorization_servers"),
        ("resource", {"authorization_servers": ["ftp://login.test"]}, "not a plain"),
        ("resource", {"padding": "x" * 300_000}, "over 256 KiB"),
        ("metadata", {"token_endpoint": "http://login.test/token"}, "not HTTPS"),
        ("metadata", {"authorization_endpoint": "javascript:alert(1)"}, "not a plain"),
        ("metadata", {"token_endpoint": None}, "no valid token_endpoint"),
    ],
)
async def test_unusable_metadata_is_named(world, remote, document, change, message):
    getattr(remote, document).update(change)
    failure = (await world.probe()).failure
    assert failure.reason == "AuthorizationDiscoveryFailed"
    assert message in failure.message


@pytest.mark.parametrize("body", [b"<html>", b"[" * 100_000, b"\xff", b"[]"], ids=range(4))
async def test_endpoints_are_never_guessed(world, remote, body):
    remote.documents = {remote.origin + RESOURCE_PATH: Response(body)}
    verdict = await world.probe()
    assert verdict.authorization.to_json() == {"state": "DiscoveryFailed"}
    assert "publishes no OAuth metadata" in verdict.failure.message


@pytest.mark.parametrize("has_metadata", [True, False])
async def test_a_wrong_api_key_is_reported_as_that(world, remote, has_metadata):
    world.apply(remote.url, authorization=None, headers=API_KEY)
    if not has_metadata:
        remote.documents.clear()
    message = (await world.probe()).failure.message
    assert message.startswith(
        "The server refused the header configured in spec.headers (X-Api-Key)"
    )
    assert "wrong-key" not in message


async def test_the_servers_headers_go_nowhere_else(world, remote):
    world.apply(remote.url, headers=API_KEY)
    await world.login()
    assert {url for url, headers in remote.requests if "X-Api-Key" in headers} == {remote.url}


async def test_a_redirect_to_another_origin_is_not_followed(world, remote):
    elsewhere = f"{remote.provider_origin}/elsewhere"
    remote.documents[remote.origin + RESOURCE_PATH] = RedirectResponse(elsewhere)
    assert "another origin" in (await world.probe()).failure.message
    assert elsewhere not in dict(remote.requests)


async def test_the_address_guard_sees_discovered_urls(world, remote, monkeypatch):
    def refuse_second_loopback_address(self, address):
        if str(address) == "127.0.0.2":
            raise AddressRefused("the guard says no")

    monkeypatch.setattr(Context, "guard", refuse_second_loopback_address)
    with Remote("127.0.0.2").running() as other:
        remote.resource["authorization_servers"] = [other.issuer]
        assert "the guard says no" in (await world.probe()).failure.message
        assert not other.requests


async def test_a_secret_address_stays_out_of_the_status(world, remote):
    world.put_secret("address", url=remote.url)
    source = {"valueFrom": {"secretKeyRef": {"name": "address", "key": "url"}}}
    world.apply(None, address=source)
    found = await world.probe()
    remote.outage = 500
    failed = await world.probe()
    assert [v.authorization.state for v in (found, failed)] == ["Required", "DiscoveryFailed"]
    assert "127.0.0.1" not in repr((found, failed))
