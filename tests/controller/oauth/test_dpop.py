"""DPoP from login to call, with oidc-provider, and with nonces at both servers."""

import asyncio
import json

import httpx2
import msgspec
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from pillion_core import config
from tests.controller.oauth.dpop_server import Demanding
from tests.controller.oauth.world import TOKENS, World, consent, query_of
from tests.oidc.provider import CA, TRUST, Oidc
from tests.support.proxy import Proxy

SIGNING_KEY = ec.generate_private_key(ec.SECP256R1())
MACHINE = {
    "client_id": "machine",
    "grant_types": ["client_credentials"],
    "response_types": [],
    "token_endpoint_auth_method": "private_key_jwt",
    "jwks": {"keys": [ECAlgorithm.to_jwk(SIGNING_KEY.public_key(), True)]},
}


@pytest.fixture(scope="module")
def oidc():
    with Oidc(clients=[MACHINE], nonces=True) as running:
        yield running


@pytest.fixture
def server(oidc):
    with Demanding(oidc).running() as running:
        yield running


async def log_in(world, **body):
    started = await world.start(**body)
    assert started.is_success, started.text
    url = httpx2.URL(started.json()["authorization_url"])
    async with httpx2.AsyncClient(verify=TRUST, trust_env=False) as browser:
        while "/auth/callback" not in url.path:
            method = "POST" if url.path.startswith("/interaction/") else "GET"
            response = await browser.request(method, url, data={"user": "ada"})
            url = url.join(response.headers["Location"])
    page = await world.callback(query_of(str(url)))
    assert page.is_success, page.text


async def entries(world):
    return msgspec.to_builtins(config.build([(await world.resolve())[1]]).servers)


def call(proxy):
    message = {"name": "search", "arguments": {"query": "proved"}}
    return httpx2.post(f"{proxy.url}/servers/notes/mcp/tools/call", json=message, timeout=60).text


async def test_a_login_its_refresh_and_a_sidecars_calls_are_bound_to_one_key(oidc, server):
    world = World()
    world.apply(server.url, ca=CA.certificate)
    assert (await world.probe()).authorization.dpop_required
    await log_in(world)
    assert (await world.probe()).authorization.state == "Authorized"
    assert {"event": "refused", "error": "use_dpop_nonce"} in oidc.events("refused")

    with Proxy(await entries(world)) as proxy:
        assert "results for proved" in await asyncio.to_thread(call, proxy)
        first, key = await world.bearer(), world.record["grant"]["dpopKey"]
        world.make_due()
        world = await world.restarted()
        assert await world.bearer() != first
        assert world.record["grant"]["dpopKey"] == key
        server.nonce = "the-next-nonce"
        await proxy.reconfigure(await entries(world))
        assert "results for proved" in await asyncio.to_thread(call, proxy)
        assert server.served[-1]["nonce"] == "the-next-nonce"

        await log_in(world, force=True)
        assert world.record["grant"]["dpopKey"] != key
        await proxy.reconfigure(await entries(world))
        assert "results for proved" in await asyncio.to_thread(call, proxy)
        assert key not in proxy.output + json.dumps(await proxy.status())

    token = await world.bearer()
    assert (await world.logout()).json()["revoked"]
    assert not oidc.inspect(token)["active"]
    assert "dpopKey" not in str(world.secret())


@pytest.mark.parametrize("has_metadata", [True, pytest.param(False, marks=pytest.mark.long)])
async def test_a_machine_follows_the_demand_and_signs_a_new_assertion_for_the_nonce(
    oidc, server, has_metadata
):
    server.has_metadata = has_metadata
    world = World()
    pem = SIGNING_KEY.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    world.put_secret("key", **{"private.pem": pem.decode()})
    signing = {"privateKeyJWT": {"secretKeyRef": {"name": "key"}}}
    machine = {"clientID": "machine", "scopes": ["notes"], "clientAuthentication": signing}
    machine |= {} if has_metadata else {"tokenEndpoint": f"{oidc.issuer}/token"}
    world.apply(
        server.url, authorization={**TOKENS, "clientCredentials": machine}, ca=CA.certificate
    )
    await world.probe()
    found = await (await world.restarted()).probe()
    assert (found.failure, found.authorization.state) == (None, "Authorized")


async def test_a_server_that_also_takes_bearer_tokens_gets_one(world, remote):
    remote.challenges.append('DPoP algs="ES256"')
    await world.login()
    assert (await world.resolve())[1].dpop_key is None
    assert not [url for url, headers in remote.requests if "DPoP" in headers]


async def test_a_server_that_starts_to_demand_dpop_asks_for_a_login_and_says_why(logged_in, remote):
    remote.challenges, remote.resource["resource"] = ["DPoP"], remote.origin
    failure = (await logged_in.probe()).failure
    assert failure.reason == "AuthorizationRequired"
    assert "the server demands DPoP" in failure.message


async def test_a_provider_that_ignores_the_proof_fails_the_login_with_the_cause(world, remote):
    remote.resource["dpop_bound_access_tokens_required"] = True
    page = await world.callback(await consent(await world.start()))
    assert "its provider issues none" in page.text
    assert await world.bearer() is None
