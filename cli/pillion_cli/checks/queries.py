"""Finds the Queries that would wait for an executor until they time out."""

from collections.abc import Iterator

from pillion_cli.checks.findings import Note, warning
from pillion_cli.checks.setup import Setup
from pillion_controller.queries import plan
from pillion_core import query_api
from pillion_core.conventions import AGENTS_ANNOTATION
from pillion_kube.resources.kinds import QUERY
from pillion_kube.resources.query import FINAL_PHASES, Query, Target


def target_of(setup: Setup, query: Query) -> Target | None:
    matches = (
        plan.first_match(query.spec, type, setup.objects.all(kind, setup.name))
        for type, kind in plan.KINDS.items()
    )
    return query.spec.target or next(filter(None, matches), None)


def without_executor(setup: Setup) -> Iterator[Note]:
    # Files with no workload at all say nothing of which pods there are.
    if setup.is_from_files and not setup.workloads:
        return
    lists = {(it.flags.get("--agents", ""), it.flags.get("--models", "")) for it in setup.workloads}
    for query in setup.objects.parsed(QUERY, setup.name, Query):
        if query.phase in FINAL_PHASES or not (target := target_of(setup, query)):
            continue
        # A target that does not exist has a finding, or a status, of its own.
        kind = plan.KINDS.get(target.type)
        if not (kind and setup.objects.get(kind, setup.name, target.name)):
            continue
        if not any(query_api.selects(*each, target.type, target.name) for each in lists):
            wanted = target.name if target.type == "agent" else f'"{query_api.EVERY}"'
            yield warning(
                f"no workload runs the Queries of {target}, so it waits until it times out",
                f"annotate an executor's pods {AGENTS_ANNOTATION}: {wanted}; see docs/query.md",
            ).about(setup.subject(QUERY, query.metadata.name), "spec.target")
