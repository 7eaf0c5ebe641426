"""Recognises a service mesh's containers, which are no agents and may carry the pod's traffic."""

from fnmatch import fnmatchcase

from pillion_webhook.inject.pod import Container
from pillion_webhook.inject.settings import Settings

# Consul adds the service's name in a pod that has several.
_PROXIES = ("istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane*")
_SET_UP = (
    "istio-init",
    "istio-validation",
    "linkerd-init",
    "linkerd-network-validator",
    "kuma-init",
    "kuma-validation",
    "consul-connect-inject-init*",
)


def is_proxy(container: Container, settings: Settings) -> bool:
    return any(fnmatchcase(container.name, name) for name in (*_PROXIES, *settings.mesh_proxies))


def is_part(container: Container, settings: Settings) -> bool:
    """Whether it is a mesh's proxy, or an init container that prepares the network for one."""
    return is_proxy(container, settings) or any(fnmatchcase(container.name, n) for n in _SET_UP)
