"""What happens to requests with no sidecar asking: they time out, lose their pod and are deleted.

Every replica does all of it, with no leader. Of two that write the same step, one succeeds.
"""

import asyncio
import functools
import time

from pillion_controller.broker import pods
from pillion_controller.broker.approvals import phases
from pillion_controller.broker.approvals.store import Store
from pillion_controller.broker.identity import Pod
from pillion_controller.machinery.loop import Loop
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.tool_approval import ToolApproval, seconds_of

# Asking for the few pods that wait takes fewer rights, and less memory, than watching all pods.
POD_CHECK_SECONDS = 5.0
# A pod can make records far faster than people can decide them.
MAX_UNDECIDED_KEPT = 100
# A record outlives the minute that its name spells, so that the name is never used again.
_NAME_SECONDS = 120


def surplus(records: list[ToolApproval]) -> list[ToolApproval]:
    """Those of one pod's records that go early. One that a person decided is never among them."""
    undecided = [each for each in records if not each.is_open and each.spec.decision is None]
    # A call that was sent with no decision is worth more on record than one that was not sent.
    undecided.sort(key=lambda each: (_was_sent(each), each.metadata.creation_timestamp))
    return undecided[:-MAX_UNDECIDED_KEPT]


def _was_sent(record: ToolApproval) -> bool:
    return record.phase == "TimedOut" and record.spec.request.on_timeout == "proceed"


class Upkeep:
    """The loop over all records, and the waiting pods that were just seen to run."""

    def __init__(self, kube: Kube, store: Store, retention: float) -> None:
        self._kube, self._store, self._retention = kube, store, retention
        self._alive: set[str] = set()
        self._loop = Loop("approvals", self._tend)
        store.listeners.append(self._loop.add)

    async def run(self) -> None:
        await self._loop.run()

    async def _tend(self, key: Key) -> float | None:
        if (record := self._store.seen(key)) is None:
            return None
        if not record.is_open:
            return await self._expire(record)
        if await self._has_pod(record):
            record = await self._store.advance(record)
        else:
            cancel = functools.partial(phases.cancelled, phases.POD_ENDED)
            record = await self._store.advance(record, cancel)
        if record is None:
            self._store.remove(key)
            return None
        return min(POD_CHECK_SECONDS, max(phases.ends_at(record) - time.time(), 0.1))

    async def _has_pod(self, record: ToolApproval) -> bool:
        call = record.spec.request
        if call.pod_uid in self._alive:
            return True
        pod = Pod(record.metadata.namespace, call.pod, call.pod_uid, call.service_account)
        if await pods.find(self._kube, pod) is None:
            return False
        self._alive.add(call.pod_uid)
        loop = asyncio.get_running_loop()
        loop.call_later(POD_CHECK_SECONDS - 1, self._alive.discard, call.pod_uid)
        return True

    async def _expire(self, record: ToolApproval) -> float | None:
        ended = seconds_of(record.status.ended_at or record.spec.request.deadline)
        if (left := ended + self._retention - time.time()) <= 0:
            await self._store.delete(record)
            return None
        if record.spec.decision:
            return left
        for each in surplus(self._store.seen_of(record.spec.request.pod_uid)):
            if time.time() - seconds_of(each.metadata.creation_timestamp) > _NAME_SECONDS:
                await self._store.delete(each)
        return left
