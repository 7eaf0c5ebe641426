"""Finds the pod in each kind of workload, for `pillion inject`."""

from collections.abc import Iterator
from typing import Any

from pillion_core.text import visible
from pillion_webhook.inject import annotations, injection
from pillion_webhook.inject.errors import MalformedError, quoted
from pillion_webhook.inject.settings import Settings

_TEMPLATE = ("spec", "template")
_KNATIVE = "serving.knative.dev"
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
    ("apps.kruise.io", "CloneSet"): _TEMPLATE,
    ("apps.kruise.io", "DaemonSet"): _TEMPLATE,
    ("apps.kruise.io", "StatefulSet"): _TEMPLATE,
    ("apps.openshift.io", "DeploymentConfig"): _TEMPLATE,
    ("argoproj.io", "Rollout"): _TEMPLATE,
    ("keda.sh", "ScaledJob"): ("spec", "jobTargetRef", "template"),
    (_KNATIVE, "Configuration"): _TEMPLATE,
    (_KNATIVE, "Service"): _TEMPLATE,
}


def decide(group: str, kind: str, body: dict[str, Any], settings: Settings) -> injection.Decision:
    """The decision for the workload's pod, with paths from its root."""
    steps = POD_PATHS.get((group, kind))
    if steps is None:
        return injection.Decision(warnings=[*map(_unknown_template, _templates(body, ""))])
    spec = body.get("spec")
    if kind == "Rollout" and isinstance(spec, dict) and spec.get("workloadRef"):
        # Its pods are those of the Deployment that it names, which is patched in its own right.
        return injection.Decision()
    path = ".".join(steps)
    pod: Any = body
    owners = []
    for step in steps:
        owners.append(pod)
        pod = pod.get(step)
        if not isinstance(pod, dict):
            raise MalformedError(f"{path} is missing or is not a mapping")
    _check_letter_case(pod, path)
    decision = injection.decide(
        _as_knative_names(pod) if group == _KNATIVE else pod, settings, path
    )
    warnings = [warning for owner in owners for warning in _misplaced(owner, pod, path)]
    prefix = "".join(f"/{step}" for step in steps)
    operations = [operation | {"path": prefix + operation["path"]} for operation in decision.patch]
    return injection.Decision(operations, warnings + decision.warnings, decision.skipped)


def _templates(value: Any, path: str) -> Iterator[str]:
    """The path of everything in `value` that looks like a pod's spec."""
    match value:
        case {"containers": [dict(), *_]}:
            yield path.lstrip(".")
        case dict():
            for key, child in value.items():
                yield from _templates(child, f"{path}.{key}")
        case list():
            for index, child in enumerate(value):
                yield from _templates(child, f"{path}[{index}]")


def _unknown_template(path: str) -> str:
    return (
        f"{visible(path, limit=200) or 'it'} looks like a pod's spec, but this kind is unknown and "
        "is printed unchanged; the webhook still injects the pods that it creates"
    )


def _as_knative_names(pod: dict[str, Any]) -> dict[str, Any]:
    """A copy in which each unnamed container has the name that Knative will give it."""
    match pod:
        case {"spec": {"containers": list(found)}} if all(isinstance(c, dict) for c in found):
            suffixes = [f"-{n}" for n in range(len(found))] if len(found) > 1 else [""]
            named = [
                container | {"name": container.get("name") or f"user-container{suffix}"}
                for container, suffix in zip(found, suffixes, strict=False)
            ]
            return pod | {"spec": pod["spec"] | {"containers": named}}
    return pod


def _check_letter_case(pod: dict[str, Any], path: str) -> None:
    """Refuses `Annotations` or `Labels`, under which a selection would be ignored."""
    metadata = pod.get("metadata")
    for key in metadata if isinstance(metadata, dict) else ():
        if key != key.lower() and key.lower() in ("labels", "annotations"):
            raise MalformedError(f"{path}.metadata.{key}: write {key.lower()}".lstrip("."))


def _misplaced(owner: dict[str, Any], pod: dict[str, Any], path: str) -> list[str]:
    """Warns of Pillion's labels and annotations on a workload, which its pods do not inherit."""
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
