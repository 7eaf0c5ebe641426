"""The entries of servers that get each user's or each pod's own token.

Such an entry holds no shared credential at all, so that nothing can fall back to one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_controller.render import workload
from pillion_core import config, credentials
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer

DEMANDS_DPOP = "takes only DPoP-bound tokens, which Pillion gets only with oauth.mode shared"


@dataclass(frozen=True)
class Platform:
    """What the place where pods run has for telling callers apart."""

    is_cluster: bool = True
    has_broker: bool = True
    verifies_users: bool = True
    # The audiences of the tokens that the cluster's API server accepts.
    api_audiences: tuple[str, ...] = ()


NO_CLUSTER = Platform(is_cluster=False, has_broker=False, verifies_users=False)


class Withheld(Unresolved):
    """No pod can use the server here, although its MCPServer resolves."""

    def __init__(self, reason: str, message: str, *, may_follow_from_fault: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        # A fault that the probe found may be the cause, and is then the one to report.
        self.may_follow_from_fault = may_follow_from_fault


def for_pods(
    entry: config.ServerConfig, resource: MCPServer, platform: Platform
) -> config.ServerConfig:
    """The entry as pods get it on that platform. Raises Withheld if they cannot."""
    if entry.identity is None:
        return entry
    mode, found = entry.identity.mode, resource.status.authorization
    if not platform.is_cluster:
        raise Withheld("NoCluster", f"oauth.mode {mode} needs a cluster")
    if found and found.dpop_required:
        raise Withheld("DPoPNotSupported", f"it {DEMANDS_DPOP}")
    if mode == "workload":
        try:
            return replace(
                entry, identity=workload.identity(resource, entry, platform.api_audiences)
            )
        except Unresolved as error:
            is_undiscovered = isinstance(error, workload.Undiscovered)
            raise Withheld(
                "WorkloadUnresolved", str(error), may_follow_from_fault=is_undiscovered
            ) from None
    needs = f"oauth.mode {mode} needs"
    if not platform.has_broker:
        fix = "set the chart's values broker.enabled and broker.userIssuers"
        raise Withheld("BrokerNotEnabled", f"{needs} the broker; {fix}")
    if not platform.verifies_users:
        fix = "set the chart's value broker.userIssuers"
        raise Withheld("NoUserIssuers", f"{needs} an issuer to verify users against; {fix}")
    return entry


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
