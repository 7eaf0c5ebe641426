"""All that rendering takes from OAuth. A sidecar gets the access token and nothing else."""

from pillion_controller.tokens.secret import TokenSecret, reference
from pillion_kube.resources.lookup import Lookup, secret
from pillion_kube.resources.mcpserver import MCPServer


def bearer(server: MCPServer, url: str, lookup: Lookup) -> str | None:
    """The access token that may be sent to `url`."""
    keys = reference(server)
    if keys is None:
        return None
    namespace = server.metadata.namespace
    return TokenSecret(keys, namespace, secret(lookup, namespace, keys.name)).bearer(url)


def login_command(server: MCPServer) -> str | None:
    """What to run after a 401, unless the server has another kind of credential."""
    authorization = server.spec.authorization
    has_other = authorization.client_credentials if authorization else server.spec.headers
    return None if has_other else command(server)


def command(server: MCPServer) -> str:
    return f"pillion auth login {server.metadata.name} -n {server.metadata.namespace}"
