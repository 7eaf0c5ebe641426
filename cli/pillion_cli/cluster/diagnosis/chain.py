"""Runs the checks in order, and skips those that depend on one that failed."""

from collections.abc import Generator, Iterable, Iterator

from pillion_cli.checks import shared
from pillion_cli.checks.findings import Finding, Note, failure, guarded, warning
from pillion_cli.checks.setup import Setup
from pillion_cli.cluster import installation, pods
from pillion_cli.cluster.access import Cluster
from pillion_cli.cluster.diagnosis import (
    broker,
    contents,
    control_plane,
    exposure,
    namespace,
    sidecars,
    users,
)
from pillion_cli.cluster.installation import Installation
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json


def walk(cluster: Cluster, only: str | None, pod: str | None = None) -> Iterator[Finding]:
    """Checks one namespace or, with None, every labelled one."""
    if not (yield from _link("kubernetes", control_plane.version(cluster))):
        return
    if not (yield from _link("crds", control_plane.crds(cluster))):
        return
    installed: list[Installation] = []
    yield from _link("webhook", _find_installations(cluster, installed))
    serving = installation.serving(installed, only) if only else None
    for each in [serving] if serving else installed:
        yield from _link("webhook", control_plane.webhook(cluster, each))
        yield from _link("certificate", control_plane.certificate(cluster, each))
        yield from _link("controller", control_plane.controller(cluster, each))
        yield from _link("broker", broker.installed(cluster, each))
    names = [only] if only else []
    if not only:
        yield from _link("namespace", _find_namespaces(cluster, names))
    for name in names:
        yield from _namespace(namespace.Namespace(cluster, name, installed), pod)


def _namespace(space: namespace.Namespace, pod: str | None) -> Iterator[Finding]:
    name = space.name
    if (yield from _link("namespace", namespace.label(space), name)):
        yield from _link("admission", namespace.admission(space), name)
        yield from _link("config", namespace.rendered_config(space), name)
    elif space.body is None:
        return
    yield from _link("server", namespace.servers(space), name)
    yield from _link("tool", namespace.tools(space), name)
    yield from _link("model", namespace.models(space), name)
    yield from _link("agent", namespace.agents(space), name)
    setups: list[Setup] = []
    yield from _link("workload", contents.gather(space, setups), name)
    for setup in setups:
        yield from _link("workload", shared.of_workloads(setup), name)
        for check, notes in shared.of_resources(setup):
            yield from _link(check, notes, name)
    setup_seen = next(iter(setups), None)
    yield from _link("policy", _patterns_left(space, setup_seen), name)
    chosen: list[Json] = []
    yield from _link("pod", _pods(space, pod, chosen), name)
    yield from _link("approval", broker.gates(space, chosen), name)
    yield from _link("approval", exposure.of_approvers(space, chosen), name)
    yield from _link("queries", broker.executors(space, chosen), name)
    yield from _link("users", users.servers(space, chosen), name)
    yield from _link("exposure", exposure.of_servers(space), name)
    yield from _link("exposure", exposure.of_pods(space, chosen), name)
    yield from _link("exposure", exposure.of_accounts(space, chosen, setup_seen), name)


def _patterns_left(space: namespace.Namespace, setup: Setup | None) -> Iterator[Note]:
    for server in space.servers:
        name = server["metadata"]["name"]
        if setup is None or setup.listing(name) is None:
            yield from namespace.unmatched(server, name)


def _link(
    check: str, notes: Iterable[Note], within: str | None = None
) -> Generator[Finding, None, bool]:
    """Yields a check's findings, and returns whether none of them is a failure."""
    holds = True
    for note in guarded(notes):
        holds &= note.result != "failure"
        yield Finding(check, within, *note)
    return holds


# These three fill a list from inside a check, so that a refusal is reported like any other.


def _find_installations(cluster: Cluster, found: list[Installation]) -> Iterator[Note]:
    found += installation.find(cluster)
    if not found:
        message = "there is no MutatingWebhookConfiguration of Pillion's, so no pod is injected"
        yield failure(message, control_plane.INSTALL)


def _find_namespaces(cluster: Cluster, found: list[str]) -> Iterator[Note]:
    spaces = cluster.items(kinds.NAMESPACE)
    found += [
        space["metadata"]["name"]
        for space in spaces
        if pods.label(space) not in (None, "disabled") and space["status"]["phase"] == "Active"
    ]
    if not found:
        yield warning("none is labelled", "kubectl label namespace NAME pillion.dev/inject=enabled")


def _pods(space: namespace.Namespace, pod: str | None, found: list[Json]) -> Iterator[Note]:
    if pod is None:
        found += space.live_pods
        yield from sidecars.all_pods(space)
    else:
        found.append(pods.find(space.cluster, pod))
        yield from sidecars.one_pod(space, found[0])
