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
    warnings = []
    for step in steps:
        warnings += _misplaced(pod.get("metadata"), path)
        pod = pod.get(step)
        if not isinstance(pod, dict):
            raise MalformedError(f"{path} is missing or is not a mapping")
    decision = injection.decide(pod, settings, path)
    prefix = "".join(f"/{step}" for step in steps)
    operations = [operation | {"path": prefix + operation["path"]} for operation in decision.patch]
    return injection.Decision(operations, warnings + decision.warnings, decision.skipped)


def _misplaced(metadata: Any, path: str) -> list[str]:
    """Pods do not inherit from their workload, so a selection written there restricts nothing."""
    written = metadata.get("annotations") if isinstance(metadata, dict) else None
    return [
        f"annotation {quoted(key)} has no effect on a workload; move it to {path}.metadata"
        for key in (written if isinstance(written, dict) else ())
        if annotations.is_meant_for_pillion(key)
    ]
