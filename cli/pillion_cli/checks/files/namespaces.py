"""Checks the labels and annotations of a Namespace in the files."""

from collections.abc import Iterator

from pillion_cli.checks import wording
from pillion_cli.checks.findings import Note, failure, ok, some, warning
from pillion_cli.checks.objects import Objects
from pillion_cli.checks.setup import Setup
from pillion_cli.checks.workload import MODES
from pillion_core import runner
from pillion_core.conventions import IMPORT_ANNOTATION, INJECT_LABEL
from pillion_kube.resources.kinds import AGENT, NAMESPACE, Json
from pillion_webhook.inject import annotations

_KEYS = {"labels": (INJECT_LABEL, runner.RUN_LABEL), "annotations": (IMPORT_ANNOTATION,)}


def metadata(objects: Objects, name: str) -> Json | None:
    """None if the files do not hold the Namespace."""
    body = objects.get(NAMESPACE, "", name)
    return body["metadata"] if body and not objects.is_stand_in(NAMESPACE, "", name) else None


def is_marked(objects: Objects, name: str) -> bool:
    written = metadata(objects, name) or {}
    keys = (key for group in _KEYS for key in written.get(group, ()))
    return any(map(annotations.is_meant_for_pillion, keys))


def of(setup: Setup) -> Iterator[Note]:
    if (written := metadata(setup.objects, setup.name)) is None:
        if any(workload.injected for workload in setup.workloads):
            yield ok(f"not in the files, so taken to be labelled {INJECT_LABEL}=enabled")
        return
    subject = setup.objects.subject(NAMESPACE, "", setup.name)
    for group, known in _KEYS.items():
        for key in filter(annotations.is_meant_for_pillion, written[group]):
            if key not in known:
                found = failure("it has no effect here", _place_of(key, group))
                yield found.about(subject, f"metadata.{group}[{key}]")
    if found_label := _label(setup, written["labels"].get(INJECT_LABEL)):
        is_ok = found_label.result == "ok"
        yield (
            found_label if is_ok else found_label.about(subject, f"metadata.labels[{INJECT_LABEL}]")
        )


def _label(setup: Setup, mode: str | None) -> Note | None:
    fix = f"write {INJECT_LABEL}: enabled, or opt-in"
    if mode in MODES:
        return ok(f"{INJECT_LABEL}={mode}")
    if mode not in (None, "disabled"):
        return failure(f"{mode!r} is neither enabled nor opt-in, so no pod gets a sidecar", fix)
    asking = [
        workload.subject.name
        for workload in setup.workloads
        if workload.asks_for or workload.labels.get(INJECT_LABEL) == "enabled"
    ]
    if asking:
        return failure(f"without it, the pods of {some(asking)} get no sidecar", fix)
    # A namespace that only shares its servers with others needs no label.
    idle = [s.metadata.name for s in setup.servers if not s.spec.pillion.share_with]
    idle += (agent["metadata"]["name"] for agent in setup.objects.real(AGENT, setup.name))
    if idle:
        found = failure if setup.workloads else warning
        return found(f"without it, no pod gets a sidecar, and so none can use {some(idle)}", fix)
    return None


def _place_of(key: str, group: str) -> str:
    for other, known in _KEYS.items():
        if key in known:
            return f"move it to metadata.{other}"
    if key in annotations.READERS:
        return "move it to the annotations of each workload's pod template"
    return wording.choose(key, _KEYS[group], "remove it")
