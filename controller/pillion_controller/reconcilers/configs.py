"""The namespace loop: renders the config and keeps the Secret `pillion-config` equal to it.

A namespace has a config while it is labelled or has a running sidecar. Nothing here waits for an
MCP server.
"""

import base64
import functools
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from pillion_controller.machinery.events import Events
from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.reconcilers.nudge import Nudges
from pillion_controller.render import namespaces
from pillion_controller.render.agents import ResolvedAgent
from pillion_controller.render.identity import Platform
from pillion_core import config, log
from pillion_core.conventions import (
    CONFIG_KEY,
    CONFIG_SECRET,
    IMPORT_ANNOTATION,
    INJECT_LABEL,
    TASK_KEY,
)
from pillion_kube.client.api import KubeError
from pillion_kube.resources.base import Metadata
from pillion_kube.resources.conditions import RENDERED, Claim, Claims
from pillion_kube.resources.kinds import (
    AGENT,
    MCP_SERVER,
    MODEL,
    NAMESPACE,
    POD,
    SECRET,
    Json,
    Key,
    Kind,
    key_of,
)
from pillion_kube.resources.lookup import Lookup

RENDERED_LABEL = "pillion.dev/rendered"
_RETRY_SECONDS = 5.0
_TASK_KEY_BYTES = 64

_SHRINK = "shorten prompts and CA bundles, or move some servers and Agents to another namespace"
_NEAR_LIMIT = Claim(
    "True",
    "ConfigNearLimit",
    f"The namespace's config is over 80% of the 1 MiB that a Secret holds; {_SHRINK}",
)
_TOO_LARGE = Claim(
    "False",
    "ConfigTooLarge",
    f"Withheld from pods, since the namespace's config is over a Secret's 1 MiB; {_SHRINK}",
)
_NOT_OURS = Claim(
    "False",
    "ConfigSecretConflict",
    f'Secret "{CONFIG_SECRET}" was not created by Pillion, so it is left alone and pods get no '
    "config; delete it",
)


@dataclass(frozen=True)
class _Report:
    """What the last render means for the status of a namespace's objects."""

    claim: Claim | None = None
    too_large: frozenset[tuple[Kind, str]] = frozenset()
    # With the uid and generation that were resolved.
    agents: dict[str, tuple[tuple[str, int], ResolvedAgent]] = field(default_factory=dict)
    import_problems: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Reading:
    """What one pass over a namespace's objects gave."""

    is_wanted: bool
    secret: Json | None
    rendering: namespaces.Rendering
    versions: dict[str, tuple[str, int]]


