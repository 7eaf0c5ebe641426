"""Tokens for a machine: the client credentials grant, with a secret or a signed assertion."""

from __future__ import annotations

import secrets
import time
from collections.abc import Awaitable, Callable

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec.structs import replace

from pillion_controller.oauth import sdk
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed, OAuthProblem, SecretProblem
from pillion_controller.oauth.provider import Provider
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import Client, Endpoints, Grant, fingerprint
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_core.client.http import dpop
from pillion_kube.login import urls
from pillion_kube.resources.parts.authorization import PrivateKeyJWT, scope_words

ASSERTION_SECONDS = 120


def is_current(subject: Subject, secret: TokenSecret) -> bool:
    """Whether the Secret's token is one that the spec, as it now stands, would get."""
    return secret.grant is not None and secret.grant.minted_with == _request(subject)


def lacks_key(subject: Subject, secret: TokenSecret) -> bool:
    """Whether a probe has shown that the server demands DPoP, which the token was got without."""
    return _is_dpop_required(subject) and not (secret.grant and secret.grant.dpop_key)


def _is_dpop_required(subject: Subject) -> bool:
    status = subject.server.status.authorization
    return status is not None and status.dpop_required


def _bound(grant: Grant, demands_dpop: bool) -> Grant:
    return replace(grant, dpop_key=(grant.dpop_key or dpop.new_key()) if demands_dpop else None)


def _request(subject: Subject) -> str:
    machine, options = subject.machine, subject.options
    assert machine
    asked = (machine.client_id, machine.scopes, machine.resource, machine.token_endpoint)
    settings = (options.issuer, options.scopes, options.send_resource)
    return fingerprint(repr((subject.address, asked, settings)))


async def mint(
    subject: Subject, seen: TokenSecret, discover: Callable[[], Awaitable[Discovered]]
) -> None:
    machine, name, status = subject.machine, subject.server.metadata.name, subject.server.status
    assert machine
    owner = seen.grant.minted_by if seen.grant else None
    if is_current(subject, seen):
        assert seen.grant
        grant = seen.grant
        if status.authorization:
            grant = _bound(grant, status.authorization.dpop_required)
    elif owner not in (None, name) and _is_alive(seen):
        raise SecretProblem(
            f'Secret "{seen.name}" holds the token of MCPServer {owner}, whose settings differ; '
            "give each its own Secret"
        )
    else:
        grant = await _new_grant(subject, seen, discover)
    assert grant.endpoints and grant.resource
    provider = Provider(subject, dpop_key=grant.dpop_key)
    client = await _client(subject, provider, seen, grant.endpoints)
    tokens = await provider.request_tokens(
        grant.endpoints, grant.resource, client, grant.scopes, grant_type="client_credentials"
    )
    provider.require_bound(tokens)
    grant = replace(grant, issued_at=tokens.issued_at)
    used = Client(
        machine.client_id,
        client.issuer,
        tokens.authorization_server.token_endpoint,
        auth_method=tokens.client.token_endpoint_auth_method if tokens.client else None,
    )
    await subject.store.persist(
        lambda now: now.with_tokens(tokens.access_token, None, tokens.expires_at, grant).edit(
            client=used
        )
    )
    log.info("got an access token", server=subject.target.source, secret=seen.name)


def _is_alive(secret: TokenSecret) -> bool:
    """Whether the MCPServer that got this token still renews it, as far as its age shows."""
    return time.time() < max(secret.due_at() + 60, secret.expires_at or 0)


async def _new_grant(
    subject: Subject, seen: TokenSecret, discover: Callable[[], Awaitable[Discovered]]
) -> Grant:
    machine = subject.machine
    assert machine
    try:
        found = await discover()
        endpoints, resource = found.endpoints, found.resource.resource
        demands_dpop = found.demands_dpop
    except DiscoveryFailed:
        if not machine.token_endpoint:
            raise
        endpoints, resource = Endpoints("", ""), urls.canonical(subject.address)
        demands_dpop = _is_dpop_required(subject)
    known = seen.record.client
    if given := machine.token_endpoint:
        # The issuer becomes the assertion's audience, so take it from the spec, not the server.
        endpoints = Endpoints(subject.options.issuer or given, given, None, endpoints.auth_methods)
    elif known and known.id == machine.client_id and known.token_endpoint != endpoints.token:
        raise OAuthProblem(
            f"the client is bound to {subject.show(known.token_endpoint)} and the metadata now "
            f"names {subject.show(endpoints.token)}; if that is right, set it as "
            "spec.authorization.clientCredentials.tokenEndpoint"
        )
    grant = Grant(
        tokens=(),
        address=fingerprint(subject.address),
        issued_at=0,
        resource=machine.resource or resource,
        endpoints=endpoints,
        scopes=scope_words(machine.scopes or subject.options.scopes or ()),
        minted_by=subject.server.metadata.name,
        minted_with=_request(subject),
    )
    return _bound(grant, demands_dpop)


async def _client(
    subject: Subject, provider: Provider, secret: TokenSecret, endpoints: Endpoints
) -> sdk.RegisteredClient:
    machine = subject.machine
    assert machine
    authentication = machine.client_authentication
    if authentication and (signing := authentication.private_key_jwt):
        return await signing_client(subject, machine.client_id, endpoints.issuer, signing)
    if not (password := await provider.client_secret(secret)):
        raise SecretProblem(
            "the client has no credential; set spec.pillion.oauth.clientSecretRef, or "
            "spec.authorization.clientCredentials.clientAuthentication.privateKeyJWT"
        )
    return sdk.RegisteredClient(
        issuer=endpoints.issuer, client_id=machine.client_id, client_secret=password
    )


async def signing_client(
    subject: Subject, client_id: str, issuer: str, signing: PrivateKeyJWT
) -> sdk.RegisteredClient:
    """A client that proves itself to that issuer with a new signed assertion for each request."""
    pem = await subject.read_key(signing.secret_key_ref)
    # Sign one at once, since the SDK would report a bad key as the provider's outage.
    ready = [assertion(client_id, issuer, signing, pem)]

    async def provide(_audience: str) -> str:
        return ready.pop() if ready else assertion(client_id, issuer, signing, pem)

    return sdk.RegisteredClient(issuer=issuer, client_id=client_id, assertion_provider=provide)


def assertion(client_id: str, audience: str, signing: PrivateKeyJWT, pem: str) -> str:
    """RFC 7523, section 2.2."""
    now, ref = int(time.time()), signing.secret_key_ref
    claims = {
        "iss": client_id,
        "sub": client_id,
        "aud": audience,
        "jti": secrets.token_urlsafe(),
        "iat": now,
        "exp": now + ASSERTION_SECONDS,
    }
    try:
        key = load_pem_private_key(pem.encode(), None)
        headers = {"kid": signing.key_id} if signing.key_id else None
        return jwt.encode(claims, key, signing.algorithm, headers)  # type: ignore[arg-type]
    except (ValueError, TypeError, UnsupportedAlgorithm, jwt.PyJWTError):
        raise SecretProblem(
            f'key "{ref.key}" of Secret "{ref.name}" is not an unencrypted PEM private key '
            f"for {signing.algorithm}"
        ) from None
