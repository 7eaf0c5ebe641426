"""Where well-known providers depart from what their metadata says, and what a login does about it.

A provider is known by its host. The MCPServer's own settings win over everything here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pillion_kube.resources.parts.oauth import OAuth

# GitHub's names for the errors of RFC 6749.
_ERROR_CODES = {
    "bad_refresh_token": "invalid_grant",
    "bad_verification_code": "invalid_grant",
    "incorrect_client_credentials": "invalid_client",
}


@dataclass(frozen=True)
class Habits:
    """How requests to one provider are made."""

    # For the login page. None leaves out a parameter that would otherwise be sent.
    parameters: Mapping[str, str | None] = field(default_factory=dict)
    # It does PKCE with S256, although its metadata names no method.
    has_unlisted_pkce: bool = False
    # It gives a refresh token only for the scope offline_access.
    needs_offline_access: bool = False
    takes_resource: bool = True

    @property
    def token_parameters(self) -> dict[str, str | None]:
        return {} if self.takes_resource else {"resource": None}


_ENTRA_HOSTS = (
    r"login\.microsoftonline\.(com|us)|login\.partner\.microsoftonline\.cn"
    r"|[\w-]+\.(ciamlogin|b2clogin)\.com"
)
# By a pattern for the host and path of the issuer or the token endpoint.
KNOWN = {
    # Google gives a refresh token only for offline access, and only when it asks for consent.
    r"(accounts\.google\.com|oauth2\.googleapis\.com)/.*": Habits(
        {"access_type": "offline", "prompt": "consent"}
    ),
    # Entra's prompt for consent stops a user who may not give it, even after an admin has. Its
    # second version takes the resource from the scopes.
    rf"({_ENTRA_HOSTS})/.*/v2\.0(/.*)?": Habits(
        {"prompt": None}, has_unlisted_pkce=True, needs_offline_access=True, takes_resource=False
    ),
    r"cognito-idp\.[\w-]+\.amazonaws\.com/.*": Habits(has_unlisted_pkce=True),
}


def of(options: OAuth, issuer: str, token_endpoint: str) -> Habits:
    """The habits of that provider, with the MCPServer's settings laid over them."""
    places = [f"{url.hostname}{url.path or '/'}" for url in map(urlsplit, (issuer, token_endpoint))]
    fitting = (KNOWN[known] for known in KNOWN for place in places if re.fullmatch(known, place))
    usual = next(fitting, Habits())
    written = {name: value.strip() or None for name, value in options.authorization_params.items()}
    sends_resource = options.send_resource
    return Habits(
        {**usual.parameters, **written},
        usual.has_unlisted_pkce or options.assume_pkce,
        usual.needs_offline_access,
        sends_resource if "send_resource" in options.model_fields_set else usual.takes_resource,
    )


def standard_code(code: str | None) -> str | None:
    return _ERROR_CODES.get(code or "", code)
