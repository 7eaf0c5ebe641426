"""The OAuth fields of an MCPServer's spec and status."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pillion_core.config import IdentityMode
from pillion_kube.resources.base import Lenient, Model, Name, Rule, Url
from pillion_kube.resources.parts.values import DataKey, KeyRef

Scopes = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1024)], ...], Field(max_length=128)
]
Algorithm = Literal["ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]

# These bind a login to its client, its server and its browser, or have a field of their own.
_FLOW_PARAMETERS = (
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "dpop_jkt",
    "redirect_uri",
    "request",
    "request_uri",
    "resource",
    "response_mode",
    "response_type",
    "scope",
    "state",
)
_FLOW_PARAMETER = f"(?i)^({'|'.join(_FLOW_PARAMETERS)})$"
_PARAMETER = "^[-._:A-Za-z0-9]{1,64}$"
_Parameters = Annotated[dict[str, Annotated[str, Field(max_length=2048)]], Field(max_length=16)]


def scope_words(scopes: Scopes) -> tuple[str, ...]:
    """Each scope once, odd ones too: dropping them all would ask for the provider's defaults."""
    return tuple(dict.fromkeys(" ".join(scopes).split()))


class TokenSecretRef(Model):
    """A token Secret, and the names of its keys."""

    name: Name
    """The Secret's name. It is in the same namespace, and a login creates it if it is missing."""
    access_token_key: DataKey = "access_token"
    """The key of the access token."""
    refresh_token_key: DataKey = "refresh_token"
    """The key of the refresh token."""
    expires_at_key: DataKey = "expires_at"
    """The key of the access token's expiry, in RFC 3339."""
    client_id_key: DataKey = Field(default="client_id", alias="clientIDKey")
    """The key of the OAuth client's ID."""
    client_secret_key: DataKey = "client_secret"
    """The key of the OAuth client's secret."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        # A shared key would send the refresh token or client secret to sidecars and the server.
        keys = self.model_dump(exclude={"name"}).values()
        if len(set(keys)) < len(keys):
            raise ValueError("its five keys must differ")
        return self


class PrivateKeyRef(KeyRef):
    """Where a signing key is kept."""

    key: DataKey = "private.pem"
    """The key that holds the private key, in PEM."""


class PrivateKeyJWT(Model):
    """How a client's assertion is signed."""

    secret_key_ref: PrivateKeyRef
    """The Secret with the signing key."""
    algorithm: Algorithm = "ES256"
    """The signature's algorithm."""
    key_id: str | None = Field(default=None, alias="keyID", max_length=1024)
    """The assertion's kid header."""


class ClientAuthentication(Model):
    """How a machine client proves itself."""

    private_key_jwt: PrivateKeyJWT | None = Field(default=None, alias="privateKeyJWT")
    """Authenticate with a signed assertion (RFC 7523)."""


class ClientCredentials(Model):
    """The settings of the client credentials grant."""

    client_id: str = Field(alias="clientID", min_length=1, max_length=2048)
    """The OAuth client's ID."""
    scopes: Scopes = ()
    """The scopes to ask for."""
    resource: Annotated[str, Field(max_length=4096)] | None = None
    """The resource to ask for (RFC 8707). Default: the discovered one."""
    token_endpoint: Url | None = None
    """Where to get tokens. Default: the discovered endpoint."""
    client_authentication: ClientAuthentication | None = None
    """How the client proves itself. Default: with spec.pillion.oauth.clientSecretRef."""


class Authorization(Model):
    """Ark's OAuth settings."""

    token_secret_ref: TokenSecretRef | None = None
    """The Secret that holds the OAuth tokens."""
    client_credentials: ClientCredentials | None = None
    """Get tokens as a machine, with no login."""


class OAuth(Model):
    """Pillion's own OAuth settings."""

    cross_checks = (
        Rule(
            "authorizationParams",
            "a name must be up to 64 letters, digits and the signs - . _ :",
            "!has(self.authorizationParams)"
            f" || self.authorizationParams.all(name, name.matches('{_PARAMETER}'))",
            lambda own: all(re.fullmatch(_PARAMETER, name) for name in own.authorization_params),
        ),
        Rule(
            "authorizationParams",
            f"cannot set what the login itself sets: {', '.join(_FLOW_PARAMETERS)}",
            "!has(self.authorizationParams)"
            f" || !self.authorizationParams.exists(name, name.matches('{_FLOW_PARAMETER}'))",
            lambda own: not any(re.match(_FLOW_PARAMETER, n) for n in own.authorization_params),
        ),
    )

    mode: Literal["shared", IdentityMode] | None = None
    """Whose token the server gets. shared, the default, is one login for all callers. perUser is
    each user's own login, exchange is the user's own token, exchanged, and workload is a token for
    the pod's ServiceAccount."""
    issuer: Url | None = None
    """The issuer to accept, where the metadata's differs from the advertised one."""
    scopes: Scopes | None = None
    """The scopes that a login asks for. Default: those that the server names."""
    send_resource: bool = True
    """Whether to send the resource parameter (RFC 8707), which some providers reject."""
    authorization_params: _Parameters = Field(default_factory=dict)
    """More parameters for the provider's login page, such as audience or prompt. An empty value
    leaves out one that Pillion would send."""
    client_id: str | None = Field(default=None, alias="clientID", min_length=1, max_length=2048)
    """The ID of a client that is registered with the provider. Default: Pillion registers one."""
    client_metadata_url: Url | None = Field(default=None, alias="clientMetadataURL")
    """The URL of a client ID metadata document, to use as the client's ID."""
    client_secret_ref: KeyRef | None = None
    """The key of a Secret that holds the client's secret."""

    @property
    def own_mode(self) -> IdentityMode | None:
        """The mode, unless all callers share one credential."""
        return None if self.mode == "shared" else self.mode


class AuthorizationStatus(Lenient):
    """The state of a server's login, and its discovered metadata."""

    state: Literal["Required", "DiscoveryFailed", "Authorized"] | None = None
    """Whether a login is needed, cannot be started, or is in force."""
    resource: str | None = None
    """The protected resource's identifier."""
    resource_name: str | None = None
    """The protected resource's name, for people."""
    resource_metadata_url: str | None = Field(default=None, alias="resourceMetadataURL")
    """Where the resource's metadata (RFC 9728) was found."""
    authorization_servers: tuple[str, ...] = ()
    """The issuers that the resource names."""
    scopes_supported: tuple[str, ...] = ()
    """The scopes on offer."""
    grant_types_supported: tuple[str, ...] = ()
    """The grants that the authorization server offers."""
    registration_endpoint: str | None = None
    """Where clients register (RFC 7591)."""
    authorization_endpoint: str | None = None
    """Where a user logs in."""
    token_endpoint: str | None = None
    """Where tokens are issued."""
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()
    """How clients may prove themselves there."""
    token_endpoint_auth_signing_alg_values_supported: tuple[str, ...] = ()
    """The algorithms that a client's assertion may use."""
    last_discovered: str | None = None
    """When the metadata was read. A new time alone is not written."""
    expires_at: str | None = None
    """When the access token expires."""
