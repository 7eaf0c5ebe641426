"""Who is at the browser: OpenID Connect's code flow with PKCE, at the issuer of a link's user."""

import base64
import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec
from yarl import URL

from pillion_controller.broker.issuers import jwts
from pillion_controller.broker.issuers.issuer import Issuer, Metadata
from pillion_controller.broker.logins.links import Link
from pillion_controller.broker.user import Trust, User
from pillion_controller.oauth import sdk
from pillion_controller.oauth.errors import OAuthProblem
from pillion_controller.oauth.provider import Provider
from pillion_controller.tokens.record import Endpoints
from pillion_core.text import visible
from pillion_kube.login import urls

# Some issuers put the claims that name a user in an ID token only for these.
_NAMING_SCOPES = ("profile", "email")


class SignIn(msgspec.Struct, frozen=True, array_like=True):
    """A sign-in under way. It is kept in the browser's cookie alone."""

    link: Link
    state: str
    nonce: str
    verifier: str

    @classmethod
    def of(cls, link: Link) -> Self:
        return cls(link, *(secrets.token_urlsafe(32) for _ in range(3)))


async def start(issuer: Issuer, pending: SignIn, redirect_uri: str, asks_again: bool) -> str:
    """Where to send the browser. With `asks_again`, a session at the issuer is not enough."""
    metadata = await _metadata(issuer)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(pending.verifier.encode()).digest())
    offered = metadata.scopes_supported or _NAMING_SCOPES
    query = {
        "response_type": "code",
        "client_id": issuer.trust.client_id,
        "redirect_uri": redirect_uri,
        "scope": " ".join(["openid", *(scope for scope in _NAMING_SCOPES if scope in offered)]),
        "state": pending.state,
        "nonce": pending.nonce,
        "code_challenge": challenge.decode().rstrip("="),
        "code_challenge_method": "S256",
    } | ({"prompt": "login"} if asks_again else {})
    return str(URL(metadata.authorization_endpoint).update_query(query))


async def finish(
    issuer: Issuer, pending: SignIn, redirect_uri: str, answer: Mapping[str, str]
) -> User:
    metadata, trust = await _metadata(issuer), issuer.trust
    # All issuers share one redirect URI, and one's code must not be sent to another.
    if not urls.same_issuer(answer.get("iss", metadata.issuer), metadata.issuer):
        raise OAuthProblem("the answer names another issuer (iss) than the one that was asked")
    if not answer.get("code"):
        said = visible(answer.get("error", "it sent no code"), limit=100)
        raise OAuthProblem(f"{trust.issuer} did not sign you in ({said})")
    password = _client_secret(trust)
    client = sdk.RegisteredClient(
        issuer=metadata.issuer,
        client_id=trust.client_id,
        client_secret=password,
        token_endpoint_auth_method=None if password else "none",
    )
    methods = metadata.token_endpoint_auth_methods_supported
    tokens = await Provider(issuer.subject).request_tokens(
        Endpoints(metadata.issuer, metadata.token_endpoint, auth_methods=methods),
        metadata.issuer,
        client,
        (),
        grant_type="authorization_code",
        code=answer["code"],
        code_verifier=pending.verifier,
        redirect_uri=redirect_uri,
    )
    if not isinstance(proof := tokens.extra.get("id_token"), str):
        raise OAuthProblem(f"{trust.issuer} gave no ID token")
    user = await issuer.verify(jwts.parse(proof), [trust.client_id])
    if (user.claims.get("iss"), user.claims.get("nonce")) != (metadata.issuer, pending.nonce):
        raise OAuthProblem(f"{trust.issuer} gave the ID token of another sign-in")
    return user


async def _metadata(issuer: Issuer) -> Metadata:
    metadata = (await issuer.published()).metadata
    if not (metadata.authorization_endpoint and metadata.token_endpoint):
        raise OAuthProblem(f"{issuer.trust.issuer} offers no way to sign in")
    if problem := issuer.subject.url_problem(metadata.authorization_endpoint):
        raise OAuthProblem(f"the issuer's sign-in page {problem}")
    return metadata


def _client_secret(trust: Trust) -> str | None:
    """It is read each time, so that a changed Secret needs no restart."""
    if not trust.client_secret_file:
        return None
    try:
        return Path(trust.client_secret_file).read_text("utf-8-sig").strip()
    except (OSError, UnicodeError):
        raise OAuthProblem(
            f"the broker cannot read its client's secret for {trust.issuer}; "
            "check clientSecretRef in the chart's broker.userIssuers"
        ) from None
