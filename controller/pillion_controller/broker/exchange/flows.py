"""The requests of each flow, and the checks on what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jwt

from pillion_controller.broker.exchange.places import Place, Places, may_see_jwt
from pillion_controller.broker.user import User
from pillion_controller.oauth import client_credentials, sdk
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed, OAuthProblem
from pillion_controller.oauth.provider import Provider
from pillion_controller.oauth.subject import Subject
from pillion_core import headers
from pillion_kube.login import urls
from pillion_kube.resources.parts.authorization import scope_words
from pillion_kube.resources.parts.oauth import Exchange, OAuthClient

TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
ID_JAG = f"{TOKEN_TYPE}id-jag"


async def exchange(subject: Subject, user: User, places: Places) -> sdk.Tokens:
    """The user's token for the server. Raises OAuthProblem."""
    flow = _Flow(subject, user, places, await places.metadata(subject))
    steps = {
        "tokenExchange": flow.token_exchange,
        "onBehalfOf": flow.on_behalf_of,
        "idJag": flow.id_jag,
    }
    tokens = await steps[flow.settings.flow]()
    if tokens.token_type.lower() != "bearer":
        raise OAuthProblem("the provider did not issue a bearer token")
    if headers.problem("Authorization", f"Bearer {tokens.access_token}"):
        raise OAuthProblem("the provider's token is too long for a header")
    _check_is_narrower(tokens.access_token, user)
    return tokens


class _Flow:
    """One exchange, for one user and one server."""

    def __init__(
        self, subject: Subject, user: User, places: Places, found: Discovered | DiscoveryFailed
    ) -> None:
        self._subject, self._user, self._places, self._found = subject, user, places, found
        self._options = subject.options
        self.settings = subject.options.exchange or Exchange()
        self._resource, named = urls.canonical(subject.address), tuple[str, ...]()
        if isinstance(found, Discovered):
            self._resource, named = found.resource.resource, found.scopes
        self._scopes = named if self._options.scopes is None else scope_words(self._options.scopes)

    async def token_exchange(self) -> sdk.Tokens:
        """RFC 8693."""
        return await self._request(
            await self._places.for_jwt(self._subject, self._user, self._exchanger()),
            self._options,
            self._scopes,
            **self._jwt_as_subject("access_token"),
            requested_token_type=f"{TOKEN_TYPE}access_token",
            audience=self.settings.audience,
        )

    async def on_behalf_of(self) -> sdk.Tokens:
        """Entra's flow, in which the scopes name the server and a resource is an error."""
        return await self._request(
            await self._places.for_jwt(self._subject, self._user, self._exchanger()),
            self._options,
            self._scopes,
            grant_type=JWT_BEARER,
            assertion=self._user.jwt,
            requested_token_use="on_behalf_of",
            resource=None,
        )

    async def id_jag(self) -> sdk.Tokens:
        """The user's issuer writes a grant for the server's issuer, which never sees the JWT."""
        there = await self._places.of(self._subject, self._receiver())
        assert self.settings.idp_client
        grant = await self._request(
            await self._places.for_jwt(self._subject, self._user, self._user.issuer),
            self.settings.idp_client,
            self._scopes,
            **self._jwt_as_subject("id_token"),
            requested_token_type=ID_JAG,
            audience=self.settings.audience or there.endpoints.issuer,
        )
        # A provider that does not know the requested type may issue an access token in its place.
        if grant.extra.get("issued_token_type") != ID_JAG:
            raise OAuthProblem(f"{self._user.issuer} issued something other than an ID-JAG")
        _check_is_narrower(grant.access_token, self._user)
        return await self._request(
            there, self._options, (), grant_type=JWT_BEARER, assertion=grant.access_token
        )

    def _exchanger(self) -> str:
        """The issuer that is to be sent the JWT: the spec's, the server's, or else the user's."""
        if self._options.issuer or not isinstance(self._found, Discovered):
            return self._options.issuer or self._user.issuer
        named = self._found.resource.authorization_servers
        return next((each for each in named if may_see_jwt(each, self._user)), named[0])

    def _receiver(self) -> str:
        """The issuer that is to be sent an ID-JAG."""
        if self._options.issuer:
            return self._options.issuer
        if self.settings.audience:
            raise OAuthProblem(
                "with exchange.audience, set spec.pillion.oauth.issuer too, so that the server "
                "cannot choose who is sent a grant for that audience"
            )
        if isinstance(self._found, DiscoveryFailed):
            raise DiscoveryFailed(f"{self._found}; spec.pillion.oauth.issuer can name its issuer")
        return self._found.provider.issuer

    def _jwt_as_subject(self, usual_type: str) -> dict[str, str]:
        return {
            "grant_type": TOKEN_EXCHANGE,
            "subject_token": self._user.jwt,
            "subject_token_type": TOKEN_TYPE + (self.settings.subject_token_type or usual_type),
        }

    async def _request(
        self, place: Place, client: OAuthClient, scopes: Sequence[str], /, **form: str | None
    ) -> sdk.Tokens:
        proven = await _authenticated(self._subject, client, place.endpoints.issuer)
        return await Provider(place.subject).request_tokens(
            place.endpoints, self._resource, proven, scopes, **form
        )


async def _authenticated(
    subject: Subject, client: OAuthClient, issuer: str
) -> sdk.RegisteredClient:
    assert client.client_id
    if client.client_authentication and (signing := client.client_authentication.private_key_jwt):
        return await client_credentials.signing_client(subject, client.client_id, issuer, signing)
    secret = client.client_secret_ref and await subject.read_key(client.client_secret_ref)
    return sdk.RegisteredClient(
        issuer=issuer, client_id=client.client_id, client_secret=secret or None
    )


def _check_is_narrower(token: str, user: User) -> None:
    """Refuses a token with which its receiver could name this user to every other server."""
    audience = _unverified_claims(token).get("aud")
    audiences = audience if isinstance(audience, list) else [audience]
    # The issuer is not compared, since one provider can sign under two names that are both trusted.
    if user.jwt in token or any(each in user.trust.audiences for each in audiences):
        raise OAuthProblem(
            "the provider issued a token that Pillion itself takes as proof of the user, which no "
            "server may hold; ask for the server's own audience or scopes"
        )


def _unverified_claims(token: str) -> dict[str, Any]:
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except jwt.PyJWTError:
        return {}
