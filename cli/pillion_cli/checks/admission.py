"""Whether a workload's pods are admitted, and get the sidecar that they were written for."""

import re
from collections.abc import Iterator

from pillion_cli.checks import wording
from pillion_cli.checks.findings import Note, failure, warning
from pillion_cli.checks.workload import MODES, Workload
from pillion_core.conventions import INJECT_LABEL
from pillion_core.errors import PillionError
from pillion_webhook.inject import workloads
from pillion_webhook.inject.errors import MalformedError
from pillion_webhook.inject.skips import Skip

_DOCS = "see docs/injection.md"
_KEY = re.compile(r'(annotation|label) "?([\w./-]+)|([\w./-]+) is an? (annotation|label),')
_CONTAINER = re.compile(r'(?:init )?container "([^"]+)"')
_SETTING = re.compile(r"(shareProcessNamespace|hostPID|hostNetwork) ")


def of(workload: Workload) -> Iterator[Note]:
    subject, decision = workload.subject, workload.decision
    for field, key in workloads.misplaced(workload.group, subject.kind, workload.body):
        what = field.rpartition(".")[2]
        yield failure(
            f"it has no effect here, since pods do not inherit a {subject.kind}'s {what}",
            f"move it to {workload.field(f'metadata.{what}')}",
        ).about(subject, f"{field}[{key}]")
    if isinstance(decision, PillionError):
        yield _refusal(workload, decision)
        return
    if workload.asks_for and workload.mode in MODES and not workload.injected:
        yield _without_sidecar(workload, decision.skipped)
    elif not decision.skipped:
        for text in decision.warnings:
            yield wording.note("warning", text, _DOCS).about(subject, _field(workload, text))


def _refusal(workload: Workload, error: PillionError) -> Note:
    field, text = None, str(error)
    if isinstance(error, MalformedError):
        field, text = wording.field_and_rest(text)
    else:
        text = f"the webhook refuses its pods: {text}"
    found = wording.note("failure", text, _DOCS)
    return found.about(workload.subject, field or _field(workload, str(error)))


def _without_sidecar(workload: Workload, skipped: Skip | None) -> Note:
    idle = f"its pods get no sidecar, so {workload.asks_for[0]} does nothing"
    label = workload.field(f"metadata.labels[{INJECT_LABEL}]")
    if skipped is Skip.DISABLED:
        found = warning(f"{idle}: {skipped.value}", "remove the label, or the annotation")
        return found.about(workload.subject, label)
    if skipped:
        found = failure(f"{idle}: {skipped.value}", "change that, or remove the annotation")
        return found.about(workload.subject, workload.field("spec"))
    found = failure(f"{idle}: the namespace is opt-in", f"add the label {INJECT_LABEL}: enabled")
    return found.about(workload.subject, label)


def _field(workload: Workload, text: str) -> str:
    """The field that one of the webhook's messages is about, as it starts by naming it."""
    if found := _KEY.match(text):
        # "KEY is a label, not an annotation" is about the annotation.
        is_label = found[1] == "label" or found[4] == "annotation"
        group = "labels" if is_label else "annotations"
        return workload.field(f"metadata.{group}[{found[2] or found[3]}]")
    if found := _SETTING.match(text):
        return workload.field(f"spec.{found[1]}")
    if found := _CONTAINER.match(text):
        for group in ("containers", "initContainers"):
            for index, container in enumerate(workload.template["spec"].get(group) or ()):
                if container.get("name") == found[1]:
                    return workload.field(f"spec.{group}[{index}]")
    return workload.field("spec")
