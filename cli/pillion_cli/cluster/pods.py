"""What the CLI reads from a pod: whether it has the sidecar that it should, and how to reach it."""

from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from pillion_cli.cluster import forward
from pillion_cli.cluster.access import Cluster
from pillion_core import conventions
from pillion_core.errors import PillionError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind
from pillion_webhook.inject import pod as webhook_pod
from pillion_webhook.inject.sidecar import flags
from pillion_webhook.inject.skips import skip_reason

MODES = ("enabled", "opt-in")
_DEPLOYMENT = Kind("Deployment", "deployments", "apps/v1")


class Injection(NamedTuple):
    """Whether a pod has the sidecar that it should, and why not."""

    state: Literal["injected", "outdated", "missing", "skipped"]
    detail: str = ""


def injection(pod: Json, mode: str | None, current_image: str | None) -> Injection:
    """`mode` is the label of the pod's namespace. `current_image` is None if it is not known."""
    if container := sidecar(pod):
        # Only name and tag are compared, since a mirror's webhook may have changed the registry.
        if current_image and _short(container["image"]) != _short(current_image):
            return Injection(
                "outdated",
                f"has {_short(container['image'])}, new pods get {_short(current_image)}",
            )
        return Injection("injected")
    if mode not in MODES:
        return Injection("skipped", "its namespace is not labelled for injection")
    if mode == "opt-in" and label(pod) is None:
        return Injection("skipped", f"it has not opted in with {conventions.INJECT_LABEL}=enabled")
    try:
        if reason := skip_reason(webhook_pod.read(pod)):
            return Injection("skipped", reason.value)
    except PillionError as error:
        return Injection("missing", str(error))
    return Injection("missing", "it was created before the label, or while the webhook was away")


def label(resource: Json) -> str | None:
    value: str | None = resource["metadata"].get("labels", {}).get(conventions.INJECT_LABEL)
    return value


def is_live(pod: Json) -> bool:
    finished = pod["status"].get("phase") in ("Succeeded", "Failed")
    return not finished and "deletionTimestamp" not in pod["metadata"]


def sidecar(pod: Json) -> Json | None:
    containers = pod["spec"].get("initContainers", [])
    return next((each for each in containers if each["name"] == conventions.SIDECAR_NAME), None)


def sidecar_flags(pod: Json) -> dict[str, str]:
    given = flags((sidecar(pod) or {}).get("args", []))
    return {flag.removeprefix("--"): value for flag, value in given.items()}


def sidecar_trouble(pod: Json) -> str | None:
    """Why an injected pod's sidecar is not running, if it is not."""
    for status in pod["status"].get("initContainerStatuses", []):
        if status["name"] == conventions.SIDECAR_NAME:
            if "running" in status["state"]:
                return None
            states = [*status["state"].values(), *status.get("lastState", {}).values()]
            causes = ", ".join(state["reason"] for state in states if state.get("reason"))
            return f"its sidecar is not running ({causes or 'it has not started'})"
    cause = kinds.condition(pod, "PodScheduled").get("message") or "the pod has not started"
    return f"its sidecar is not running ({cause})"


def find(cluster: Cluster, reference: str) -> Json:
    """A pod from NAME, pod/NAME or deploy/NAME."""
    kind, _, name = reference.strip().rpartition("/")
    kind = kind.lower().removesuffix(".apps")
    if kind in ("", "po", "pod", "pods"):
        return cluster.get(kinds.POD, name, cluster.namespace)
    if kind not in ("deploy", "deployment", "deployments"):
        raise PillionError(f"--pod takes NAME or deploy/NAME, not {reference!r}")
    template = cluster.get(_DEPLOYMENT, name, cluster.namespace)["spec"]["template"]
    labels = selector(template["metadata"]["labels"])
    live = list(filter(is_live, cluster.items(kinds.POD, cluster.namespace, labels)))
    if not live:
        raise PillionError(f"Deployment {cluster.namespace}/{name} has no pod")
    return max(
        live, key=lambda pod: (not sidecar_trouble(pod), pod["metadata"]["creationTimestamp"])
    )


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def tunnel(cluster: Cluster, pod: Json) -> AbstractContextManager[str]:
    """A local URL for the sidecar's loopback port."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    if trouble := sidecar_trouble(pod) if sidecar(pod) else "it has no sidecar":
        raise PillionError(
            f"pod {namespace}/{name}: {trouble}; see `pillion check -n {namespace} --pod {name}`"
        )
    port = sidecar_flags(pod).get("port", "")
    return forward.to_pod(
        cluster, namespace, name, int(port) if port.isdecimal() else conventions.PROXY_PORT
    )


def _short(image: str) -> str:
    return image.rpartition("/")[2]
