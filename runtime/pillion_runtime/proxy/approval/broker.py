"""The broker as an approver. A request on record is waited for as long as its gate allows."""

import asyncio
import contextlib
import secrets
import time

from yarl import URL

from pillion_core import broker_api
from pillion_core.broker_api import Claim, Request, Ticket
from pillion_runtime.proxy.approval.approver import NoAnswer
from pillion_runtime.proxy.broker import (
    ANSWER_SECONDS,
    PATIENCE_SECONDS,
    PAUSE_SECONDS,
    Broker,
    BrokerFailed,
)


class BrokerApprover:
    """Takes a request through the broker's steps."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._url = broker.url.with_path(broker_api.APPROVALS_PATH)

    async def open(self, request: Request) -> Ticket:
        return await self._ask("POST", self._url, request, PATIENCE_SECONDS)

    async def decided(self, ticket: Ticket) -> Ticket:
        url = (self._url / ticket.id).with_query(wait=broker_api.MAX_WAIT_SECONDS)
        last_chance = time.monotonic() + ticket.seconds_left + PATIENCE_SECONDS
        while ticket.phase == "Pending":
            asked = time.monotonic()
            if asked > last_chance:
                raise NoAnswer("the broker did not end the request when its time was up")
            ticket = await self._ask("GET", url, None, last_chance - asked)
            # A replica that is stopping answers at once, however often it is asked.
            if ticket.phase == "Pending" and time.monotonic() - asked < PAUSE_SECONDS:
                await asyncio.sleep(PAUSE_SECONDS / 4)
        return ticket

    async def claim(self, ticket: Ticket) -> None:
        claim = Claim(secrets.token_urlsafe(24))
        await self._ask("POST", self._url / ticket.id / "claim", claim, broker_api.CLAIM_SECONDS)

    async def withdraw(self, ticket: Ticket) -> None:
        with contextlib.suppress(NoAnswer):
            url = self._url / ticket.id / "withdraw"
            await self._ask("POST", url, None, broker_api.CLAIM_SECONDS)

    async def _ask(self, method: str, url: URL, body: object, patience: float) -> Ticket:
        seconds = ANSWER_SECONDS + (broker_api.MAX_WAIT_SECONDS if method == "GET" else 0)
        try:
            return await self._broker.ask(
                method, url, body, Ticket, patience=patience, seconds=seconds
            )
        except BrokerFailed as error:
            raise NoAnswer(str(error)) from None
