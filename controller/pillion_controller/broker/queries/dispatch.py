"""Gives each queued Query to one pod that selects its target."""

import asyncio
import contextlib
import functools
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping

from pillion_controller.broker import pods
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.queries.board import Board
from pillion_controller.broker.queries.leases import holds
from pillion_controller.broker.refusal import Refused
from pillion_controller.queries import phases, records
from pillion_core import query_api
from pillion_core.conventions import AGENTS_ANNOTATION
from pillion_core.query_api import Take
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.query import Query, QueryStatus, Run

_Selects = Callable[[str, str], bool]


class Dispatch:
    """Owns the lines of waiting pods, and keeps them from trying the same Query."""

    def __init__(self, kube: Kube, board: Board) -> None:
        self._kube, self._board = kube, board
        self._claiming: set[Key] = set()
        # Requests that would take the same Queries stand in one line. Only its first one watches
        # the queue, so that a new Query does not wake every idle executor.
        self._lines = weakref.WeakValueDictionary[tuple[str | None, ...], asyncio.Lock]()

    async def take(
        self, pod: Pod, take: Take, has_left: Callable[[], Awaitable[bool]]
    ) -> Query | None:
        """A Query that the pod now holds, with its sealed plan."""
        if not self._board.has_read(pod.namespace):
            raise Refused("unavailable", "the broker has not yet read this namespace's Queries")
        until = time.monotonic() + take.wait
        flags = await pods.sidecar_flags(self._kube, pod)
        selects = _selection(pod, flags)
        if earlier := await self._earlier(pod, take):
            return earlier
        wish = pod.namespace, take.revision, flags.get("--agents"), flags.get("--models")
        line, has_waited = self._lines.setdefault(wish, asyncio.Lock()), False
        with contextlib.suppress(TimeoutError):
            while not await has_left():
                query, _ = self._next(pod, take, selects)
                if query is None:
                    if (left := until - time.monotonic()) <= 0 or self._board.is_closing:
                        break
                    async with asyncio.timeout(left), line:
                        await self._await_offer(pod, take, selects)
                    has_waited = True
                elif claimed := await self._claim(pod, take, selects, query, has_waited):
                    return claimed
        return None

    async def _await_offer(self, pod: Pod, take: Take, selects: _Selects) -> None:
        """Returns when a Query is on offer, or this replica is about to exit."""
        while not self._board.is_closing:
            with self._board.changes([(pod.namespace, "")]) as changed:
                query, pause = self._next(pod, take, selects)
                if query:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await changed.wait()

    async def _earlier(self, pod: Pod, take: Take) -> Query | None:
        """What this very request got before, in an answer that was lost."""
        held = (key for key, query in self._board.held.items() if holds(query, pod, take.id))
        key = next(held, None)
        query = await records.read(self._kube, key) if key else None
        return query if holds(query, pod, take.id) else None

    def _next(self, pod: Pod, take: Take, selects: _Selects) -> tuple[Query | None, float]:
        """The oldest Query that is on offer, or else the seconds until one may be."""
        now, pause = time.time(), float(take.wait)
        for query in self._board.queued(pod.namespace):
            if query.key not in self._claiming and _suits(query, take, selects):
                if (early := query.status.pillion.not_before - now) <= 0:
                    return query, 0
                pause = min(pause, early)
        return None, pause

    async def _claim(
        self, pod: Pod, take: Take, selects: _Selects, query: Query, has_waited: bool
    ) -> Query | None:
        def change(latest: Query, now: float) -> QueryStatus | None:
            if not _suits(latest, take, selects) or now < latest.status.pillion.not_before:
                return None
            run = Run(pod=pod.name, pod_uid=pod.uid, lease=take.id, started_at=now, renewed_at=now)
            return phases.taken(latest, run)

        self._claiming.add(query.key)
        try:
            if has_waited:
                # The pod may have begun to stop meanwhile.
                await pods.sidecar_flags(self._kube, pod)
            latest = await records.advance(self._kube, query, change)
            self._board.strike(query)
        finally:
            self._claiming.remove(query.key)
            self._board.wake((pod.namespace, ""))
        return latest if holds(latest, pod, take.id) else None


def _selection(pod: Pod, flags: Mapping[str, str]) -> _Selects:
    if not (agents := flags.get("--agents")):
        raise Refused(
            "forbidden",
            f"pod {pod.namespace}/{pod.name} runs no Queries; annotate it {AGENTS_ANNOTATION}",
        )
    return functools.cache(functools.partial(query_api.selects, agents, flags.get("--models", "")))


def _suits(query: Query, take: Take, selects: _Selects) -> bool:
    """An edited Query waits until the controller has resolved it again."""
    plan, target = query.status.pillion.plan, query.status.pillion.target
    if query.phase != "queued" or plan is None or target is None:
        return False
    is_current = (plan.generation, plan.revision) == (query.metadata.generation, take.revision)
    return is_current and selects(target.type, target.name)
