"""Which token of its ServiceAccount a pod presents for a server, and where.

The sidecar discovers nothing. What the spec leaves open comes from the metadata in the status.
"""

from collections.abc import Collection

from pillion_core import config, workload
from pillion_core.text import visible
from pillion_kube.login import urls
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.authorization import AuthorizationStatus, scope_words
from pillion_kube.resources.parts.oauth import OAuth, Workload

ENTRA_AUDIENCE = "api://AzureADTokenExchange"

_FIELD = "spec.pillion.oauth.workload"


class Undiscovered(Unresolved):
    """The spec is sound, but leaves the token endpoint to a discovery that has not found it."""


def identity(
    server: MCPServer, entry: config.ServerConfig, api_audiences: Collection[str] = ()
) -> config.Identity:
    """Raises Unresolved. `api_audiences` are those that this cluster's API server accepts."""
    options = server.spec.pillion.oauth
    given = options.workload or Workload()
    if given.flow == "direct":
        if entry.secret_url and not given.audience:
            raise Unresolved(f"its address is from a Secret, so set {_FIELD}.audience")
        audience = given.audience or urls.canonical(entry.url)
        return config.Identity("workload", _checked(audience, api_audiences), given.flow)
    found = _discovered(server, entry.url)
    endpoint = given.token_endpoint or _endpoint(options, given, found, entry)
    audience = given.audience or _usual_audience(options, given, found, endpoint)
    resource = found.resource or urls.canonical(entry.url)
    # Entra refuses a resource beside a scope.
    sends_resource = options.send_resource and given.flow != "clientAssertion"
    return config.Identity(
        "workload",
        _checked(audience, api_audiences),
        given.flow,
        endpoint,
        options.client_id,
        scope_words(options.scopes or ()),
        resource if sends_resource else None,
    )


def _discovered(server: MCPServer, address: str) -> AuthorizationStatus:
    """The status's metadata, unless it was found at an earlier address."""
    found = server.status.authorization
    if found and found.resource and urls.covers(found.resource, address):
        return found
    return AuthorizationStatus()


def _endpoint(
    options: OAuth, given: Workload, found: AuthorizationStatus, entry: config.ServerConfig
) -> str:
    """The discovered endpoint. A server must not steer a token that is meant for another to it."""
    if entry.secret_url:
        raise Unresolved(f"its address is from a Secret, so set {_FIELD}.tokenEndpoint")
    if not (endpoint := found.token_endpoint):
        raise Undiscovered(
            "no token endpoint has been discovered for it; if that lasts, see its status or set "
            f"{_FIELD}.tokenEndpoint"
        )
    audience = given.audience or _usual_audience(options, given, found, endpoint)
    if not any(_is_beside(endpoint, place) for place in (audience, options.issuer)):
        raise Unresolved(
            f"it names the token endpoint {visible(endpoint, limit=200)}, which is on the host of "
            "neither the token's audience nor spec.pillion.oauth.issuer; if that is the right "
            f"place for the pod's token, set it as {_FIELD}.tokenEndpoint"
        )
    return endpoint


def _usual_audience(
    options: OAuth, given: Workload, found: AuthorizationStatus, endpoint: str
) -> str:
    if given.flow == "clientAssertion":
        return ENTRA_AUDIENCE
    issuers = (each for each in found.authorization_servers if _is_beside(endpoint, each))
    # RFC 7523 lets the token endpoint stand for its issuer.
    return options.issuer or next(issuers, endpoint)


def _is_beside(endpoint: str, place: str | None) -> bool:
    if not (place and urls.is_plain(place) and urls.is_plain(endpoint)):
        return False
    return urls.origin(place) == urls.origin(endpoint)


def _checked(audience: str, api_audiences: Collection[str]) -> str:
    audience = audience.strip()
    if problem := workload.audience_problem(audience, api_audiences):
        raise Unresolved(
            f'the audience "{visible(audience, limit=200)}" {problem}; set another as '
            f"{_FIELD}.audience"
        )
    return audience
