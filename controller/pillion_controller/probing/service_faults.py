"""Why a Service cannot be reached, as pure functions of the Service and the pods that it selects.

A sentence holds no count and no pod's name, so that a lasting fault causes no more status writes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from pillion_core.conventions import SIDECAR_NAME
from pillion_kube.resources.kinds import Json, condition

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_HOST = re.compile(rf"(?P<name>{_LABEL})(?:\.(?P<namespace>{_LABEL})(?P<domain>\.svc(?:\..+)?)?)?")
_LOOPBACK = "listens only on a loopback address, and must listen on 0.0.0.0"


@dataclass(frozen=True)
class Address:
    """The Service that a URL may name."""

    namespace: str
    name: str
    port: int
    # The host has no namespace, so each caller looks it up in its own.
    is_short: bool
    # No host outside the cluster could have this name.
    is_certain: bool


@dataclass(frozen=True)
class Backend:
    """The little that is kept of a pod behind a Service."""

    is_ready: bool
    # Each declared port's name, which may be empty, and its number.
    ports: tuple[tuple[str, int], ...]
    # The ports that the kubelet reaches from outside the pod, to find it ready.
    probed: tuple[int | str, ...]


def address(url: str, home: str) -> Address | None:
    """`home` is the namespace of the object that has the URL."""
    parts = urlsplit(url)
    if not (host := _HOST.fullmatch((parts.hostname or "").rstrip("."))):
        return None
    return Address(
        host["namespace"] or home,
        host["name"],
        parts.port or (443 if parts.scheme == "https" else 80),
        is_short=not host["namespace"],
        is_certain=host["domain"] in (".svc", ".svc.cluster.local"),
    )


def backend(pod: Json) -> Backend:
    spec = pod["spec"]
    containers = [
        each
        for each in (*spec["containers"], *spec.get("initContainers", ()))
        if each["name"] != SIDECAR_NAME
    ]
    probes = [each.get("readinessProbe", {}) for each in containers]
    return Backend(
        condition(pod, "Ready").get("status") == "True"
        and not pod["metadata"].get("deletionTimestamp"),
        tuple(
            (port.get("name", ""), port["containerPort"])
            for each in containers
            for port in each.get("ports", ())
        ),
        tuple(it[way]["port"] for it in probes for way in ("httpGet", "tcpSocket") if way in it),
    )


def fault(
    asked: Address,
    service: Json | None,
    backends: Sequence[Backend] | None,
    is_refused: bool,
    may_quote: bool,
) -> str | None:
    """A sentence, or None if these objects explain nothing. `backends` is None if not known.

    Without `may_quote`, the sentence has no name and no port.
    """

    def quoted(text: str) -> str:
        return text if may_quote else ""

    subject = f'Service "{asked.name}"' if may_quote else "Its Service"
    if service is None:
        return f"{subject} does not exist" if asked.is_certain else None
    if asked.is_short:
        return (
            "The controller is in another namespace, where that short name does not lead to its "
            f"Service; write the host in full{quoted(f': {asked.name}.{asked.namespace}.svc')}"
        )
    spec = service["spec"]
    if spec.get("type") == "ExternalName":
        return None
    targets = {port["port"]: port["targetPort"] for port in spec.get("ports", ())}
    # The name of a headless Service leads straight to its pods, with no change of port.
    is_headless = spec.get("clusterIP") == "None"
    target = asked.port if is_headless else targets.get(asked.port)
    if target is None:
        offered = quoted(f" (it has: {_listed(set(targets))})")
        return f"The port is wrong: {subject} does not have the one in the address{offered}"
    if backends is None:
        return None
    if not backends:
        return f"{subject} has no ready endpoints: its selector matches no pod"
    ready = [each for each in backends if each.is_ready or spec.get("publishNotReadyAddresses")]
    if not ready:
        return f"{subject} has no ready endpoints: none of its pods is ready"
    leads = f"{subject} leads to {f'port {target}' if may_quote else 'a port'}"
    fix = "the address's port" if is_headless else "its targetPort"
    return _port_fault(target, ready, leads, fix, is_refused, may_quote)


def _port_fault(
    target: int | str,
    ready: Sequence[Backend],
    leads: str,
    fix: str,
    is_refused: bool,
    may_quote: bool,
) -> str | None:
    """For a Service that has ready pods. `leads` and `fix` are parts of the sentence."""
    declared = {port for each in ready for port in each.ports}
    aliases = {target}.union(*(port for port in declared if target in port))
    is_declared = len(aliases) > 1
    others = f" (they declare: {_listed({port[1] for port in declared})})" if may_quote else ""
    if isinstance(target, str) and not is_declared:
        return f"The port is wrong: {leads}, and its pods have none of that name; correct {fix}"
    if not is_refused:
        return None
    if any(each.is_ready and aliases.intersection(each.probed) for each in ready):
        return f"{leads}, which passes its readiness probe; if this lasts, look for a NetworkPolicy"
    if is_declared:
        return f"{leads}, which its ready pods declare, so the server probably {_LOOPBACK}"
    if declared:
        return (
            f"The port is probably wrong: {leads}, which its ready pods do not declare{others}; "
            f"correct {fix}"
        )
    return f"{leads} of ready pods, so either {fix} is wrong, or the server {_LOOPBACK}"


def _listed(ports: set[int]) -> str:
    return ", ".join(map(str, sorted(ports)[:10]))
