"""Checks a set of files, with no cluster and no network."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pillion_cli.checks import shared, sources, stand_ins
from pillion_cli.checks.files import exposed, gaps, namespaces, paths, statuses
from pillion_cli.checks.files.given import Given, chart_settings
from pillion_cli.checks.files.reading import Reading
from pillion_cli.checks.files.references import References
from pillion_cli.checks.files.roles import Roles
from pillion_cli.checks.findings import Finding, Note, failure, unknown
from pillion_cli.checks.setup import Setup
from pillion_cli.checks.workload import Workload
from pillion_cli.files.manifests import Manifest
from pillion_core.conventions import INJECT_LABEL
from pillion_kube.resources.kinds import NAMESPACE, QUERY
from pillion_webhook.inject import annotations, workloads
from pillion_webhook.inject.settings import Settings

_NOTHING_KNOWN = Given()


def of_paths(
    files: Iterable[str],
    recursive: bool = False,
    namespace: str | None = None,
    given: Given = _NOTHING_KNOWN,
) -> list[Finding]:
    """What `pillion check -f` finds in these files and folders."""
    loaded, found = paths.load(files, recursive)
    # Each name that an unreadable file defines would seem to be wrong too.
    if any(finding.result == "failure" for finding in found):
        return found
    return found + of_files(loaded, namespace, given)


def of_files(
    manifests: Sequence[Manifest], namespace: str | None = None, given: Given = _NOTHING_KNOWN
) -> list[Finding]:
    """The findings on loaded objects. `namespace` is that of the objects that name none."""
    if not manifests:
        # A `helm template` that failed in a pipe must not pass for a sound set-up.
        note = failure("the files hold no objects", "check the command or the path that gives them")
        return [Finding("file", None, *note)]
    files = _Files(manifests, namespace or _usual_namespace(manifests), given)
    found = [*files.refusals, *files.walk()]
    if not found:
        note = unknown("nothing in the files concerns Pillion", "check the paths that -f names")
        return [Finding("file", None, *note)]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.namespace or "")


def _usual_namespace(manifests: Sequence[Manifest]) -> str:
    """Files are mostly applied with `-n`, to the one namespace that they name elsewhere."""
    named = {item.name for item in manifests if (item.group, item.kind) == ("", NAMESPACE.name)}
    named = named or {item.namespace for item in manifests if item.namespace}
    return named.pop() if len(named) == 1 and "" not in named else "default"


class _Files:
    """The files' objects, taken in and sorted by namespace."""

    def __init__(self, manifests: Sequence[Manifest], default: str, given: Given) -> None:
        self._given, self._reading = given, Reading(default)
        self._objects, self._roles = self._reading.objects, Roles(manifests, default)
        settings = given.settings or chart_settings(manifests)
        self._settings = settings or Settings()
        self._has_broker = given.has_broker if given.for_cluster else True
        if self._has_broker is None and settings:
            self._has_broker = settings.broker is not None
        self.refusals: list[Finding] = []
        self._workloads: dict[str, list[Manifest]] = defaultdict(list)
        for item in manifests:
            within = self._reading.subject(item).namespace or item.name
            self.refusals += _found("object", within, self._reading.take(item))
            if (item.group, item.kind) in workloads.POD_PATHS and given.for_cluster:
                self._workloads[within].append(item)
        # Files that define none of what a name could stand for are only the part that uses it.
        defining = (NAMESPACE, *(kind for kind in sources.OWN_KINDS if kind is not QUERY))
        self._has_names = bool(self._objects.namespaces(*defining) or self.refusals)

    def walk(self) -> Iterator[Finding]:
        objects, given = self._objects, self._given
        names = objects.namespaces(*sources.OWN_KINDS)
        spaces = (body["metadata"]["name"] for body in objects.real(NAMESPACE, ""))
        names |= {name for name in spaces if namespaces.is_marked(objects, name)}
        names |= {name for name, items in self._workloads.items() if any(map(_is_marked, items))}
        for name in sorted(names):
            yield from _found("reference", name, References(self._reading, given, name).notes())
        for name in sorted(names):
            yield from _found("reference", name, gaps.fill(objects, given, name))
        stand_ins.for_sources(objects, sorted(names))
        for name in sorted(names):
            for check, notes in self._checks(self._setup(name)):
                yield from _found(check, name, notes)

    def _setup(self, name: str) -> Setup:
        written = namespaces.metadata(self._objects, name)
        mode = written["labels"].get(INJECT_LABEL) if written else "enabled"
        found = [
            Workload(self._reading.subject(item), item.group, item.body, mode, self._settings)
            for item in self._workloads.get(name, ())
        ]
        return Setup(name, self._objects, found, self._has_broker, is_from_files=True)

    def _checks(self, setup: Setup) -> Iterator[tuple[str, Iterator[Note]]]:
        has_names = self._has_names or any(k in stand_ins.KINDS for k, _ in self._given.existing)
        yield "file", statuses.summary(setup)
        yield "namespace", namespaces.of(setup)
        yield "config", statuses.of_config(setup)
        yield "server", statuses.of_servers(setup, self._given.for_cluster)
        yield "tool", statuses.of_tools(setup)
        yield "model", statuses.of_models(setup)
        yield "agent", statuses.of_agents(setup)
        yield "queries", statuses.of_queries(setup, has_names)
        yield "workload", shared.of_workloads(setup, has_names)
        if not has_names:
            yield "reference", _names_unchecked(setup)
        yield from shared.of_resources(setup)
        yield "exposure", exposed.of(setup, self._roles)


def _names_unchecked(setup: Setup) -> Iterator[Note]:
    note = unknown(
        "the files hold no Namespace, MCPServer, Tool, Agent or Model, so no name is checked",
        "add the files that define them with another -f",
    )
    for workload in setup.workloads:
        if workload.injected and workload.asks_for:
            yield note.about(workload.subject, workload.field("metadata.annotations"))
    for query in setup.objects.real(QUERY, setup.name):
        yield note.about(setup.subject(QUERY, query["metadata"]["name"]), "spec.target")


def _is_marked(item: Manifest) -> bool:
    """Whether a workload shows that its namespace is meant to be injected."""
    pod = workloads.pod_of(item.group, item.kind, item.body) or {}
    marks = [
        (key, value)
        for group in ("labels", "annotations")
        for key, value in workloads.metadata(pod, group).items()
        if annotations.is_meant_for_pillion(key)
    ]
    is_asking = any(mark != (INJECT_LABEL, "disabled") for mark in marks)
    return is_asking or any(workloads.misplaced(item.group, item.kind, item.body))


def _found(check: str, namespace: str, notes: Iterable[Note]) -> list[Finding]:
    return [Finding(check, namespace, *note) for note in notes]
