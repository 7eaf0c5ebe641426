"""The Model loops: one resolves each Model and writes its status, the other probes it."""

import asyncio
import functools
from dataclasses import dataclass
from urllib.parse import urlsplit

from pillion_controller.machinery.events import Events
from pillion_controller.machinery.live import Cluster, is_deleted
from pillion_controller.machinery.loop import Loop
from pillion_controller.probing.hooks import Context
from pillion_controller.probing.models import probe
from pillion_controller.probing.probes import pause
from pillion_controller.probing.services import Services
from pillion_controller.reconcilers.configs import Configs
from pillion_controller.render import models
from pillion_core import config
from pillion_kube.resources.base import Metadata
from pillion_kube.resources.conditions import Claim, Claims, with_claims
from pillion_kube.resources.kinds import MODEL, Key
from pillion_kube.resources.model import MODEL_AVAILABLE, ModelResource, ModelStatus
from pillion_kube.resources.parts.duration import seconds

# Providers can hang, and must not keep each other from being probed.
_CONCURRENT_PROBES = 256
_INITIALIZING = Claim("Unknown", "Initializing", "The provider has not been probed yet")


@dataclass
class _Subject:
    """One version of a Model that is being polled, and what its last probe found."""

    target: config.Model
    interval: float
    claim: Claim | None = None
    failures: int = 0
    attempt: asyncio.Task[Claim] | None = None


class Models:
    """The two loops over Models, and what each is being probed with."""

    def __init__(
        self, cluster: Cluster, configs: Configs, events: Events, context: Context
    ) -> None:
        self._cluster, self._configs, self._events = cluster, configs, events
        self._guard, self._services = context.guard, Services(context)
        self._statuses = Loop("models", self._reconcile)
        self._probes = Loop("model-probes", self._probe, _CONCURRENT_PROBES)
        self.loops = self._statuses, self._probes
        self._subjects: dict[Key, _Subject] = {}
        cluster.mirrors[MODEL].listeners.append(lambda key, old, new: self._statuses.add(key))
        configs.listeners[MODEL] = self._statuses.add

    async def _reconcile(self, key: Key) -> None:
        body = self._cluster.mirrors[MODEL].get(key)
        if body is None or is_deleted(body) or self._cluster.is_terminating(key[0]):
            self._cluster.forget(self._statuses, key)
            self._stop(key)
            return
        found = await self._cluster.read(self._statuses, key, functools.partial(models.model, body))
        claim: Claim | None
        if found.failure:
            self._stop(key)
            claim = Claim("False", *found.failure)
        else:
            interval = seconds(ModelResource.parse(body).spec.poll_interval)
            claim = self._latest(key, found.entry, interval)
        metadata = Metadata.model_validate(body["metadata"])
        before = ModelStatus.model_validate(body.get("status") or {})
        # Until a changed Model has been probed, its condition stays, with the old generation.
        claims: Claims = {}
        if claim or not before.conditions:
            claims[MODEL_AVAILABLE] = claim or _INITIALIZING
        claims |= self._configs.claims(MODEL, key)
        after = ModelStatus(
            resolved_address=_shown_address(found.entry),
            conditions=with_claims(before.conditions, claims, metadata.generation),
        )
        if after.to_json() != before.to_json():
            await self._cluster.kube.assign(MODEL, body, {"/status": after.to_json()}, "status")
            self._events.transitions(MODEL, metadata, before.conditions, after.conditions)

    def _latest(self, key: Key, target: config.Model, interval: float) -> Claim | None:
        """Keeps the Model probed. None until there is a finding for this very target."""
        subject = self._subjects.get(key)
        if subject is None or (subject.target, subject.interval) != (target, interval):
            self._stop(key)
            subject = self._subjects[key] = _Subject(target, interval)
            self._probes.add(key)
        return subject.claim

    def _stop(self, key: Key) -> None:
        if (subject := self._subjects.pop(key, None)) and subject.attempt:
            subject.attempt.cancel()

    async def _probe(self, key: Key) -> float | None:
        if (subject := self._subjects.get(key)) is None:
            return None
        explain = functools.partial(self._services.explain, key[0], subject.target)
        # In a task of its own, so that a corrected Model need not wait for a probe that hangs.
        async with asyncio.TaskGroup() as tasks:
            attempt = subject.attempt = tasks.create_task(
                probe(subject.target, self._guard, explain)
            )
        if attempt.cancelled():
            return None
        claim = attempt.result()
        subject.failures = subject.failures + 1 if claim.status == "False" else 0
        if claim != subject.claim:
            subject.claim = claim
            self._statuses.add(key)
        return pause(subject.interval, subject.failures)


def _shown_address(entry: config.Model) -> str | None:
    """The query is left out, since a gateway may take its key there."""
    if entry.secret_url:
        return "<redacted>"
    return urlsplit(entry.url)._replace(query="", fragment="").geturl() or None
