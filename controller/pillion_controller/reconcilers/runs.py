"""The loop that keeps each stdio server's Secret and, for a service, its Service and Deployment.

A server that cannot be resolved, or may not run, loses all three. So deleting a Secret or the
namespace's label leaves no process and no copy of a credential behind.
"""

import contextlib
import functools
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from pillion_controller.machinery.live import Cluster, is_deleted
from pillion_controller.machinery.loop import Loop
from pillion_controller.machinery.mirror import Mirror, without_bulk
from pillion_controller.machinery.watching import Watch
from pillion_controller.probing.finding import NOT_PROBED
from pillion_controller.reconcilers import run_status
from pillion_controller.render import run, run_objects
from pillion_core import log, runner
from pillion_core.runner import RunnerSettings
from pillion_kube.client.api import Conflict, KubeError
from pillion_kube.resources.base import NAME_PATTERN, InvalidError
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import (
    DEPLOYMENT,
    MCP_SERVER,
    POD,
    SECRET,
    SERVICE,
    Json,
    Key,
    Kind,
    key_of,
)
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer

_RETRY_SECONDS = 5.0
_OURS = {"labelSelector": runner.SERVER_LABEL}
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_NO_SERVICES = (
    "This installation starts no services; set the chart's runner.services to true, "
    "or use placement: pod"
)
_IN_PODS = Failure(
    NOT_PROBED,
    f"It runs in each pod that names it in the annotation {runner.RUN_ANNOTATION}, "
    "so the controller does not probe it",
)


@dataclass(frozen=True)
class Report:
    """What became of one version of an MCPServer. With no failure, it is ready to be probed."""

    version: tuple[str, int]
    failure: Failure | None
    # It changes whenever the server's pod is replaced.
    generation: int = 0


@dataclass
class _Plan:
    """The objects that exist under a server's name, those that should, and why none should."""

    existing: dict[Kind, Json | None]
    wanted: dict[Kind, Json] = field(default_factory=dict)
    failure: Failure | None = None


