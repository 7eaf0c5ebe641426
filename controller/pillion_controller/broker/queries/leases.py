"""What a pod can do with the Queries that it holds, and what becomes of a lease that runs out.

A pod that is being deleted may still finish its runs, so only its token and its lease are checked.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from pillion_controller.broker import metrics
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.queries.board import Board
from pillion_controller.machinery.loop import Loop
from pillion_controller.queries import phases, records
from pillion_core.query_api import Lease, Lost, Progress, Renew, Settle, Standing, Write
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.query import Query, QueryStatus, Run

_Step = Callable[[Query, Run, float], QueryStatus | None]


def holds(query: Query | None, pod: Pod, lease_id: str) -> bool:
    run = phases.run_of(query) if query else None
    return run is not None and (run.pod_uid, run.lease) == (pod.uid, lease_id)


class Leases:
    """The holders' requests, and since when this replica has seen each lease unchanged.

    Every replica ends leases, each by its own clock. So clocks need not agree, and the time in
    which no broker ran counts against nobody.
    """

    def __init__(self, kube: Kube, board: Board, seconds: float) -> None:
        self._kube, self._board, self.seconds = kube, board, seconds
        self._seen: dict[Key, tuple[Run, float]] = {}
        self._loop = Loop("leases", self._tend)
        board.listeners.append(self._loop.add)

    async def run(self) -> None:
        await self._loop.run()

    async def renew(self, pod: Pod, renew: Renew) -> Standing:
        interval = self.seconds / 4

        def if_due(query: Query, run: Run, now: float) -> QueryStatus | None:
            # The last renewal may bear the time of a replica whose clock is ahead.
            is_due = abs(now - run.renewed_at) >= interval
            return phases.renewed(query, run, now) if is_due else None

        until, step = time.monotonic() + min(renew.wait, interval), if_due
        leases = set(renew.leases)
        while True:
            with self._board.changes((pod.namespace, each.query) for each in leases) as changed:
                found = await asyncio.gather(*(self._apply(pod, each, step) for each in leases))
                lost = tuple(filter(None, found))
                if lost or (left := until - time.monotonic()) <= 0 or self._board.is_closing:
                    return Standing(lost)
                # Only a request's arrival shows that its sidecar lives.
                step = _nothing
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), left)

    async def write(self, pod: Pod, write: Write) -> Standing:
        def note(query: Query, run: Run, now: float) -> QueryStatus:
            # A repeat writes too, so that no call is permitted by a copy that is out of date.
            return phases.with_write(query, run, write.tool, now)

        return _standing(await self._apply(pod, write.lease, note))

    async def progress(self, pod: Pod, progress: Progress) -> Standing:
        def show(query: Query, run: Run, now: float) -> QueryStatus:
            return phases.progressed(query, run, progress, now)

        return _standing(await self._apply(pod, progress.lease, show))

    async def settle(self, pod: Pod, settle: Settle) -> Standing:
        def end(query: Query, run: Run, now: float) -> QueryStatus:
            return phases.settled(query, run, settle, now)

        query = await self._advance(pod, settle.lease, end)
        run = query.status.pillion.run if query else None
        if run and run.settled and (run.pod_uid, run.lease) == (pod.uid, settle.lease.id):
            return Standing()
        return _standing(_lost(query, pod, settle.lease))

    async def _apply(self, pod: Pod, lease: Lease, step: _Step) -> Lost | None:
        query = await self._advance(pod, lease, step)
        return None if holds(query, pod, lease.id) else _lost(query, pod, lease)

    async def _advance(self, pod: Pod, lease: Lease, step: _Step) -> Query | None:
        def change(latest: Query, now: float) -> QueryStatus | None:
            run = phases.run_of(latest)
            return step(latest, run, now) if run and holds(latest, pod, lease.id) else None

        key = pod.namespace, lease.query
        query = self._board.held.get(key)
        # The copy may not yet show a lease that another replica gave.
        if not holds(query, pod, lease.id):
            query = await records.read(self._kube, key)
        if not holds(query, pod, lease.id):
            return query
        return await records.advance(self._kube, query, change)

    async def _tend(self, key: Key) -> float | None:
        query, now = self._board.held.get(key), time.monotonic()
        if query is None or (run := phases.run_of(query)) is None:
            self._seen.pop(key, None)
            return None
        seen, since = self._seen.get(key, (None, now))
        since = since if seen == run else now
        self._seen[key] = run, since
        if (left := since + self.seconds - now) > 0:
            return left

        def expire(latest: Query, now: float) -> QueryStatus | None:
            cause = f"pod {run.pod} stopped responding"
            return (
                phases.abandoned(latest, run, cause, now) if phases.run_of(latest) == run else None
            )

        try:
            latest = await records.advance(self._kube, query, expire)
        except KubeError:
            # Renewals cannot have been written either, so the holder gets its time again.
            del self._seen[key]
            raise
        if latest and latest.status.pillion.run == run:
            metrics.LEASES_EXPIRED.inc()
        return None


def _nothing(query: Query, run: Run, now: float) -> None:
    return None


def _standing(lost: Lost | None) -> Standing:
    return Standing((lost,) if lost else ())


def _lost(query: Query | None, pod: Pod, lease: Lease) -> Lost:
    """Says nothing of a Query that the pod did not run last, not even that it exists."""
    run = query.status.pillion.run if query else None
    if query and run and (run.pod_uid, run.lease) == (pod.uid, lease.id):
        completed = query.status.completed
        return Lost(lease, completed.message if completed else "")
    return Lost(lease, "The Query was deleted, or went to another executor")
