"""Makes the calls, disturbs them on schedule, and files each outcome."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import BinaryIO

import aiohttp

from benchmarks.client import CallFailed, WrongReply
from benchmarks.soak import work
from benchmarks.soak.books import Books
from benchmarks.soak.causes import Causes, Event
from benchmarks.soak.clients import Clients, Conversation
from benchmarks.soak.cluster import Cluster
from benchmarks.soak.fleet import Fleet
from benchmarks.soak.issuer import Issuer
from benchmarks.soak.plan import USERS, Call, Dice, Plan
from pillion_core.config import ServerConfig

SUCCEEDED, HUNG_UP = "Succeeded", "The client hung up"
WRONG, UNEXPLAINED = "Wrong, crossed or no answer", "Unexplained"
_VERDICTS = {"approve": "Approved", "deny": "Denied"}


class Run:
    """Owns the counts of outcomes and disturbances."""

    def __init__(
        self,
        plan: Plan,
        fleet: Fleet,
        ledger: BinaryIO,
        clients: Clients,
        configure: Callable[[Sequence[ServerConfig]], None],
        issuer: Issuer,
        cluster: Cluster | None,
    ) -> None:
        self._plan, self._fleet, self._ledger, self._clients = plan, fleet, ledger, clients
        self._configure, self._issuer, self._cluster = configure, issuer, cluster
        self._dice, self._causes, self.books = Dice(plan), Causes(), Books()
        self.outcomes, self.events = Counter[str](), Counter[str]()
        self.complaints: list[str] = []
        self._jwts = {user: issuer.jwt(user) for user in USERS}
        self._wrote_at: dict[tuple[str, str], float] = {}
        self._next_approval = 0.0

    async def call(self, n: int) -> None:
        conversation, user = self._clients.draw(self._dice.chance)
        call = self._dice.call(n, f"{conversation.name}/{user}", user)
        call.started = time.monotonic()
        if self._cluster and call.is_write and call.started > self._next_approval:
            await self._call_with_approval(conversation, call, self._cluster)
        else:
            await self._send(conversation, call)
        await conversation.leave_if_done()

    async def disturb(self, n: int) -> None:
        plan = self._plan
        # The servers go by a call's generation, so it changes before any later call is drawn.
        if n % plan.rotate_every == 0:
            self._rotate()
        if n % plan.reload_every == plan.reload_every // 3:
            self.reload()
        if n % plan.restart_every == plan.restart_every // 2:
            await self._restart()
        if n % plan.replace_client_every == 0:
            self.events["clients"] += 1
            await self._clients.replace_one(says_goodbye=self.events["clients"] % 4 == 0)

    def reload(self) -> None:
        self.events["reloads"] += 1
        now = time.monotonic()
        for server in self._plan.servers:
            self._causes.events[server.name].append(Event("reload", now, now))
        self._write_config()

    def read_ledger(self) -> None:
        lines = self._ledger.readlines()
        if lines and not lines[-1].endswith(b"\n"):
            self._ledger.seek(-len(lines.pop()), 1)
        for line in lines:
            at, n, server, party, event = line.decode().rstrip().split(" ", 4)
            if event == work.WRITE:
                self.books.written(int(n), float(at))
                continue
            self.events["401s" if event == "401" else "faults"] += 1
            self._causes.met[int(n)].append(event)
            if event == "crash":
                only = None if server.startswith("shared") else party
                self._causes.events[server].append(Event("crash", float(at), float(at), only))

    async def _send(self, conversation: Conversation, call: Call) -> None:
        place = call.party, call.server.name
        wrote_at = self._wrote_at.get(place, 0.0)
        self.books.begun(call)
        try:
            async with asyncio.timeout(call.patience):
                await conversation.call(call, self._jwts.get(call.user), self._issuer.generation)
        except TimeoutError:
            self.outcomes[HUNG_UP] += 1
        except CallFailed as failure:
            self.books.failed(call, str(failure))
            # A server notes a fault before it inflicts it.
            self.read_ledger()
            self._file(self._causes.of(call, str(failure), wrote_at) or UNEXPLAINED, call, failure)
        except (WrongReply, aiohttp.ClientError) as error:
            self._file(WRONG, call, error)
        else:
            self.outcomes[SUCCEEDED] += 1
            self.books.succeeded(call)
            if call.is_write:
                self._wrote_at[place] = max(call.started, self._wrote_at.get(place, 0.0))

    def _file(self, outcome: str, call: Call, error: Exception) -> None:
        self.outcomes[outcome] += 1
        if outcome in (WRONG, UNEXPLAINED) and self.outcomes[outcome] <= 40:
            self.complaints.append(
                f"{outcome}: {'write' if call.is_write else 'read'} {call.n} of {call.party} to "
                f"{call.server.name}, which met {self._causes.met.get(call.n, 'no fault')} and "
                f"took {time.monotonic() - call.started:.1f} s: {error!r}"
            )

    async def _call_with_approval(
        self, conversation: Conversation, call: Call, cluster: Cluster
    ) -> None:
        self._next_approval = call.started + self._plan.approval_every
        intents = ("approve", "deny", "approve", "ignore", "approve")
        call.intent, call.patience = intents[self.events["held"] % len(intents)], None
        self.events["held"] += 1

        async def decide() -> None:
            while not (name := await asyncio.to_thread(cluster.request_for, call.n)):
                await asyncio.sleep(0.2)
            if call.intent == "approve":
                self.books.approved(call.n, time.monotonic())
            await asyncio.to_thread(cluster.decide, name, _VERDICTS[call.intent])

        async with asyncio.TaskGroup() as group:
            deciding = [group.create_task(decide())] if call.intent in _VERDICTS else []
            await self._send(conversation, call)
            for task in deciding:
                task.cancel()

    def _rotate(self) -> None:
        self.events["rotations"] += 1
        self._issuer.generation += 1
        user = USERS[self._issuer.generation % len(USERS)]
        self._jwts[user] = self._issuer.jwt(user)
        self._write_config()

    def _write_config(self) -> None:
        self._configure(self._fleet.config(self._issuer.generation, self.events["reloads"]))

    async def _restart(self) -> None:
        name = self._fleet.killable[self.events["restarts"] % len(self._fleet.killable)]
        self.events["restarts"] += 1
        event = Event("restart", time.monotonic())
        for server in self._plan.servers:
            if server.process == name:
                self._causes.events[server.name].append(event)
        self._fleet.restart(name)
        await self._fleet.until_up(name)
        event.ended = time.monotonic()
