"""The sidecar's requests to the broker about Queries, and the renewal of the leases it holds."""

import asyncio
import secrets
from collections.abc import Callable

from pillion_core import log, query_api
from pillion_core.background import spawn
from pillion_core.query_api import Assignment, Lease, Renew, Settle, Standing, Take, Taken
from pillion_runtime.proxy.broker import ANSWER_SECONDS, Broker, BrokerFailed

# A short run ends before its lease needs renewing, and so costs the broker no request for that.
_GATHER_SECONDS = 0.25
_PAUSE_SECONDS = 1.0
# A replica that is this late with its answer is given up, while there is time to ask another.
_SLACK_SECONDS = 5.0


class Leases:
    """Owns the leases that the pod holds, and the one long poll that keeps them all."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._url = broker.url / query_api.PATH.lstrip("/")
        self._held: dict[Lease, Callable[[str], None]] = {}
        self._seconds = 0.0
        self._gained = asyncio.Event()
        self._keeping: asyncio.Task[None] | None = None

    async def take(self, revision: str, wait: float) -> Assignment | None:
        identifier = secrets.token_urlsafe(16)
        try:
            return await self._take(Take(identifier, revision, wait))
        except asyncio.CancelledError:
            spawn(self._return_stray(identifier))
            raise

    async def tell(self, path: str, message: object) -> str | None:
        """None if the broker took the message. Otherwise, why the pod has lost the lease."""
        standing = await self._broker.ask("POST", self._url / path, message, Standing)
        return self._lose(standing)

    def keep(self, assignment: Assignment, on_lost: Callable[[str], None]) -> None:
        self._held[assignment.lease], self._seconds = on_lost, assignment.lease_seconds
        self._gained.set()
        if self._keeping is None or self._keeping.done():
            self._keeping = spawn(self._keep())

    def release(self, lease: Lease) -> None:
        self._held.pop(lease, None)

    async def _take(self, request: Take) -> Assignment | None:
        seconds = request.wait + ANSWER_SECONDS
        taken = await self._broker.ask("POST", self._url / "take", request, Taken, seconds=seconds)
        return taken.assignment

    async def _return_stray(self, identifier: str) -> None:
        """A Query may go to a request just as that is given up, and would wait out a whole lease.

        A repeat gets that Query again, and with no revision it gets no other.
        """
        await asyncio.sleep(_PAUSE_SECONDS)
        if stray := await self._take(Take(identifier, "")):
            await self.tell("settle", Settle(stray.lease, "handed-back"))

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            if not self._held:
                return
            self._gained.clear()
            renewing, gaining = spawn(self._renew()), spawn(self._gained.wait())
            try:
                await asyncio.wait([renewing, gaining], return_when=asyncio.FIRST_COMPLETED)
                # Even when Queries come without a pause, each request has time to reach the broker.
                await asyncio.wait([renewing], timeout=_PAUSE_SECONDS)
            finally:
                renewing.cancel()
                gaining.cancel()

    async def _renew(self) -> None:
        wait = min(self._seconds / 4, ANSWER_SECONDS)
        request = Renew(tuple(self._held), wait)
        try:
            standing = await self._broker.ask(
                "POST",
                self._url / "renew",
                request,
                Standing,
                patience=0,
                seconds=wait + _SLACK_SECONDS,
            )
        except BrokerFailed as error:
            # The runs go on, since none can write without the broker's word.
            log.warning("the leases of Queries were not renewed", reason=str(error))
            await asyncio.sleep(_PAUSE_SECONDS)
        else:
            self._lose(standing)

    def _lose(self, standing: Standing) -> str | None:
        for lost in standing.lost:
            if on_lost := self._held.pop(lost.lease, None):
                on_lost(lost.reason)
        return standing.lost[0].reason if standing.lost else None
