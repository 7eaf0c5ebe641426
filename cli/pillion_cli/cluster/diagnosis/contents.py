"""Fetches a namespace's objects and workloads, for the checks that files share."""

import contextlib
import json
from collections.abc import Iterator

from pillion_cli.checks import sources, stand_ins
from pillion_cli.checks.findings import Note, Subject, unknown
from pillion_cli.checks.objects import Objects
from pillion_cli.checks.setup import Setup
from pillion_cli.checks.workload import Workload
from pillion_cli.cluster import approvals, installation, pods
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_core.errors import PillionError
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind
from pillion_webhook.inject import settings

_WORKLOADS = (
    kinds.DEPLOYMENT,
    Kind("StatefulSet", "statefulsets", "apps/v1"),
    Kind("DaemonSet", "daemonsets", "apps/v1"),
    Kind("ReplicaSet", "replicasets", "apps/v1"),
    Kind("CronJob", "cronjobs", "batch/v1"),
    Kind("Job", "jobs", "batch/v1"),
)


def gather(space: Namespace, found: list[Setup]) -> Iterator[Note]:
    """Adds the namespace's set-up to `found`, and says what the user may not list."""
    objects = Objects()
    objects.put(kinds.NAMESPACE, space.body or {"metadata": {"name": space.name}})
    for kind in sources.OWN_KINDS:
        try:
            for body in space.items(kind):
                objects.put(kind, body)
        except KubeError as error:
            # Without any other kind, each name that refers to it would seem to be wrong.
            if kind is not kinds.QUERY or error.status != 403:
                raise
            yield unknown(str(error))
    _add_foreign_servers(space, objects)
    stand_ins.for_sources(objects, sorted(objects.namespaces(*sources.OWN_KINDS)))
    workloads: list[Workload] = []
    yield from _find_workloads(space, workloads)
    found.append(Setup(space.name, objects, workloads, approvals.has_broker(space.cluster)))


def _add_foreign_servers(space: Namespace, objects: Objects) -> None:
    """An import's own status says if it is refused, so one that cannot be read gets a stand-in."""
    keys = stand_ins.foreign_servers(objects, space.name)
    for owner, name in keys:
        try:
            if body := space.cluster.find(kinds.MCP_SERVER, name, owner):
                objects.put(kinds.MCP_SERVER, body)
        except KubeError:
            stand_ins.for_shared_server(objects, (owner, name), space.name)
    for owner in objects.namespaces(kinds.MCP_SERVER) - {space.name}:
        objects.put(kinds.NAMESPACE, stand_ins.namespace_body(owner))
        with contextlib.suppress(KubeError):
            for tool in space.cluster.items(kinds.TOOL, owner):
                objects.put(kinds.TOOL, tool)


def _find_workloads(space: Namespace, found: list[Workload]) -> Iterator[Note]:
    """Each pod's template is checked once, in the topmost owner that can be listed."""
    chosen, listed, refused = _settings(space), {}, []
    for kind in (*_WORKLOADS, kinds.POD):
        try:
            listed[kind] = space.items(kind)
        except KubeError as error:
            if error.status != 403:
                raise
            refused.append(kind.plural)
    if refused:
        yield unknown(f"you may not list {', '.join(refused)}")
    covered = {body["metadata"]["uid"] for bodies in listed.values() for body in bodies}
    for kind, bodies in listed.items():
        for body in bodies:
            owner = _owner(body)
            if owner in covered or _is_over(kind, body):
                continue
            if kind is kinds.POD and not pods.sidecar(body):
                continue
            # The pods of an operator's own kind are alike, so the first stands for all.
            covered.update([owner] if owner and kind is kinds.POD else [])
            subject = Subject(kind.name, body["metadata"]["name"], space.name)
            group = kind.api_version.rpartition("/")[0]
            found.append(Workload(subject, group, body, space.mode, chosen, kind is kinds.POD))


def _owner(body: Json) -> str | None:
    owners = body["metadata"].get("ownerReferences") or ()
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


def _is_over(kind: Kind, body: Json) -> bool:
    """Whether it will make no more pods, as an old revision or a finished Job does not."""
    if kind is kinds.POD:
        return not pods.is_live(body)
    ends = (kinds.condition(body, end).get("status") == "True" for end in ("Complete", "Failed"))
    is_old = kind.name == "ReplicaSet" and not body["spec"].get("replicas")
    return is_old or any(ends) or "deletionTimestamp" in body["metadata"]


def _settings(space: Namespace) -> settings.Settings:
    """The webhook's own, or the chart's defaults if the user may not read those."""
    if serving := installation.serving(space.installed, space.name):
        with contextlib.suppress(PillionError, KeyError, ValueError):
            stored = space.cluster.get(kinds.CONFIG_MAP, serving.service, serving.namespace)
            return settings.read(json.loads(stored["data"]["settings.json"]))
    return settings.Settings()