class Runs:
    """The loop, the mirrors of servers' Deployments and pods, and each server's last report."""

    def __init__(self, cluster: Cluster, settings: RunnerSettings | None) -> None:
        """Without settings, the controller has no right to Deployments and starts no service."""
        self._cluster, self._kube, self._settings = cluster, cluster.kube, settings
        self.loop = Loop("runs", self._reconcile)
        # Called for a server whose report has changed.
        self.listener: Callable[[Key], None] = lambda key: None
        self._reports: dict[Key, Report] = {}
        # The spec last written to each Deployment, and the uid and generation that it got by it.
        self._written: dict[Key, tuple[Json, str, int]] = {}
        self._mirrors = {DEPLOYMENT: Mirror(without_bulk), POD: Mirror(run_status.outline)}
        for mirror in self._mirrors.values():
            mirror.listeners.append(self._part_changed)
        cluster.mirrors[MCP_SERVER].listeners.append(self._server_changed)

    def watches(self) -> list[Watch]:
        return [
            Watch(self._kube, kind, namespace, mirror, _OURS)
            for namespace in self._cluster.namespaces or [""]
            for kind, mirror in self._mirrors.items()
            if self._settings
        ]

    def report(self, server: MCPServer) -> Report | None:
        """None until the loop has seen this version of the server."""
        report = self._reports.get(server.key)
        return report if report and report.version == _version(server) else None

    async def find_leftovers(self, key: Key) -> None:
        """Finds the servers that lost their `run` while no controller ran."""
        async for page in self._kube.pages(SECRET, key[0], _OURS, metadata_only=True):
            for secret in page.get("items") or []:
                self._part_changed(key_of(secret), None, secret)

    def _server_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if any(body and body.get("spec", {}).get("pillion", {}).get("run") for body in (old, new)):
            self.loop.add(key)

    def _part_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        for body in (old, new):
            if name := body and _server_name(body):
                self.loop.add((key[0], name))

    async def _reconcile(self, key: Key) -> float | None:
        body = self._cluster.mirrors[MCP_SERVER].get(key)
        # While a finalizer holds it, a deletion with --cascade=orphan may be keeping its objects.
        if (body and is_deleted(body)) or self._cluster.is_terminating(key[0]):
            self._forget(key)
            return None
        server = None
        # The status loop reports an invalid spec.
        with contextlib.suppress(InvalidError):
            server = MCPServer.parse(body) if body else None
        plan = await self._cluster.read(self.loop, key, functools.partial(self._plan, key, server))
        if server is None or server.spec.pillion.run is None:
            await self._remove_unwanted(key, plan, None)
            self._forget(key)
            return None
        retry = None
        try:
            if clash := await self._clash(key, plan):
                plan.wanted, plan.failure, retry = {}, clash, _RETRY_SECONDS
            await self._remove_unwanted(key, plan, server.metadata.uid)
            report = await self._write(server, plan)
        except KubeError as error:
            if not error.needs_telling:
                raise
            report, retry = (
                Report(_version(server), Failure("WriteFailed", str(error))),
                _RETRY_SECONDS,
            )
        if report != self._reports.get(key):
            self._reports[key] = report
            self.listener(key)
        return retry

    def _plan(self, key: Key, server: MCPServer | None, lookup: Lookup) -> _Plan:
        place = key[0], runner.object_name(key[1])
        plan = _Plan({DEPLOYMENT: self._mirrors[DEPLOYMENT].get(place)})
        plan.existing[SERVICE] = lookup.get(SERVICE, *place) if self._settings else None
        plan.existing[SECRET] = lookup.get(SECRET, *place)
        if server is None or (spec := server.spec.pillion.run) is None:
            return plan
        try:
            launch, mounted = run.launch(server, spec, lookup), run.mounted(server, spec, lookup)
            if spec.placement != "pod" and spec.sources and not self._settings:
                raise run.NotRunning("ServicesDisabled", _NO_SERVICES)
            run.check_placeable(server, spec, lookup)
        except Unresolved as error:
            reason = error.reason if isinstance(error, run.NotRunning) else "SettingsUnresolved"
            plan.failure = Failure(reason, str(error))
            return plan
        if spec.placement == "pod":
            plan.wanted, plan.failure = run_objects.in_pod(server, launch), _IN_PODS
        elif self._settings:
            token = run.stored_key(plan.existing[SECRET], server) or secrets.token_hex(32)
            plan.wanted = run_objects.as_service(
                server, spec, launch, mounted, token, self._settings
            )
        return plan

    async def _clash(self, key: Key, plan: _Plan) -> Failure | None:
        """Whether somebody else's object has one of the names, in which case none is written."""
        name = runner.object_name(key[1])
        if DEPLOYMENT in plan.wanted and plan.existing[DEPLOYMENT] is None:
            # The mirror holds only the Deployments that have Pillion's label.
            plan.existing[DEPLOYMENT] = await self._kube.get(DEPLOYMENT, key[0], name)
        for kind in plan.wanted:
            if (found := plan.existing[kind]) and run.owner_uid(found, key[1]) is None:
                return Failure(
                    "NameTaken",
                    f'{kind.name} "{name}" is not owned by this MCPServer, so it is left alone '
                    "and the server does not run; delete it, or rename the MCPServer",
                )
        return None

    async def _remove_unwanted(self, key: Key, plan: _Plan, uid: str | None) -> None:
        """What an earlier MCPServer of the same name left behind is removed too."""
        for kind, found in plan.existing.items():
            owner = found and run.owner_uid(found, key[1])
            if found and owner and (owner != uid or kind not in plan.wanted):
                if not is_deleted(found):
                    version = found["metadata"]["resourceVersion"]
                    await self._kube.delete(kind, *key_of(found), version)
                    log.info("removed", kind=kind.name, object="/".join(key_of(found)))
                plan.existing[kind] = None

    async def _write(self, server: MCPServer, plan: _Plan) -> Report:
        for kind, wanted in plan.wanted.items():
            found = plan.existing[kind]
            if found is None or not self._is_current(server.key, kind, found, wanted):
                plan.existing[kind] = found = await self._put(kind, found, wanted)
                if kind is DEPLOYMENT:
                    self._written[server.key] = _state(found, wanted)
        if DEPLOYMENT not in plan.wanted or (deployment := plan.existing[DEPLOYMENT]) is None:
            return Report(_version(server), plan.failure)
        namespace, name = server.key
        pods = [pod for pod in self._mirrors[POD].all(namespace) if _server_name(pod) == name]
        failure = run_status.obstacle(deployment, pods)
        return Report(_version(server), failure, deployment["metadata"]["generation"])

    def _is_current(self, key: Key, kind: Kind, found: Json, wanted: Json) -> bool:
        if kind is SECRET:
            return bool(found.get("data") == wanted["data"])
        if kind is SERVICE:
            return all(found["spec"].get(name) == value for name, value in wanted["spec"].items())
        # The API server fills in and rewrites much of a pod's spec, so the two cannot be compared.
        return self._written.get(key) == _state(found, wanted)

    async def _put(self, kind: Kind, found: Json | None, wanted: Json) -> Json:
        if found is None:
            log.info("creating", kind=kind.name, object="/".join(key_of(wanted)))
            return await self._kube.create(kind, wanted)
        body = {**wanted, "metadata": found["metadata"]}
        if kind is DEPLOYMENT:
            body["spec"] = _with_restart(wanted["spec"], found["spec"])
        try:
            return await self._kube.replace(kind, body)
        except KubeError as error:
            if error.status == 404:
                raise Conflict(str(error), 409) from None
            raise

    def _forget(self, key: Key) -> None:
        self._cluster.forget(self.loop, key)
        self._reports.pop(key, None)
        self._written.pop(key, None)


def _version(server: MCPServer) -> tuple[str, int]:
    return server.metadata.uid, server.metadata.generation


def _server_name(body: Json) -> str | None:
    name = (body["metadata"].get("annotations") or {}).get(runner.SERVER_LABEL) or ""
    return name if re.fullmatch(NAME_PATTERN, name[:254]) else None


def _state(found: Json, wanted: Json) -> tuple[Json, str, int]:
    return wanted["spec"], found["metadata"]["uid"], found["metadata"]["generation"]


def _with_restart(wanted: Json, found: Json) -> Json:
    """Keeps the mark of `kubectl rollout restart`, which is the only edit that stays."""
    template = wanted["template"]
    marks = found["template"]["metadata"].get("annotations") or {}
    kept = {name: marks[name] for name in marks.keys() & {_RESTARTED_AT}}
    metadata = template["metadata"] | {"annotations": template["metadata"]["annotations"] | kept}
    return wanted | {"template": template | {"metadata": metadata}}
