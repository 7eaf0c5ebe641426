"""The four things that a pod can do with its own requests: open, wait, claim and withdraw."""

import asyncio
import contextlib
import functools
import re
import time
import weakref
from collections.abc import Awaitable, Callable

from pillion_controller.broker import pods
from pillion_controller.broker.approvals import drafts, phases
from pillion_controller.broker.approvals.store import Store
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.user import User
from pillion_core.broker_api import Request
from pillion_kube.client.api import Conflict, Kube
from pillion_kube.resources.base import NAMESPACE_PATTERN
from pillion_kube.resources.tool_approval import HeldCall, ToolApproval, seconds_of

NEW_PER_MINUTE = 30
_MAX_NAMES_TRIED = 10

# From a JWT to its user.
Verify = Callable[[str], Awaitable[User]]


class Desk:
    """Holds each pod to its own requests and to its limits."""

    def __init__(self, kube: Kube, store: Store, verify: Verify, max_open: int) -> None:
        self._kube, self._store, self._verify, self._max_open = kube, store, verify, max_open
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def open(self, pod: Pod, request: Request) -> ToolApproval:
        if not self._store.has_read(pod.namespace):
            raise Refused("unavailable", "the broker has not yet read this namespace's requests")
        flags = await pods.sidecar_flags(self._kube, pod)
        published = await pods.published(self._kube, pod.namespace)
        if not published.has(request.server, flags):
            raise pods.not_selected(pod, request.server)
        agent = published.agent_of(request.agent, flags)
        user = (await self._verify(request.user)).name if request.user else None
        # One at a time for each pod, so that only another replica can take it past a limit.
        async with self._turns.setdefault(pod.uid, asyncio.Lock()):
            call = drafts.held_call(pod, agent, request, time.time(), user)
            earlier = self._store.seen_of(pod.uid)
            equal = [each for each in earlier if each.spec.request.fingerprint == call.fingerprint]
            for each in equal:
                if each.is_open and (joined := await self._join(pod, each.metadata.name, call)):
                    return joined
            self._check_limits(pod)
            return await self._create(pod, call, len(equal))

    async def wait(self, pod: Pod, name: str, seconds: float) -> ToolApproval:
        until = time.monotonic() + seconds
        while True:
            with self._store.changes((pod.namespace, name)) as changed:
                record = _found(await self._store.advance(await self._own(pod, name)))
                left = until - time.monotonic()
                if record.phase != "Pending" or left <= 0 or self._store.is_closing:
                    return record
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, phases.ends_at(record) - time.time())):
                        await changed.wait()

    async def claim(self, pod: Pod, name: str, claim_id: str) -> ToolApproval:
        own = await self._own(pod, name)
        # A deleted pod's token stays valid for a while.
        await pods.sidecar_flags(self._kube, pod)
        record = _found(await self._store.advance(own, functools.partial(phases.claimed, claim_id)))
        if phases.is_claimed_by(claim_id, record):
            return record
        cause = "another call has used it" if record.phase == "Used" else f"it is {record.phase}"
        raise Refused(
            "not-claimable", f"ToolApproval {name} permits no call: {cause}", record.phase
        )

    async def withdraw(self, pod: Pod, name: str) -> ToolApproval:
        cancel = functools.partial(phases.cancelled, phases.WITHDRAWN)
        return _found(await self._store.advance(await self._own(pod, name), cancel))

    async def _own(self, pod: Pod, name: str) -> ToolApproval:
        """Another pod's request gets the same answer as one that does not exist."""
        is_name = len(name) <= 63 and re.fullmatch(NAMESPACE_PATTERN, name)
        record = await self._store.read((pod.namespace, name)) if is_name else None
        return _found(record if record and record.spec.request.pod_uid == pod.uid else None)

    async def _join(self, pod: Pod, name: str, call: HeldCall) -> ToolApproval | None:
        record = await self._store.read((pod.namespace, name))
        # What the approver is shown is compared too, so nothing rests on the fingerprint alone.
        if record and record.spec.request.model_copy(update={"deadline": call.deadline}) == call:
            record = await self._store.advance(record)
            return record if record and record.is_open else None
        return None

    async def _create(self, pod: Pod, call: HeldCall, first: int) -> ToolApproval:
        for number in range(first, first + _MAX_NAMES_TRIED):
            name = drafts.name(call, number, time.time())
            try:
                return await self._store.create((pod.namespace, name), call)
            except Conflict:
                if joined := await self._join(pod, name, call):
                    return joined
        raise Refused("unavailable", "the broker is behind the API server")

    def _check_limits(self, pod: Pod) -> None:
        """Both are counted from the records, so they hold across replicas and restarts."""
        records, now = self._store.seen_of(pod.uid), time.time()
        if sum(record.is_open for record in records) >= self._max_open:
            raise Refused(
                "too-many-open",
                f"the pod already has {self._max_open} calls waiting for approval; "
                "wait until one is decided",
            )
        ages = (now - seconds_of(record.metadata.creation_timestamp) for record in records)
        if sum(age < 60 for age in ages) >= NEW_PER_MINUTE:
            raise Refused(
                "too-many-open",
                f"the pod has asked for {NEW_PER_MINUTE} approvals in a minute; wait a minute",
            )


def _found(record: ToolApproval | None) -> ToolApproval:
    if record is None:
        raise Refused("not-found", "the pod has no such ToolApproval; it may have been deleted")
    return record