class Configs:
    """The loop that writes each namespace's config, and the report of its last render."""

    def __init__(
        self, cluster: Cluster, events: Events, nudges: Nudges, platform: Platform
    ) -> None:
        self._cluster, self._kube = cluster, cluster.kube
        self._events, self._nudges, self._platform = events, nudges, platform
        self._reports: dict[str, _Report] = {}
        self.loop = Loop("configs", self._reconcile)
        # By kind, what to call for an object whose status may have to change.
        self.listeners: dict[Kind, Callable[[Key], None]] = {}
        # What to call for a namespace whose config has been looked at.
        self.followers: list[Callable[[Key], None]] = []
        self._attachments: dict[str, bytes] = {}
        cluster.mirrors[NAMESPACE].listeners.append(self._namespace_changed)
        for kind in (MCP_SERVER, AGENT, MODEL, POD):
            cluster.mirrors[kind].listeners.append(functools.partial(self._member_changed, kind))

    def claims(self, kind: Kind, key: Key) -> Claims:
        """The object's `Rendered` condition. Nothing is claimed before the first render."""
        if (report := self._reports.get(key[0])) is None:
            return {}
        return {RENDERED: _TOO_LARGE if (kind, key[1]) in report.too_large else report.claim}

    def agent(self, metadata: Metadata) -> ResolvedAgent | None:
        """What this version of the Agent was resolved to, if it has been."""
        agents = self._reports.get(metadata.namespace, _Report()).agents
        version, resolved = agents.get(metadata.name, (None, None))
        return resolved if version == (metadata.uid, metadata.generation) else None

    def attach(self, files: dict[str, bytes]) -> None:
        """Sets the files that every namespace's Secret holds beside its config."""
        if files != self._attachments:
            self._attachments = files
            for namespace in self._reports:
                self.loop.add(("", namespace))

    async def find_leftovers(self, key: Key) -> None:
        """Finds the configs of namespaces that lost their label while no controller ran."""
        query = {"labelSelector": f"{RENDERED_LABEL}=true"}
        async for page in self._kube.pages(SECRET, key[0], query, metadata_only=True):
            for secret in page.get("items") or []:
                self.loop.add(("", key_of(secret)[0]))

    def _namespace_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if _is_labelled(old) or _is_labelled(new):
            self.loop.add(key)

    def _member_changed(self, kind: Kind, key: Key, old: Json | None, new: Json | None) -> None:
        # Only a creation or deletion matters here. Cluster.read already reports edits.
        if old and new:
            return
        if kind is not POD or len(self._cluster.mirrors[POD].names(key[0])) <= 1:
            self.loop.add(("", key[0]))

    async def _reconcile(self, key: Key) -> float | None:
        namespace = key[1]
        found = await self._cluster.read(self.loop, key, functools.partial(self._read, namespace))
        claim = retry = None
        too_large: list[namespaces.Record] = []
        if found.is_wanted:
            room = (
                namespaces.MAX_BYTES - _TASK_KEY_BYTES - sum(map(len, self._attachments.values()))
            )
            fitted, too_large = namespaces.fit(found.rendering.config(), room)
            try:
                claim = await self._store(namespace, found.secret, fitted, bool(too_large))
            except KubeError as error:
                if not error.needs_telling:
                    raise
                claim, retry = Claim("False", "ConfigWriteFailed", str(error)), _RETRY_SECONDS
        elif found.secret and is_ours(found.secret):
            version = found.secret["metadata"]["resourceVersion"]
            await self._kube.delete(SECRET, namespace, CONFIG_SECRET, version)
            log.info("removed the config", namespace=namespace)

        kinds = {config.ServerConfig: MCP_SERVER, config.Agent: AGENT, config.Model: MODEL}
        agents = found.rendering.agents
        report = _Report(
            claim,
            frozenset((kinds[type(record)], record.name) for record in too_large),
            {each.entry.name: (found.versions[each.entry.name], each) for each in agents},
            frozenset(found.rendering.import_problems),
        )
        self._announce(namespace, report)
        for follower in self.followers:
            follower(key)
        if not (found.is_wanted or found.rendering.servers or found.rendering.models or agents):
            self._cluster.forget(self.loop, key)
            del self._reports[namespace]
        return retry

    def _read(self, namespace: str, lookup: Lookup) -> _Reading:
        body = lookup.get(NAMESPACE, "", namespace)
        has_sidecars = bool(self._cluster.mirrors[POD].names(namespace))
        versions = {
            metadata["name"]: (metadata["uid"], metadata["generation"])
            for metadata in (agent["metadata"] for agent in lookup.all(AGENT, namespace))
        }
        return _Reading(
            is_wanted=_is_labelled(body) or has_sidecars,
            secret=lookup.get(SECRET, namespace, CONFIG_SECRET),
            rendering=namespaces.render(namespace, lookup, self._platform),
            versions=versions,
        )

    async def _store(
        self, namespace: str, secret: Json | None, rendered: config.Config, was_cut: bool
    ) -> Claim | None:
        if secret and not is_ours(secret):
            return _NOT_OURS
        content = config.dumps(rendered)
        claim = _NEAR_LIMIT if was_cut or len(content) > namespaces.NEAR_BYTES else None
        files = {CONFIG_KEY: content, TASK_KEY: _task_key(secret), **self._attachments}
        data = {name: base64.b64encode(file).decode() for name, file in files.items()}
        if secret is None and not self._cluster.is_terminating(namespace):
            labels = {RENDERED_LABEL: "true", "app.kubernetes.io/managed-by": "pillion"}
            metadata = {"name": CONFIG_SECRET, "namespace": namespace, "labels": labels}
            await self._kube.create(SECRET, {"metadata": metadata, "data": data})
        elif secret and secret.get("data") != data:
            await self._kube.assign(SECRET, secret, {"/data": data})
        else:
            if namespace not in self._reports:
                self._nudges.resume(namespace, rendered)
            return claim
        log.info("rendered the config", namespace=namespace, revision=rendered.revision)
        self._nudges.request(namespace, rendered.revision)
        return claim

    def _announce(self, namespace: str, report: _Report) -> None:
        before = self._reports.get(namespace)
        self._reports[namespace] = report
        is_news = not before or (before.claim, before.too_large) != (report.claim, report.too_large)
        before = before or _Report()
        if is_news:
            for kind in (MCP_SERVER, MODEL):
                for name in self._cluster.mirrors[kind].names(namespace):
                    self.listeners[kind]((namespace, name))
        for name, agent in report.agents.items():
            if is_news or agent != before.agents.get(name):
                self.listeners[AGENT]((namespace, name))

        body = self._cluster.mirrors[NAMESPACE].get(("", namespace))
        if body and not self._cluster.is_terminating(namespace):
            about = Metadata(name=namespace, namespace=namespace, uid=body["metadata"]["uid"])
            warn = functools.partial(self._events.emit, NAMESPACE, about, warning=True)
            for problem in sorted(report.import_problems - before.import_problems):
                warn("ImportFailed", f"{IMPORT_ANNOTATION}: {problem}")
            if report.claim and report.claim != before.claim:
                warn(report.claim.reason, report.claim.message)


def _task_key(secret: Json | None) -> bytes:
    """Sidecars seal the ids of running tasks with this key, so it is made once and kept."""
    kept = base64.b64decode(((secret or {}).get("data") or {}).get(TASK_KEY, ""))
    return kept or secrets.token_hex(_TASK_KEY_BYTES // 2).encode()


def _is_labelled(namespace: Json | None) -> bool:
    mode = namespace and namespace["metadata"]["labels"][INJECT_LABEL]
    return mode in ("enabled", "opt-in")


def is_ours(secret: Json) -> bool:
    return bool((secret["metadata"].get("labels") or {}).get(RENDERED_LABEL) == "true")
