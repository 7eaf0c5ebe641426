"""Chooses where a server's credentials come from. A way to authenticate is named here."""

from collections.abc import Callable

from pillion_core import credentials
from pillion_core.config import ServerConfig
from pillion_runtime.proxy.servers.credentials import CredentialSource, NoCredentials
from pillion_runtime.proxy.settings import Settings, Sidecar


def is_per_user(server: ServerConfig) -> bool:
    """Whether the server is called with each user's own token, and never without a user."""
    return server.identity is not None and server.identity.mode != "workload"


def for_pod(
    shared: CredentialSource, sidecar: Sidecar, on_change: Callable[[], None]
) -> CredentialSource:
    """For the account that no user has to themselves. `on_change` is told of each new token."""
    server = shared.target().server
    if server.identity is None:
        return shared
    if is_per_user(server):
        return NoCredentials(shared)
    from pillion_runtime.proxy.identity.workload import WorkloadTokens
    from pillion_runtime.proxy.servers.fetched import FetchedCredentials

    source = WorkloadTokens(sidecar.network, sidecar.settings.workload_tokens)
    return FetchedCredentials(shared, source, on_change)


def withheld(server: ServerConfig, settings: Settings) -> str | None:
    """Why this sidecar cannot give the server the token that its mode calls for."""
    if server.identity is None:
        return None
    mode = f"its oauth.mode is {server.identity.mode}"
    if credentials.has_key_in_address(server):
        return (
            f"{mode}, but its address holds a shared key, so the server could act as either; "
            "take that key out, or name it in spec.pillion.overrides.keep"
        )
    if not is_per_user(server):
        from pillion_runtime.proxy.identity import workload

        lack = workload.withheld(server.identity, settings.workload_tokens)
        return lack and f"{mode}, but {lack}"
    if not settings.broker_url:
        return (
            f"{mode}, which needs a cluster with the broker; there, set the chart's "
            "broker.enabled and restart this pod"
        )
    return None
