"""Requests to the authorization server, which the SDK's stateless steps build and check.

This module gives those steps Pillion's transport, and sorts their errors by the one thing that a
refresh depends on: whether the provider itself refused.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

import httpx2

from pillion_controller.oauth import habits, sdk, transport
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import ProviderError, Refused, Unavailable
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import Endpoints
from pillion_controller.tokens.secret import TokenSecret
from pillion_core.client.http import challenge, dpop

TOKEN_SECONDS = 20.0
LONGEST_LIFETIME = 10 * 365 * 86400

_CALLBACK_PROBLEMS = {
    "iss_missing": "the provider promises to name itself (iss) in its answer, and did not",
    "iss_mismatch": "the answer names another issuer (iss) than the one that was asked",
}


class Provider:
    """The requests that one MCPServer makes of its authorization server."""

    def __init__(
        self, subject: Subject, redirect_uri: str | None = None, *, dpop_key: str | None = None
    ) -> None:
        """With `dpop_key`, the tokens that it asks for are bound to that key."""
        self._subject, self._redirect_uri, self._dpop_key = subject, redirect_uri, dpop_key

    def _context(self, endpoints: Endpoints, prover: dpop.Prover | None = None) -> sdk.StepContext:
        subject = self._subject
        usual = subject.habits(endpoints)
        return sdk.StepContext(
            server_url=subject.address,
            client_name="Pillion",
            client_metadata_url=subject.options.client_metadata_url,
            http_client_factory=lambda: httpx2.AsyncClient(
                transport=transport.Transport(subject, prover), trust_env=False
            ),
            settings=sdk.ServerSettings(
                redirect_uri=self._redirect_uri,
                # The callback has one path for all issuers, which is what users register.
                allow_fixed_redirect_uri=True,
                assume_pkce_support=usual.has_unlisted_pkce,
                authorization_params={**usual.parameters, **usual.token_parameters},
                token_params=usual.token_parameters,
                token_timeout=TOKEN_SECONDS,
            ),
        )

    async def client_secret(self, secret: TokenSecret) -> str:
        """The secret of a client that the user registered."""
        if (ref := self._subject.options.client_secret_ref) is None:
            return secret.client_secret
        return await self._subject.read_key(ref)

    async def stored_client(self, secret: TokenSecret, issuer: str) -> sdk.RegisteredClient | None:
        if not secret.client_id:
            return None
        known = secret.client
        kind = known.kind if known else "pre_registered"
        method = known.auth_method if known else None
        password = secret.client_secret
        if kind == "pre_registered":
            password = await self.client_secret(secret)
            # It may have been given a secret since it was last used.
            method = None if method == "none" else method
        return sdk.RegisteredClient(
            issuer=issuer,
            client_id=secret.client_id,
            client_secret=password or None,
            client_secret_expires_at=known.secret_expires_at if known else None,
            token_endpoint_auth_method=method if password else "none",
            kind=kind,
        )

    async def new_client(self, found: Discovered, scopes: Sequence[str]) -> sdk.RegisteredClient:
        """The client ID metadata document where the provider takes one, or a registration."""
        with _sorted("the registration"):
            return await sdk.OAuthSteps().get_client(
                self._context(found.endpoints), _discovery(found), scopes
            )

    async def start(
        self, found: Discovered, client: sdk.RegisteredClient, scopes: Sequence[str]
    ) -> sdk.PendingAuthorization:
        with _sorted("the login"):
            return await sdk.OAuthSteps().start_authorization(
                self._context(found.endpoints), _discovery(found), client, scopes
            )

    async def finish(self, pending: sdk.PendingAuthorization, query: str) -> sdk.Tokens:
        callback = f"{pending.redirect_uri}?{query}"
        return await self._tokens(
            "the login",
            endpoints_of(pending.discovery.authorization_server),
            lambda context: sdk.OAuthSteps().finish_authorization(context, pending, callback),
        )

    async def request_tokens(
        self,
        endpoints: Endpoints,
        resource: str,
        client: sdk.RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **form: str | None,
    ) -> sdk.Tokens:
        where = sdk.Discovery(authorization_server=_metadata(endpoints), resource=resource)
        return await self._tokens(
            "the token request",
            endpoints,
            lambda context: sdk.OAuthSteps().request_tokens(context, where, client, scopes, **form),
        )

    async def _tokens(
        self,
        action: str,
        endpoints: Endpoints,
        step: Callable[[sdk.StepContext], Awaitable[sdk.Tokens]],
    ) -> sdk.Tokens:
        """Takes the whole step again for a DPoP nonce, since a client's assertion works once."""
        prover = dpop.Prover(self._dpop_key) if self._dpop_key else None
        context = self._context(endpoints, prover)
        with _sorted(action):
            try:
                return _bounded(await step(context))
            except sdk.OAuthError as error:
                if not (error.error_code == challenge.NONCE_ERROR and prover and prover.nonce):
                    raise
            return _bounded(await step(context))

    def require_bound(self, tokens: sdk.Tokens) -> None:
        """Raises if the provider was sent a DPoP proof, and issued an ordinary token."""
        if self._dpop_key and tokens.token_type.lower() != "dpop":
            raise Refused("the server takes only DPoP-bound tokens, and its provider issues none")

    async def revoke(self, secret: TokenSecret) -> bool:
        """Revokes the tokens (RFC 7009). False if their provider offers no way to."""
        endpoints = secret.grant.endpoints if secret.grant else None
        if endpoints is None or not endpoints.revocation:
            return False
        # A client that was put in since may be another provider's.
        client = await self.stored_client(secret, endpoints.issuer) if secret.client else None
        tokens = sdk.Tokens(
            access_token="none",
            refresh_token=secret.refresh or None,
            authorization_server=_metadata(endpoints),
            client=client,
        ).model_copy(update={"access_token": secret.access})
        context = self._context(endpoints)
        with _sorted("the revocation"):
            await sdk.OAuthSteps().revoke(context, tokens)
        if secret.refresh and secret.access:
            # Revoke the access token too, as some providers keep it valid. Others refuse this.
            with contextlib.suppress(sdk.OAuthError, ProviderError):
                await sdk.OAuthSteps().revoke(
                    context, tokens.model_copy(update={"refresh_token": None})
                )
        return True


