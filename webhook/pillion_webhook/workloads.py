"""Finds the pod in each kind of workload, for `pillion inject`."""

from typing import Any

from pillion_webhook import annotations, injection
from pillion_webhook.errors import MalformedError, quoted
from pillion_webhook.settings import Settings

_TEMPLATE = ("spec", "template")
# By API group and kind.
POD_PATHS: dict[tuple[str, str], tuple[str, ...]] = {
    ("", "Pod"): (),
    ("", "PodTemplate"): ("template",),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
    ("batch", "Job"): _TEMPLATE,
}


def decide(
    group: str, kind: str, body: dict[str, Any], settings: Settings
) -> injection.Decision | None:
    """The decision for the workload's pod, with paths from its root. None for any other kind."""
    steps = POD_PATHS.get((group, kind))
    if steps is None:
        return None
    path = ".".join(steps)
    pod: Any = body
    owners = []
    for step in steps:
        owners.append(pod)
        pod = pod.get(step)
        if not isinstance(pod, dict):
            raise MalformedError(f"{path} is missing or is not a mapping")
    _check_letter_case(pod, path)
    decision = injection.decide(pod, settings, path)
    warnings = [warning for owner in owners for warning in _misplaced(owner, pod, path)]
    prefix = "".join(f"/{step}" for step in steps)
    operations = [operation | {"path": prefix + operation["path"]} for operation in decision.patch]
    return injection.Decision(operations, warnings + decision.warnings, decision.skipped)


def _check_letter_case(pod: dict[str, Any], path: str) -> None:
    """A selection under `Annotations` would go unread, and the pod would show with every tool."""
    metadata = pod.get("metadata")
    for key in metadata if isinstance(metadata, dict) else ():
        if key != key.lower() and key.lower() in ("labels", "annotations"):
            raise MalformedError(f"{path}.metadata.{key}: write {key.lower()}".lstrip("."))


def _misplaced(owner: dict[str, Any], pod: dict[str, Any], path: str) -> list[str]:
    """Pods do not inherit from their workload, so a selection or an opt-out there does nothing."""
    return [
        f"{what} {quoted(key)} has no effect on a workload; move it to {path}.metadata"
        for what, field in (("label", "labels"), ("annotation", "annotations"))
        for key, value in _metadata(owner, field).items()
        # Kustomize and many charts write the same in both places.
        if annotations.is_meant_for_pillion(key) and _metadata(pod, field).get(key) != value
    ]


def _metadata(body: dict[str, Any], field: str) -> dict[str, Any]:
    metadata = body.get("metadata")
    values = metadata.get(field) if isinstance(metadata, dict) else None
    return values if isinstance(values, dict) else {}
