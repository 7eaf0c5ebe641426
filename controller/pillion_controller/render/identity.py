"""The entries of servers that get each user's or each pod's own token.

Such an entry holds no shared credential at all, so that nothing can fall back to one.
"""

import enum
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_core import config, credentials
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer


class Platform(enum.Enum):
    """What the place where pods run has for telling callers apart."""

    NO_CLUSTER = enum.auto()
    NO_BROKER = enum.auto()
    NO_ISSUERS = enum.auto()
    COMPLETE = enum.auto()


_LACKING = {
    Platform.NO_CLUSTER: Failure("NoCluster", "needs a cluster"),
    Platform.NO_BROKER: Failure(
        "BrokerNotEnabled",
        "needs the broker; set the chart's values broker.enabled and broker.userIssuers",
    ),
    Platform.NO_ISSUERS: Failure(
        "NoUserIssuers",
        "needs an issuer to verify users against; set the chart's value broker.userIssuers",
    ),
}


def obstacle(server: config.ServerConfig, platform: Platform) -> Failure | None:
    """Why no pod can use the server here."""
    if server.identity is None or platform is Platform.COMPLETE:
        return None
    mode = server.identity.mode
    if mode == "workload" and platform is not Platform.NO_CLUSTER:
        return None
    reason, need = _LACKING[platform]
    return Failure(reason, f"oauth.mode {mode} {need}")


def applied(entry: config.ServerConfig, resource: MCPServer) -> config.ServerConfig:
    """The entry under the server's mode. Raises Unresolved if it holds a shared credential."""
    mode = resource.spec.pillion.oauth.own_mode
    if mode is None:
        return entry
    allowed = tuple(name for name in entry.overrides.allow if name.lower() != "authorization")
    entry = replace(
        entry,
        identity=config.Identity(mode),
        login=None,
        overrides=replace(entry.overrides, allow=allowed),
    )
    if "@" in urlsplit(entry.url).netloc:
        raise Unresolved(f"address: with oauth.mode {mode}, it cannot hold a user or a password")
    if credentials.has_key_in_address(entry):
        raise Unresolved(f"address: {_shared(mode)}")
    check_headers(entry, entry.headers)
    return entry


def check_headers(server: config.ServerConfig, sent: Mapping[str, str]) -> None:
    """Raises Unresolved if one of the headers would let the server act as someone else."""
    if server.identity is None:
        return
    mode = server.identity.mode
    kept = {name.lower() for name in server.overrides.keep}
    for name, value in sent.items():
        if name.lower() == "authorization":
            raise Unresolved(f"header {name}: oauth.mode {mode} sets it; remove it")
        if name.lower() not in kept and credentials.is_credential(server, name, value):
            raise Unresolved(f"header {name}: {_shared(mode)}")


def _shared(mode: str) -> str:
    return (
        f"it holds a shared credential, which the server could act on in place of the token of "
        f"oauth.mode {mode}; remove it or, if it is a gateway's key, name it in "
        "spec.pillion.overrides.keep"
    )
