"""The ToolApprovals: writes by compare-and-swap, and a watched copy without the arguments.

The copy only says when to look and how much a pod has asked. What a sidecar is told, and what is
written, always rests on a fresh read.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pillion_controller.broker import metrics
from pillion_controller.broker.approvals import phases
from pillion_controller.machinery.events import Events
from pillion_controller.machinery.watching import Watch
from pillion_core import log
from pillion_kube.client.api import Conflict, Kube, KubeError
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import TOOL_APPROVAL, Json, Key, key_of
from pillion_kube.resources.tool_approval import HeldCall, ToolApproval, ToolApprovalStatus

Change = Callable[[ToolApproval, float], ToolApprovalStatus | None]

# A request has at most five steps, and each can be lost once to another writer.
_MAX_WRITES = 12


class Store:
    """Owns the watches, the copy, and the waiters for a change of each record."""

    wants_all = True

    def __init__(self, kube: Kube, events: Events, namespaces: Sequence[str]) -> None:
        self._kube, self._events = kube, events
        self._watches = {
            namespace: Watch(kube, TOOL_APPROVAL, namespace, self)
            for namespace in namespaces or [""]
        }
        self._records: dict[Key, ToolApproval] = {}
        self._by_pod: dict[str, set[Key]] = {}
        self._pending: Counter[str] = Counter()
        self._waiters: dict[Key, set[asyncio.Event]] = {}
        self.listeners: list[Callable[[Key], None]] = []
        self.is_closing = False

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches.values()))

    def is_ready(self) -> bool:
        """A listed namespace that was deleted has lost its Role, and must not stop the others."""
        return any(watch.synced.is_set() for watch in self._watches.values())

    def has_read(self, namespace: str) -> bool:
        return (self._watches.get("") or self._watches[namespace]).synced.is_set()

    def seen(self, key: Key) -> ToolApproval | None:
        return self._records.get(key)

    def seen_of(self, pod_uid: str) -> list[ToolApproval]:
        return [self._records[key] for key in self._by_pod.get(pod_uid, ())]

    @contextlib.contextmanager
    def changes(self, key: Key) -> Iterator[asyncio.Event]:
        """An event that is set when the record changes, or when this replica is about to exit."""
        changed = asyncio.Event()
        self._waiters.setdefault(key, set()).add(changed)
        try:
            yield changed
        finally:
            self._waiters[key].discard(changed)
            if not self._waiters[key]:
                del self._waiters[key]

    def release_waiters(self) -> None:
        self.is_closing = True
        for key in self._waiters:
            self._wake(key)

    async def create(self, key: Key, call: HeldCall) -> ToolApproval:
        """Raises Conflict if the name is taken."""
        metadata = {"namespace": key[0], "name": key[1]}
        draft = {"metadata": metadata, "spec": {"request": call.to_json()}}
        body = await self._kube.create(TOOL_APPROVAL, draft)
        # The pod's next request may come before the watch tells of this one, and must count it.
        if key not in self._records:
            self.put(body)
        record = ToolApproval.parse(body)
        self._announce(record)
        return record

    async def read(self, key: Key) -> ToolApproval | None:
        body = await self._kube.get(TOOL_APPROVAL, *key)
        return None if body is None else _parsed(body)

    async def advance(
        self, record: ToolApproval | None, change: Change = lambda record, now: None
    ) -> ToolApproval | None:
        """Writes what is due, then `change`, until neither has anything to add to the record.

        A write succeeds only on the version that it was worked out from. None if the record went.
        """
        for _ in range(_MAX_WRITES):
            if record is None:
                return None
            now = time.time()
            if (status := phases.due(record, now) or change(record, now)) is None:
                return record
            try:
                record = await self.write(record, status)
            except Conflict:
                fresh = await self.read(record.key)
                record = fresh if fresh and fresh.metadata.uid == record.metadata.uid else None
        raise Conflict("the ToolApproval keeps changing", 409)

    async def write(self, record: ToolApproval, status: ToolApprovalStatus) -> ToolApproval:
        """Raises Conflict unless the record is still as it was read."""
        version = {"resourceVersion": record.metadata.resource_version}
        patch = {"metadata": version, "status": status.to_json()}
        try:
            body = await self._kube.patch(TOOL_APPROVAL, *record.key, patch, "status")
        except KubeError as error:
            if error.status == 404:
                raise Conflict(str(error), 409) from None
            raise
        written = ToolApproval.parse(body)
        if written.phase != record.phase:
            self._announce(written)
        return written

    async def delete(self, record: ToolApproval) -> None:
        await self._kube.delete(TOOL_APPROVAL, *record.key, record.metadata.resource_version)

    def put(self, body: Json) -> None:
        slim = body["spec"] | {"request": body["spec"]["request"] | {"arguments": ""}}
        self._replace(key_of(body), _parsed(body | {"spec": slim}))

    def remove(self, key: Key) -> None:
        self._replace(key, None)

    def retain(self, namespace: str, keys: set[Key]) -> None:
        for key in self._records.keys() - keys:
            if namespace in ("", key[0]):
                self.remove(key)

    def _replace(self, key: Key, new: ToolApproval | None) -> None:
        if old := self._records.pop(key, None):
            self._pending[key[0]] -= old.phase == "Pending"
            self._by_pod[old.spec.request.pod_uid].discard(key)
            if not self._by_pod[old.spec.request.pod_uid]:
                del self._by_pod[old.spec.request.pod_uid]
        if new:
            self._records[key] = new
            self._pending[key[0]] += new.phase == "Pending"
            self._by_pod.setdefault(new.spec.request.pod_uid, set()).add(key)
        metrics.PENDING.labels(key[0]).set(self._pending[key[0]])
        if not self._pending[key[0]]:
            metrics.PENDING.remove(key[0])
            del self._pending[key[0]]
        self._wake(key)
        for listener in self.listeners:
            listener(key)

    def _wake(self, key: Key) -> None:
        for changed in self._waiters.get(key, ()):
            changed.set()

    def _announce(self, record: ToolApproval) -> None:
        """Only the replica whose write succeeded gets here. An Event holds no arguments."""
        metrics.APPROVALS.labels(record.phase).inc()
        call, decision = record.spec.request, record.spec.decision
        what = f'Pod {call.pod} calls "{call.tool}" of server {call.server}'
        if record.phase == "Pending":
            namespace, name = record.key
            reason = "ApprovalRequested"
            message = f"{what}, and waits; see `pillion approvals show {name} -n {namespace}`"
        else:
            by = f" (decided by {decision.by})" if decision else ""
            reason, message = record.phase, f"{what}. {record.status.message}{by}"
        warning = record.phase in ("Pending", "TimedOut", "Lapsed")
        self._events.emit(TOOL_APPROVAL, record.metadata, reason, message, warning)


def _parsed(body: Json) -> ToolApproval | None:
    """A record that is being deleted, or cannot be read, permits nothing."""
    if "deletionTimestamp" in body["metadata"]:
        return None
    try:
        return ToolApproval.parse(body)
    except InvalidError as error:
        log.warning("cannot read a ToolApproval", object="/".join(key_of(body)), error=str(error))
        return None
