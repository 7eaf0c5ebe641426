"""The data of `pillion status`: servers and pods, from objects alone."""

import contextlib
import functools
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
    rows = []
    for server in found:
        metadata, status = server["metadata"], server.get("status", {})
        available = kinds.condition(server, "Available")
        authorization = status.get("authorization", {})
        rows.append(
            {
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "available": available.get("status", "Unknown"),
                "reason": available.get("reason"),
                "message": available.get("message", "The controller has not seen it yet"),
                "auth": authorization.get("state") or authorization.get("mode"),
                "tools": status.get("toolCount"),
                "pendingTools": waiting[metadata["uid"]],
                "patternProblem": kinds.condition(server, "PatternsMatched").get("message"),
                "ruleProblem": kinds.condition(server, "RulesValid").get("message"),
            }
        )
    return rows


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
    installed = None
    # A user with rights in one namespace only still sees everything but which sidecars are old.
    with contextlib.suppress(KubeError):
        installed = installation.find(cluster)
    modes = {space["metadata"]["name"]: pods.label(space) for space in spaces}
    images = {each.name: each.sidecar_image(cluster) for each in installed or []}

    @functools.cache
    def expected(name: str) -> tuple[str | None, str | None]:
        """The namespace's mode, and the image that its new pods get."""
        if serving := installation.serving(installed or [], name):
            return modes.get(name), images[serving.name]
        return None if installed else modes.get(name), None

    rows = []
    for pod in filter(pods.is_live, cluster.items(kinds.POD, namespace)):
        metadata, container = pod["metadata"], pods.sidecar(pod)
        mode, image = expected(metadata["namespace"])
        if not container and mode not in pods.MODES:
            continue
        state, detail = pods.injection(pod, mode, image)
        flags = pods.sidecar_flags(pod)
        rows.append(
            {
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "sidecar": state,
                "detail": (container and pods.sidecar_trouble(pod)) or detail or None,
                "image": container and container["image"],
                "currentImage": image,
                "selection": {key: flags[key] for key in ("servers", "agent") if key in flags},
            }
        )
    return rows
