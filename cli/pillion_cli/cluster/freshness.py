"""Whether a controller is keeping the statuses current. They do not change when it stops."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pillion_cli.cluster import installation
from pillion_cli.cluster.access import Cluster
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json

LEASE = "pillion-controller"
_EFFECT = "The servers' figures are stale, and changes and token refreshes do not reach pods"


@dataclass(frozen=True)
class Freshness:
    """What is known of the controller. `message` is empty while it runs."""

    state: Literal["running", "down", "unknown"]
    message: str = ""
    # When a controller that is down last worked, in RFC 3339.
    since: str | None = None


def of_cluster(cluster: Cluster, namespace: str | None) -> Freshness:
    """For one namespace's statuses or, with None, for all. A refused request gives "unknown"."""
    try:
        serving = [
            each
            for each in installation.find(cluster)
            if namespace is None or each.watches(namespace)
        ]
        leases = [cluster.find(kinds.LEASE, LEASE, each.namespace) for each in serving]
    except KubeError as error:
        cause = "you may not read its Lease" if error.status == 403 else str(error)
        return Freshness("unknown", f"Cannot tell whether the controller is running: {cause}.")
    if not serving:
        where = f"namespace {namespace}" if namespace else "this cluster"
        return Freshness("down", f"No installation of Pillion serves {where}. {_EFFECT}.")
    found = (
        of_lease(lease, each.namespace, cluster.kube.now)
        for each, lease in zip(serving, leases, strict=True)
    )
    return next((each for each in found if each.state == "down"), Freshness("running"))


def of_lease(lease: Json | None, home: str, now: datetime) -> Freshness:
    """`home` is the controller's namespace, and `now` is the API server's time."""
    spec = (lease or {}).get("spec", {})
    advice = f"{_EFFECT}. See `kubectl -n {home} get pods`, or run `pillion check`."
    if not spec.get("renewTime"):
        return Freshness("down", f"The controller is down, and has never run. {advice}")
    renewed = datetime.fromisoformat(spec["renewTime"]).astimezone(UTC)
    # Twice the duration leaves a standby the time to take over from a leader that has crashed.
    is_recent = (now - renewed).total_seconds() <= 2 * spec.get("leaseDurationSeconds", 0)
    if spec.get("holderIdentity") and is_recent:
        return Freshness("running")
    message = f"The controller is down, since {renewed:%Y-%m-%d %H:%M:%S} UTC. {advice}"
    return Freshness("down", message, f"{renewed:%Y-%m-%dT%H:%M:%SZ}")
