"""One request for approval, and the identical calls that wait for it. At most one of them is sent.

The request has a task of its own, because it outlasts a call that gives up: official SDKs cancel a
call when it times out, and the model then makes the same call again.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Raw

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.broker_api import Request, Ticket
from pillion_runtime.proxy.approval.approver import Approver, NoAnswer
from pillion_runtime.proxy.http.exchange import Http

# How long a request stays open with no call waiting, for a client that repeats the call.
GRACE_SECONDS = 15.0

_TAKEN = (
    "an identical call was waiting too, and one approval sends only one of them; "
    "make this call again only if it should run twice"
)


@dataclass(eq=False)
class Waiter:
    """One call's place at an inquiry."""

    http: Http
    # How the request ended, or why this call gets nothing from it.
    outcome: Ticket | NoAnswer | None = None
    # Set when the request is on record, and when there is an outcome.
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def tell(self, outcome: Ticket | NoAnswer) -> None:
        self.outcome = outcome
        self.news.set()


class Inquiry:
    """Owns a request from its opening until its outcome is handed over, or it is withdrawn."""

    def __init__(
        self, approver: Approver, request: Request, arguments: Raw, on_end: Callable[[], object]
    ) -> None:
        self.request = request
        # What is to be sent. A call that joins may have written the same value in another way.
        self.arguments = arguments
        # The request's name, once it is on record.
        self.name: str | None = None
        self.waiters: list[Waiter] = []
        self._approver = approver
        self._on_end = on_end
        self._has_ended = False
        self._joined = asyncio.Event()
        self._grace: asyncio.TimerHandle | None = None
        self._opening = spawn(approver.open(request))
        self._asking = spawn(self._ask())

    def join(self, http: Http) -> Waiter:
        if self._grace:
            self._grace.cancel()
        waiter = Waiter(http)
        self.waiters.append(waiter)
        self._joined.set()
        return waiter

    def leave(self, waiter: Waiter) -> None:
        self.waiters.remove(waiter)
        if not self.waiters and not self._has_ended:
            loop = asyncio.get_running_loop()
            self._grace = loop.call_later(GRACE_SECONDS, self.give_up, "no call waits for it")

    def give_up(self, why: str) -> None:
        """Refuses the calls that wait, and withdraws the request."""
        if not self._has_ended:
            self._asking.cancel()
            self._end(NoAnswer(why))
            spawn(self._withdraw())

    async def _ask(self) -> None:
        try:
            # Even if this task is cancelled, the request's name is needed to withdraw it.
            ticket = await asyncio.shield(self._opening)
            self.name = ticket.id
            for waiter in self.waiters:
                waiter.news.set()
            ticket = await self._approver.decided(ticket)
            if ticket.phase == "Approved":
                await self._newest_present()
                await self._approver.claim(ticket)
            chosen = await self._newest_present()
        except NoAnswer as error:
            self.give_up(str(error))
        except Exception as error:
            log.bug("asking for approval failed", error)
            self.give_up("the proxy failed; its log says where")
        else:
            chosen.tell(ticket)
            self._end(NoAnswer(_TAKEN) if permits(self.request, ticket) else ticket)

    async def _newest_present(self) -> Waiter:
        """Of identical calls the newest counts, since a client may have given up on the others."""
        while not (present := [it for it in self.waiters if it.http.give_way is None]):
            self._joined.clear()
            await self._joined.wait()
        return present[-1]

    def _end(self, outcome: Ticket | NoAnswer) -> None:
        self._has_ended = True
        if self._grace:
            self._grace.cancel()
        self._on_end()
        for waiter in self.waiters:
            if waiter.outcome is None:
                waiter.tell(outcome)

    async def _withdraw(self) -> None:
        await asyncio.wait([self._opening])
        if not self._opening.cancelled() and not self._opening.exception():
            await self._approver.withdraw(self._opening.result())


def permits(request: Request, ticket: Ticket) -> bool:
    """Whether a request that ended in this way lets its call be sent."""
    return ticket.phase == "Approved" or (
        ticket.phase == "TimedOut" and request.proceeds_on_timeout
    )
