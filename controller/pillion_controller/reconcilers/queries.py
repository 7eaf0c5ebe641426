"""The Query loop: resolves and queues each one, ends those that cannot go on, deletes old ones.

A queued Query is resolved again whenever the namespace's config or one of its own sources changes.
"""

import functools
import time

from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.machinery.mirror import Mirror, without_bulk
from pillion_controller.machinery.watching import Watch
from pillion_controller.queries import phases, plan, records
from pillion_controller.queries.problems import CannotRun, Provisioning
from pillion_controller.reconcilers.renderings import Renderings
from pillion_controller.render.identity import Platform
from pillion_core import query_api, query_seal
from pillion_core.conventions import AGENTS_ANNOTATION, INJECT_LABEL
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import POD, QUERY, Json, Key
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.query import (
    FINAL_PHASES,
    HELD_PHASES,
    Query,
    QueryStatus,
    SealedPlan,
    Target,
)

# Objects that are applied together arrive in any order, so a missing one is waited for.
GRACE_SECONDS = 30.0
_RETRY_SECONDS = 2.0
_NO_BROKER = (
    "Queries need the broker, and this installation has none. Run `helm upgrade` with "
    "`--reset-then-reuse-values --set broker.enabled=true`, then restart the executors"
)


class Queries:
    """Owns the mirror of Queries, and knows which of them wait and which pods could run them."""

    def __init__(self, cluster: Cluster, platform: Platform) -> None:
        self._cluster, self._kube, self._has_broker = cluster, cluster.kube, platform.has_broker
        self._renderings = Renderings(cluster, platform, self._look_again)
        self._loop = Loop("queries", self._reconcile, concurrency=16)
        self._mirror = Mirror(_trim)
        self._mirror.listeners.append(lambda key, old, new: self._loop.add(key))
        # Those that have not started, each with the time since when a reference is missing.
        self._waiting: dict[Key, float | None] = {}
        self._executors: dict[Key, list[str]] = {}
        cluster.mirrors[POD].listeners.append(self._pod_changed)
        # Nothing else waits for these watches, so tools are served whatever becomes of Queries.
        watches = (Watch(self._kube, QUERY, n, self._mirror) for n in cluster.namespaces or [""])
        self.work = [self._loop.run, self._renderings.loop.run, *(each.run for each in watches)]

    def _pod_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        before, runs = self._executors.pop(key, None), (new or {}).get("runs")
        if runs:
            self._executors[key] = runs
        if runs != before:
            self._look_again(key[0])

    def _look_again(self, namespace: str) -> None:
        for key in self._waiting:
            if key[0] == namespace:
                self._loop.add(key)

    async def _reconcile(self, key: Key) -> float | None:
        body = self._mirror.get(key)
        query, now, retry = records.parsed(body), time.time(), None
        if not (query and phases.is_waiting(query)):
            self._waiting.pop(key, None)
            self._cluster.forget(self._loop, key)
        if body is None or query is None:
            return None
        status = phases.due(query, now)
        if status is None and phases.is_waiting(query):
            status, retry = await self._admit(query, body)
        elif status is None and (run := phases.run_of(query)) and not self._has_broker:
            status = phases.abandoned(query, run, "the broker was turned off", now)
        if status and status != query.status:
            query = await records.write(self._kube, query, status)
        if (end := phases.ends_at(query)) is None:
            return None
        if (left := end - time.time()) <= 0 and query.phase in FINAL_PHASES:
            await self._kube.delete(QUERY, *key, query.metadata.resource_version)
            return None
        return max(min(left, retry or left), 0)

    async def _admit(self, query: Query, body: Json) -> tuple[QueryStatus | None, float | None]:
        """The status of a Query that has not started, and the seconds until another look."""
        since = self._waiting.get(query.key) or time.monotonic()
        self._waiting[query.key] = None
        try:
            return await self._queue(Query.parse(body))
        except (CannotRun, InvalidError) as error:
            return phases.failed(query, str(error), time.time()), None
        except Provisioning as error:
            return phases.unready(query, "provisioning", "TargetNotReady", str(error)), None
        except Unresolved as error:
            self._waiting[query.key] = since
            if time.monotonic() - since >= GRACE_SECONDS:
                return phases.failed(query, str(error), time.time()), None
            return phases.unready(query, "pending", "QueryNotStarted", str(error)), _RETRY_SECONDS

    async def _queue(self, query: Query) -> tuple[QueryStatus | None, float | None]:
        plan.check(query.spec)
        if not self._has_broker:
            return phases.unready(query, "pending", "NoBroker", _NO_BROKER), None
        namespace = query.metadata.namespace
        target = query.spec.target or await self._selected(query)
        current = await self._renderings.get(namespace)
        if (lag := current.expected_by - time.monotonic()) > 0:
            return None, lag
        resolve = functools.partial(plan.resolve, query, target, current.rendering)
        resolved = await self._cluster.read(self._loop, query.key, resolve)
        if current.key is None:
            message = (
                f"{_no_executor(target)}. The namespace needs the label {INJECT_LABEL}=enabled"
            )
            return phases.unready(query, "pending", "NoExecutor", message), None
        sealed = SealedPlan(
            generation=query.metadata.generation,
            revision=current.revision,
            sealed=query_seal.seal(resolved, current.key, query.metadata.uid),
        )
        has_executor = any(
            key[0] == namespace and query_api.selects(agents, models, target.type, target.name)
            for key, (agents, models) in self._executors.items()
        )
        lack = None if has_executor else _no_executor(target)
        return phases.queued(query, lack, target=target, plan=sealed), None

    async def _selected(self, query: Query) -> Target:
        kept = query.status.pillion
        if kept.target and kept.plan and kept.plan.generation == query.metadata.generation:
            return kept.target
        for type, kind in plan.KINDS.items():
            # The mirror of Tools has no labels.
            pages = self._kube.pages(kind, query.metadata.namespace, {}, metadata_only=True)
            bodies = [body async for page in pages for body in page.get("items") or []]
            if target := plan.first_match(query.spec, type, bodies):
                return target
        raise Unresolved(plan.NO_MATCH)


def _no_executor(target: Target) -> str:
    value = target.name if target.type == "agent" else query_api.EVERY
    return (
        f"No executor runs {target}. Start a pod in this namespace that runs "
        f'`pillion agent --queries`, with the annotation {AGENTS_ANNOTATION}: "{value}"'
    )


def _trim(body: Json) -> Json:
    """Only a Query that has not started needs its question, and none needs its answer."""
    phase = (body.get("status") or {}).get("phase")
    return records.outline(body) if phase in (*HELD_PHASES, *FINAL_PHASES) else without_bulk(body)
