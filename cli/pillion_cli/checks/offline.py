"""Checks a set of files, with no cluster and no network."""

from collections.abc import Sequence

from pillion_cli.checks.findings import Finding, Subject, failure
from pillion_cli.files.manifests import Manifest
from pillion_core.errors import PillionError
from pillion_webhook.inject import workloads
from pillion_webhook.inject.settings import Settings


def of_files(manifests: Sequence[Manifest], namespace: str | None = None) -> list[Finding]:
    """What `pillion check -f` finds. `namespace` is that of the objects that name none."""
    findings = []
    for item in manifests:
        within = item.namespace or namespace or "default"
        try:
            workloads.decide(item.group, item.kind, item.body, Settings())
        except PillionError as error:
            note = failure(f"the webhook refuses its pods: {error}", "see docs/injection.md")
            subject = Subject(item.kind, item.name, within, item.source)
            findings.append(Finding("workload", within, *note.about(subject)))
    return findings
