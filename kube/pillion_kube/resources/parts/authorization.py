"""Ark's OAuth fields of an MCPServer's spec and status."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pillion_kube.resources.base import Lenient, Model, Name, Url
from pillion_kube.resources.parts.values import DataKey, KeyRef

Scopes = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1024)], ...], Field(max_length=128)
]
Algorithm = Literal["ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]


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


class AuthorizationStatus(Lenient):
    """The state of a server's login, and its discovered metadata."""

    state: Literal["Required", "DiscoveryFailed", "Authorized"] | None = None
    """Whether a login is needed, cannot be started, or is in force."""
    mode: str | None = None
    """spec.pillion.oauth.mode, unless it is shared."""
    dpop_required: bool = False
    """Whether the server takes only tokens that are bound to a key (DPoP, RFC 9449)."""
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
