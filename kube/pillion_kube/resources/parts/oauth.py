"""`spec.pillion.oauth`: whose token a server gets, and how it is obtained."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from pillion_core.config import IdentityMode
from pillion_kube.resources.base import Model, Rule, Url
from pillion_kube.resources.parts.authorization import ClientAuthentication, Scopes
from pillion_kube.resources.parts.values import KeyRef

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
_Identifier = Annotated[str, Field(min_length=1, max_length=2048)]


def _by_default(value: str) -> Any:
    """A default that stays out of the CRD, so that the API server writes it into no object."""
    return Field(default_factory=lambda: value)


def _is(path: str, value: str) -> str:
    """CEL for whether an optional field, such as `exchange.flow`, has that value."""
    steps = path.split(".")
    present = (f"has(self.{'.'.join(steps[:end])})" for end in range(1, len(steps) + 1))
    return f"({' && '.join(present)} && self.{path} == '{value}')"


class OAuthClient(Model):
    """A client that is registered with a provider."""

    client_id: _Identifier | None = Field(default=None, alias="clientID")
    """The client's ID. Without one, a login registers a client."""
    client_secret_ref: KeyRef | None = None
    """The key of a Secret that holds the client's secret."""
    client_authentication: ClientAuthentication | None = None
    """In an exchange, how the client proves itself in place of a secret."""


class Exchange(Model):
    """How a user's token is exchanged."""

    cross_checks = (
        Rule(
            "idpClient",
            "must be set, with its clientID, for the flow idJag and for no other",
            f"{_is('flow', 'idJag')} ? has(self.idpClient) && has(self.idpClient.clientID)"
            " : !has(self.idpClient)",
            lambda own: (
                bool(own.idp_client and own.idp_client.client_id)
                if own.flow == "idJag"
                else not own.idp_client
            ),
        ),
        Rule(
            "flow",
            "onBehalfOf takes no audience or subjectTokenType; oauth.scopes names the server",
            f"!({_is('flow', 'onBehalfOf')} && (has(self.audience) || has(self.subjectTokenType)))",
            lambda own: not (own.flow == "onBehalfOf" and (own.audience or own.subject_token_type)),
        ),
    )

    flow: Literal["tokenExchange", "onBehalfOf", "idJag"] = _by_default("tokenExchange")
    """tokenExchange, the default, is RFC 8693. onBehalfOf is Entra's flow, and idJag is ID-JAG."""
    audience: _Identifier | None = None
    """The audience to ask for. Default: none, or with idJag the server's issuer."""
    subject_token_type: Literal["access_token", "id_token", "jwt"] | None = None
    """What the user's JWT is. Default: access_token, or with idJag id_token."""
    idp_client: OAuthClient | None = None
    """With idJag, the client at the user's identity provider."""


class Workload(Model):
    """How a pod's ServiceAccount token is presented."""

    cross_checks = (
        Rule(
            "tokenEndpoint",
            "does not apply to the flow direct, which sends the pod's token to the server itself",
            f"!({_is('flow', 'direct')} && has(self.tokenEndpoint))",
            lambda own: not (own.flow == "direct" and own.token_endpoint),
        ),
    )

    flow: Literal["jwtBearer", "clientAssertion", "direct"] = _by_default("jwtBearer")
    """jwtBearer, the default, presents it as a grant (RFC 7523), clientAssertion as the client's
    assertion (Entra), and direct to the server itself."""
    audience: _Identifier | None = None
    """The audience of the pod's token. Default: the issuer; api://AzureADTokenExchange with
    clientAssertion; the server's address with direct."""
    token_endpoint: Url | None = None
    """Where to get tokens. Default: the discovered endpoint."""


def _only_with(field: str, mode: str, is_set: Callable[["OAuth"], object]) -> Rule:
    return Rule(
        field,
        f"applies only to oauth.mode {mode}",
        f"!has(self.{field}) || {_is('mode', mode)}",
        lambda own: not is_set(own) or own.mode == mode,
    )


_HAS_SCOPES = "has(self.scopes) && size(self.scopes) > 0"


class OAuth(OAuthClient):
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
        Rule(
            "listingTokenRef",
            "does not apply to oauth.mode shared, whose own credential lists the tools",
            "!has(self.listingTokenRef) || (has(self.mode) && self.mode != 'shared')",
            lambda own: not own.listing_token_ref or own.own_mode,
        ),
        _only_with("exchange", "exchange", lambda own: own.exchange),
        _only_with("clientAuthentication", "exchange", lambda own: own.client_authentication),
        _only_with("workload", "workload", lambda own: own.workload),
        Rule(
            "clientID",
            "required for the mode exchange and for the flow clientAssertion",
            f"has(self.clientID) || !({_is('mode', 'exchange')}"
            f" || {_is('workload.flow', 'clientAssertion')})",
            lambda own: own.client_id or not (own.mode == "exchange" or own._is_for_entra),
        ),
        Rule(
            "scopes",
            "required for the flows onBehalfOf and clientAssertion",
            f"({_HAS_SCOPES}) || !({_is('exchange.flow', 'onBehalfOf')}"
            f" || {_is('workload.flow', 'clientAssertion')})",
            lambda own: own.scopes or not own._is_for_entra,
        ),
        Rule(
            "clientSecretRef",
            "does not apply to the mode workload, which stores no secret",
            f"!(has(self.clientSecretRef) && {_is('mode', 'workload')})",
            lambda own: not (own.client_secret_ref and own.mode == "workload"),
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
    """Whether to send the resource parameter (RFC 8707), which some providers reject. Default:
    true, except for Entra."""
    assume_pkce: bool = Field(default=False, alias="assumePKCE")
    """The provider does PKCE with S256, although its metadata names no method. Entra and Cognito
    are known to."""
    authorization_params: _Parameters = Field(default_factory=dict)
    """More parameters for the provider's login page, such as audience or prompt. An empty value
    leaves out one that Pillion would send."""
    client_metadata_url: Url | None = Field(default=None, alias="clientMetadataURL")
    """The URL of a client ID metadata document, to use as the client's ID."""
    listing_token_ref: KeyRef | None = None
    """The key of a Secret with a bearer token that the controller alone uses, to list the tools of
    a server whose mode is not shared. Tools and pins need that. No pod gets it."""
    exchange: Exchange | None = None
    """Settings for the mode exchange."""
    workload: Workload | None = None
    """Settings for the mode workload."""

    @property
    def own_mode(self) -> IdentityMode | None:
        """The mode, unless all callers share one credential."""
        return None if self.mode == "shared" else self.mode

    @property
    def _is_for_entra(self) -> bool:
        settings = self.exchange or self.workload
        return settings is not None and settings.flow in ("onBehalfOf", "clientAssertion")
