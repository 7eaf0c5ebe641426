"""Tokens for a machine."""

import pytest
from joserfc import jwk

from tests.controller.oauth.world import TOKENS, World

SECRET_REF = {"clientSecretRef": {"name": "robot", "key": "secret"}}


def machine(**fields):
    return {**TOKENS, "clientCredentials": {"clientID": "robot", **fields}}


def signing(algorithm):
    settings = {"secretKeyRef": {"name": "key"}, "algorithm": algorithm, "keyID": "k1"}
    return {"privateKeyJWT": settings}


@pytest.fixture
def robot(world, remote):
    world.put_secret("robot", secret="s3cret\n")
    world.apply(remote.url, authorization=machine(scopes=["read"]), oauth=SECRET_REF)
    return remote.authority.add_client("robot", secret="s3cret", method="client_secret_basic")


async def test_a_client_secret_gets_a_token_and_the_next(world, remote, robot):
    assert (await world.probe()).authorization.state == "Authorized"
    world.make_due()
    await World(world.kube).maintain()
    first, second = remote.authority.tokens
    assert (first.scope, first.resource) == ("read", remote.url)
    assert await world.bearer() == second.access
    assert "s3cret" not in str(world.secret())
    assert (await world.resolve())[1].login is None


@pytest.mark.parametrize(
    ("algorithm", "kind", "size"),
    [("ES256", "EC", "P-256"), ("ES512", "EC", "P-521"), ("PS384", "RSA", 2048)],
)
async def test_a_private_key_signs_an_assertion(world, remote, algorithm, kind, size):
    key = jwk.generate_key(kind, size, {"kid": "k1"})
    remote.authority.add_client("robot", method="private_key_jwt", public_key=key)
    pem = key.as_pem(private=True).decode().replace("\n", "\r\n")
    world.put_secret("key", **{"private.pem": pem})
    credentials = machine(clientAuthentication=signing(algorithm))["clientCredentials"]
    world.apply(remote.url, authorization={"clientCredentials": credentials})
    assert (await world.probe()).authorization.state == "Authorized"
    assert [claims["aud"] for claims in remote.authority.assertions] == [remote.issuer]
    assert world.secret("notes-oauth")["access_token"]


@pytest.mark.parametrize("algorithm", ["RS256", "ES384"])
async def test_a_key_that_does_not_fit_is_named(world, remote, algorithm):
    pem = jwk.generate_key("EC", "P-256").as_pem(private=True).decode()
    world.put_secret("key", **{"private.pem": pem})
    world.apply(remote.url, authorization=machine(clientAuthentication=signing(algorithm)))
    reason, message = (await world.probe()).failure
    assert reason == "TokenAcquisitionFailed"
    assert f'Secret "key" is not an unencrypted PEM private key for {algorithm}' in message


async def test_a_given_token_endpoint_needs_no_metadata(world, remote, robot):
    remote.documents.clear()
    assert (await world.probe()).failure.reason == "AuthorizationDiscoveryFailed"
    remote.resource["resource"] = "api://notes"
    given = machine(tokenEndpoint=f"{remote.issuer}/token", resource="api://notes")
    world.apply(remote.url, authorization=given, oauth=SECRET_REF)
    assert (await world.probe()).authorization.state == "Authorized"
    assert remote.authority.tokens[0].resource == "api://notes"


async def test_an_odd_scope_is_not_dropped_for_the_providers_default(world, remote, robot):
    world.apply(remote.url, authorization=machine(scopes=["l\u00e4sa\n"]), oauth=SECRET_REF)
    await world.maintain()
    assert remote.token_requests[0].get("scope") == "l\u00e4sa"


async def test_a_wrong_secret_is_reported_and_tried_again_later(world, remote, robot, capsys):
    robot.secret = "rotated"
    assert await world.maintain() <= 30
    reason, message = (await world.probe()).failure
    assert (reason, "invalid_client" in message) == ("TokenAcquisitionFailed", True)
    assert "s3cret" not in message + capsys.readouterr().err


async def test_new_scopes_get_a_new_token_but_moved_metadata_gets_no_secret(world, remote, robot):
    await world.maintain()
    world.apply(remote.url, authorization=machine(scopes=["write"]), oauth=SECRET_REF)
    await world.maintain()
    assert [token.scope for token in remote.authority.tokens] == ["read", "write"]

    remote.metadata["token_endpoint"] = elsewhere = f"{remote.origin}/token"
    world.apply(remote.url, authorization=machine(), oauth=SECRET_REF)
    await world.maintain()
    assert "the client is bound to" in (await world.probe()).note
    assert elsewhere not in dict(remote.requests)


async def test_servers_with_different_settings_do_not_fight_over_a_secret(world, remote, robot):
    world.apply(remote.url, "twin", authorization=machine(scopes=["write"]), oauth=SECRET_REF)
    for name in ("notes", "twin", "notes", "twin"):
        await world.maintain(name)
    assert len(remote.authority.tokens) == 1
    assert "give each its own Secret" in (await world.probe("twin")).note
