"""For the benchmark of the broker: sidecars reduced to what they ask it, through their own code."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pillion_core import broker_api, user_api
from pillion_core.client.http.network import Network
from pillion_core.query_api import Settle
from pillion_runtime.proxy.approval.broker import BrokerApprover
from pillion_runtime.proxy.broker import Broker
from pillion_runtime.proxy.executor.leases import Leases
from pillion_runtime.proxy.identity.user_tokens import TokenDesk

SERVER = "notes"


@dataclass
class Record:
    """What all callers have seen. Times are monotonic."""

    takes: Counter[str] = field(default_factory=Counter)
    taken_at: dict[str, float] = field(default_factory=dict)
    pending: list[str] = field(default_factory=list)
    claimed_at: dict[str, float] = field(default_factory=dict)
    outdated_at: list[float] = field(default_factory=list)


class Caller:
    """One pod's sidecar, with its own token and its own connections."""

    def __init__(self, network: Network, url: str, files: Sequence[Path], record: Record) -> None:
        self._broker, self._record = Broker(network, url, *files), record

    async def run_queries(self, revision: str) -> None:
        """Waits for Queries as an idle executor does, and answers each at once."""
        leases = Leases(self._broker)
        while True:
            if given := await leases.take(revision, broker_api.MAX_WAIT_SECONDS):
                self._record.takes[given.lease.query] += 1
                self._record.taken_at[given.lease.query] = time.monotonic()
                lost = await leases.tell("settle", Settle(given.lease, "done", "Done."))
                assert lost is None, lost

    async def act_for(self, jwt: str, address: str, expected_token: str) -> None:
        """Has the user verified, gets their token, and from then on checks it for a logout."""
        url, desk = self._broker.url.with_path(user_api.VERIFY_PATH), TokenDesk(self._broker)
        await self._broker.ask(
            "POST", url, user_api.Verify(jwt), user_api.Verified, seconds=user_api.ANSWER_SECONDS
        )
        token = await desk.ask(user_api.TokenRequest(jwt, SERVER, user_api.digest(address)))
        is_own = token.access_token == expected_token
        assert is_own, "a sidecar did not get its user's token"
        desk.watch(lambda: self._record.outdated_at.append(time.monotonic()), token.stamp)

    async def hold_a_call(self, opening: asyncio.Semaphore) -> None:
        approver = BrokerApprover(self._broker)
        async with opening:
            ticket = await approver.open(broker_api.Request(SERVER, "delete", '{"id": 7}', 3600))
        self._record.pending.append(ticket.id)
        await approver.claim(await approver.decided(ticket))
        self._record.claimed_at[ticket.id] = time.monotonic()