def endpoints_of(server: sdk.AuthorizationServerMetadata) -> Endpoints:
    methods = server.token_endpoint_auth_methods_supported
    return Endpoints(server.issuer, server.token_endpoint, server.revocation_endpoint, methods)


def _metadata(endpoints: Endpoints) -> sdk.AuthorizationServerMetadata:
    return sdk.AuthorizationServerMetadata(
        issuer=endpoints.issuer,
        token_endpoint=endpoints.token,
        revocation_endpoint=endpoints.revocation,
        token_endpoint_auth_methods_supported=endpoints.auth_methods,
    )


def _discovery(found: Discovered) -> sdk.Discovery:
    known = set(sdk.AuthorizationServerMetadata.model_fields) - {"scopes_supported"}
    server = sdk.AuthorizationServerMetadata(**found.provider.model_dump(include=known))
    return sdk.Discovery(authorization_server=server, resource=found.resource.resource)


def _bounded(tokens: sdk.Tokens) -> sdk.Tokens:
    latest = time.time() + LONGEST_LIFETIME
    expires_at = tokens.expires_at and min(tokens.expires_at, latest)
    return tokens.model_copy(update={"expires_at": expires_at})


@contextlib.contextmanager
def _sorted(action: str) -> Iterator[None]:
    try:
        yield
    except sdk.OAuthError as error:
        sorted_error = _sort(error, action)
        sorted_error.retry_after = error.retry_after
        raise sorted_error from None


def _sort(error: sdk.OAuthError, action: str) -> ProviderError:
    code, response = error.error_code, error.response
    status = response.status_code if response else None
    detail = f"HTTP {status} {code or ''}".strip() if status and status != 200 else code
    if isinstance(error, sdk.OAuthUnavailableError):
        return Unavailable(f"{action} got no usable answer ({detail or 'it timed out'})")
    if response or code:
        message = f"the provider refused {action} ({detail or 'it gave no reason'})"
        return Refused(message, habits.standard_code(code), error.description or "")
    if error.reason in _CALLBACK_PROBLEMS:
        return Refused(_CALLBACK_PROBLEMS[error.reason])
    return Unavailable(f"{action} failed: {error}")
