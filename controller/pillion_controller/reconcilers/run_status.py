"""Why a stdio server's Deployment is not serving, as a pure function of it and its pods."""

from collections.abc import Iterator, Sequence

from pillion_controller.probing.finding import STARTING
from pillion_controller.render.run_objects import (
    ENTRYPOINT_CONTAINER,
    REVISION_ANNOTATION,
    SERVER_CONTAINER,
)
from pillion_core import runner
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import Json, condition

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CREATE_FAILURES = ("CreateContainerConfigError", "CreateContainerError")


def outline(pod: Json) -> Json:
    """What `obstacle` reads of a pod."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    annotations = metadata.get("annotations") or {}
    statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    kept = ("name", "image", "ready", "state", "lastState")
    return {
        "metadata": {
            "name": metadata["name"],
            "annotations": {runner.SERVER_LABEL: annotations.get(runner.SERVER_LABEL)},
        },
        "revision": annotations.get(REVISION_ANNOTATION),
        "isLive": not metadata.get("deletionTimestamp") and status.get("phase") != "Failed",
        "scheduled": condition(pod, "PodScheduled"),
        "containers": [{key: each.get(key) for key in kept} for each in statuses],
    }


def obstacle(deployment: Json, pods: Sequence[Json]) -> Failure | None:
    """None once the latest pod, and no other, is serving. `pods` are outlines."""
    metadata, status = deployment["metadata"], deployment.get("status") or {}
    counts = [status.get(name) for name in ("replicas", "updatedReplicas", "availableReplicas")]
    is_seen = status.get("observedGeneration") == metadata["generation"]
    if is_seen and counts == [1, 1, 1]:
        return None
    kubectl = f"kubectl -n {metadata['namespace']}"
    revision = deployment["spec"]["template"]["metadata"]["annotations"][REVISION_ANNOTATION]
    latest = [pod for pod in pods if pod["isLive"] and pod["revision"] == revision]
    failures = [failure for pod in latest for failure in _of_pod(pod, kubectl)]
    refusal = condition(deployment, "ReplicaFailure")
    if is_seen and not latest and refusal.get("status") == "True":
        message = "The cluster refuses the server's pod; change spec.pillion.run, or the namespace"
        failures.append(Failure("PodRefused", f"{message}: {refusal.get('message')}"))
    if not failures:
        describe = f"{kubectl} describe pod -l {runner.SERVER_LABEL}="
        describe += metadata["labels"][runner.SERVER_LABEL]
        return Failure(STARTING, f"The server's pod is starting. If this lasts, run: {describe}")
    reason, message = failures[0]
    if status.get("availableReplicas"):
        message = f"The pod from before the last change is still serving. {message}"
    return Failure(reason, message)


def _of_pod(pod: Json, kubectl: str) -> Iterator[Failure]:
    if pod["scheduled"].get("reason") == "Unschedulable":
        yield Failure(
            "Unschedulable",
            "No node takes the server's pod; check spec.pillion.run.resources and volumes: "
            f"{pod['scheduled'].get('message')}",
        )
    for container in pod["containers"]:
        logs = f"{kubectl} logs {pod['metadata']['name']} -c {container['name']}"
        if failure := _of_container(container, logs):
            yield failure


def _of_container(container: Json, logs: str) -> Failure | None:
    state = container["state"] or {}
    waiting = state.get("waiting") or {}
    if waiting.get("reason") in _PULL_FAILURES:
        # The kubelet's own message alternates between the cause and its back-off.
        return Failure(
            "ImagePullFailed",
            f"Cannot pull {container['image']}; correct the name in spec.pillion.run.image or "
            "the chart's runner.image, or add its registry's Secret to runner.image.pullSecrets",
        )
    if waiting.get("reason") in _CREATE_FAILURES:
        return Failure("PodRefused", f"The node cannot start the server: {waiting.get('message')}")
    # A container that is trying again keeps its last failure, so that the status does not flap.
    ended = state.get("terminated") or (container["lastState"] or {}).get("terminated")
    if container["ready"] or not ended:
        return None
    if ended["exitCode"] == 0 and container["name"] != ENTRYPOINT_CONTAINER:
        return None
    return _of_exit(container["name"], ended, logs)


def _of_exit(container: str, ended: Json, logs: str) -> Failure:
    said = " ".join((ended.get("message") or "").split())
    if ended.get("reason") == "OOMKilled":
        return Failure(
            "OutOfMemory",
            "The server ran out of memory; raise spec.pillion.run.resources.limits.memory, or set "
            "spec.pillion.sessions to shared so that it has one process",
        )
    if container == SERVER_CONTAINER and ended["exitCode"] == runner.INSTALL_FAILED:
        return Failure(
            "InstallFailed",
            "Check the package's name and version in spec.pillion.run, and that pods reach its "
            f"registry (the chart's runner.npmRegistry or runner.pypiIndex). {said}",
        )
    said = said or f"The container {container} exited with status {ended['exitCode']}; see: {logs}"
    return Failure("CrashLoop", f"Check command, args and env in spec.pillion.run. {said}")
