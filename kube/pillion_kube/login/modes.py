"""Which MCPServers have no login for `pillion auth` to start or end, and what they have instead."""

from pillion_kube.resources.mcpserver import MCPServer

_INSTEAD = {
    "perUser": (
        "each user logs in through the link that their first call gives; `pillion auth users "
        "{0}` lists those logins, and `pillion auth logout {0} --user USER` ends one"
    ),
    "exchange": "each user's own token is exchanged for the server's",
    "workload": "each pod presents its ServiceAccount's token",
}


def why_no_shared_login(server: MCPServer) -> str | None:
    spec = server.spec
    if mode := spec.pillion.oauth.own_mode:
        instead = _INSTEAD[mode].format(f"{server.metadata.name} -n {server.metadata.namespace}")
        return f"its oauth.mode is {mode}, so it has no shared login: {instead}"
    if spec.authorization and spec.authorization.client_credentials:
        return "it uses client credentials, so there is no login to start or end"
    return None
