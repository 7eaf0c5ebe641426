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
    """The decision for an object of any kind, with warnings on what lies outside its pod."""
    if (group, kind) not in POD_PATHS:
        return injection.Decision(warnings=[*map(_unknown_template, _templates(body, ""))])
    decision, path = of_pod(group, kind, body, settings), ".".join(POD_PATHS[group, kind])
    warnings = [
        f"{field.rpartition('.')[2].removesuffix('s')} {quoted(key)} has no effect on a workload; "
        f"move it to {path}.metadata"
        for field, key in misplaced(group, kind, body)
    ]
    return injection.Decision(decision.patch, warnings + decision.warnings, decision.skipped)


def of_pod(group: str, kind: str, body: dict[str, Any], settings: Settings) -> injection.Decision:
    """The decision for the pod of one of `POD_PATHS`, with paths from the workload's root."""
    spec = body.get("spec")
    if kind == "Rollout" and isinstance(spec, dict) and spec.get("workloadRef"):
        # Its pods are those of the Deployment that it names, which is patched in its own right.
        return injection.Decision()
    steps = POD_PATHS[group, kind]
    path = ".".join(steps)
    if (pod := pod_of(group, kind, body)) is None:
        raise MalformedError(f"{path} is missing or is not a mapping")
    _check_letter_case(pod, path)
    decision = injection.decide(pod, settings, path)
    prefix = "".join(f"/{step}" for step in steps)
    operations = [operation | {"path": prefix + operation["path"]} for operation in decision.patch]
    return injection.Decision(operations, decision.warnings, decision.skipped)


def pod_of(group: str, kind: str, body: dict[str, Any]) -> dict[str, Any] | None:
    pod: Any = body
    for step in POD_PATHS[group, kind]:
        if not isinstance(pod := pod.get(step), dict):
            return None
    return _as_knative_names(pod) if group == _KNATIVE else dict(pod)


def misplaced(group: str, kind: str, body: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Pillion's labels and annotations on a workload, which its pods lack: each field and key."""
    if (pod := pod_of(group, kind, body)) is None:
        return
    owner, path = body, ""
    for step in POD_PATHS[group, kind]:
        for field in ("labels", "annotations"):
            for key, value in metadata(owner, field).items():
                # Kustomize and many charts write the same in both places.
                if annotations.is_meant_for_pillion(key) and metadata(pod, field).get(key) != value:
                    yield f"{path}metadata.{field}", key
        owner, path = owner[step], f"{path}{step}."


def metadata(body: dict[str, Any], field: str) -> dict[str, Any]:
    """An object's labels or annotations, or none if they are malformed."""
    written = body.get("metadata")
    values = written.get(field) if isinstance(written, dict) else None
    return values if isinstance(values, dict) else {}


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
