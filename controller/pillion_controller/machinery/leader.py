"""A Lease picks the one replica that writes.

A holder stops work once it has failed to renew for `_GIVE_UP` seconds. Others take over only after
they have seen no renewal for `_DURATION` seconds on their own clock, so clocks need not agree.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime

from pillion_core import log
from pillion_kube.client.api import Conflict, Kube, KubeError
from pillion_kube.resources.kinds import LEASE, Json

NAME = "pillion-controller"
_DURATION = 15
_GIVE_UP = 10.0
_RETRY = 2.0
_REQUEST_SECONDS = 4.0


class Election:
    """This replica's view of the Lease, and its attempts to hold it."""

    def __init__(self, kube: Kube, namespace: str, identity: str) -> None:
        self._kube, self._namespace, self._identity = kube, namespace, identity
        self._seen: Json | None = None
        self._seen_at = 0.0

    @property
    def is_standing_by(self) -> bool:
        """Whether it has seen that another replica leads."""
        return self._holder() not in ("", self._identity)

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, and cancels it when it does not."""
        try:
            while True:
                while (claimed := await self._claim()) is None:
                    await asyncio.sleep(_RETRY)
                log.info("leading", identity=self._identity)
                async with asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(lead())
                    await self._hold(claimed)
                    log.warning("lost the Lease, so standing by")
                    work.cancel()
        finally:
            await self._release()

    async def _hold(self, renewed: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(renewed + _GIVE_UP) as deadline:
                while self._holder() == self._identity:
                    await asyncio.sleep(_RETRY)
                    if claimed := await self._claim():
                        deadline.reschedule(claimed + _GIVE_UP)

    async def _claim(self) -> float | None:
        """Takes or renews the Lease, and returns the time from which that counts."""
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                self._observe(await self._kube.get(LEASE, self._namespace, NAME))
                is_fresh = time.monotonic() - self._seen_at < _DURATION
                if self.is_standing_by and is_fresh:
                    return None
                await self._write(self._identity)
                return started
        except Conflict:
            return None
        except (KubeError, TimeoutError) as error:
            log.warning("cannot claim the Lease", error=str(error) or "no answer in time")
            return None

    async def _release(self) -> None:
        if self._holder() == self._identity:
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_REQUEST_SECONDS):
                    # Read it again, since a cancelled renewal may have changed its version.
                    self._observe(await self._kube.get(LEASE, self._namespace, NAME))
                    if self._holder() == self._identity:
                        await self._write("")

    async def _write(self, holder: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = self._seen or {"metadata": {"name": NAME, "namespace": self._namespace}}
        spec = {**lease.get("spec", {}), "leaseDurationSeconds": _DURATION, "renewTime": now}
        if holder and holder != self._holder():
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        write = self._kube.replace if self._seen else self._kube.create
        self._observe(await write(LEASE, {**lease, "spec": {**spec, "holderIdentity": holder}}))

    def _observe(self, lease: Json | None) -> None:
        if lease != self._seen:
            self._seen, self._seen_at = lease, time.monotonic()

    def _holder(self) -> str:
        return str((self._seen or {}).get("spec", {}).get("holderIdentity") or "")
