"""What the API server says of a pod now: whether it still runs, and what its sidecar selects."""

from pillion_controller.broker.identity import Pod
from pillion_controller.broker.refusal import Refused
from pillion_controller.render import selections
from pillion_core.conventions import SIDECAR_NAME
from pillion_core.text import visible
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import CONFIG_MAP, POD, Json


async def find(kube: Kube, pod: Pod) -> Json | None:
    """None if the pod has finished, is being deleted, or has left its name to another."""
    body = await kube.get(POD, pod.namespace, pod.name)
    if not body or body["metadata"]["uid"] != pod.uid or "deletionTimestamp" in body["metadata"]:
        return None
    return None if body.get("status", {}).get("phase") in ("Succeeded", "Failed") else body


async def sidecar_flags(kube: Kube, pod: Pod) -> dict[str, str]:
    """What a running pod selects. Unlike its annotations, its sidecar's flags cannot change."""
    label = f"pod {pod.namespace}/{pod.name}"
    if (body := await find(kube, pod)) is None:
        raise Refused("forbidden", f"{label} has ended or is being deleted")
    for container in body["spec"].get("initContainers", []):
        if container["name"] == SIDECAR_NAME:
            parts = (argument.partition("=") for argument in container.get("args", []))
            return {flag: value for flag, _, value in parts}
    raise Refused("forbidden", f"{label} has no sidecar")


async def published(kube: Kube, namespace: str) -> selections.Selections:
    body = await kube.get(CONFIG_MAP, namespace, selections.NAME)
    if body is None:
        raise Refused(
            "unavailable",
            f"the controller has not written ConfigMap {namespace}/{selections.NAME}; "
            "if this lasts, see its log",
        )
    return selections.loads((body.get("data") or {}).get(selections.KEY, ""))


def not_selected(pod: Pod, server: str) -> Refused:
    return Refused(
        "forbidden",
        f'pod {pod.namespace}/{pod.name} does not select the server "{visible(server)}"',
    )
