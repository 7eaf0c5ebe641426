"""The data of `pillion status`: servers and pods, from objects alone."""

import contextlib
from collections import Counter

from pillion_cli.cluster import installation, pods
from pillion_cli.cluster.access import Cluster
from pillion_kube.client.api import KubeError
from pillion_kube.pins.record import PENDING_STATE
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json


def servers(cluster: Cluster, namespace: str | None) -> list[Json]:
    found = cluster.items(kinds.MCP_SERVER, namespace)
    waiting = awaiting_approval(cluster, namespace, found)
    return [server_row(server, waiting[server["metadata"]["uid"]]) for server in found]


def server_row(server: Json, pending_tools: int) -> Json:
    metadata, status = server["metadata"], server.get("status", {})
    available = kinds.condition(server, "Available")
    authorization = status.get("authorization", {})
    return {
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "available": available.get("status", "Unknown"),
        "reason": available.get("reason"),
        "message": available.get("message", "The controller has not seen it yet"),
        "auth": authorization.get("state") or authorization.get("mode"),
        "tools": status.get("toolCount"),
        "pendingTools": pending_tools,
        "patternProblem": kinds.condition(server, "PatternsMatched").get("message"),
        "ruleProblem": kinds.condition(server, "RulesValid").get("message"),
    }


def awaiting_approval(cluster: Cluster, namespace: str | None, among: list[Json]) -> Counter[str]:
    """By the MCPServer's UID, how many of its Tools await approval."""
    if not any(each["spec"].get("pillion", {}).get("tools", {}).get("pin") for each in among):
        return Counter()
    return Counter(
        owner["uid"]
        for tool in cluster.items(kinds.TOOL, namespace)
        if tool.get("status", {}).get("state") == PENDING_STATE
        for owner in tool["metadata"].get("ownerReferences", [])
    )


def injections(cluster: Cluster, namespace: str | None) -> list[Json]:
    """Each live pod that has a sidecar, or is in a labelled namespace."""
    spaces = (
        [cluster.get(kinds.NAMESPACE, namespace)] if namespace else cluster.items(kinds.NAMESPACE)
    )
    modes = {space["metadata"]["name"]: pods.label(space) for space in spaces}
    webhooks, rows = Webhooks(cluster), []
    for pod in cluster.items(kinds.POD, namespace):
        name = pod["metadata"]["namespace"]
        if row := pod_row(pod, *webhooks.expected(name, modes.get(name))):
            rows.append(row)
    return rows


class Webhooks:
    """The cluster's installations, and the sidecar image that each injects."""

    def __init__(self, cluster: Cluster) -> None:
        self.installed: list[installation.Installation] = []
        # A user with rights in one namespace only still sees all but which sidecars are old.
        with contextlib.suppress(KubeError):
            self.installed = installation.find(cluster)
        self._images = {each.name: each.sidecar_image(cluster) for each in self.installed}

    def expected(self, namespace: str, label: str | None) -> tuple[str | None, str | None]:
        """The mode of a namespace with this label, and the image that its new pods get."""
        if serving := installation.serving(self.installed, namespace):
            return label, self._images[serving.name]
        return None if self.installed else label, None


def pod_row(pod: Json, mode: str | None, image: str | None) -> Json | None:
    """None for a pod that has ended, or has nothing to do with Pillion."""
    metadata, container = pod["metadata"], pods.sidecar(pod)
    if not pods.is_live(pod) or (not container and mode not in pods.MODES):
        return None
    state, detail = pods.injection(pod, mode, image)
    flags = pods.sidecar_flags(pod)
    return {
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "sidecar": state,
        "detail": (container and pods.sidecar_trouble(pod)) or detail or None,
        "image": container and container["image"],
        "currentImage": image,
        "selection": {key: flags[key] for key in ("servers", "agent") if key in flags},
    }
