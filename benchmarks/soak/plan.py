"""What a soak consists of: its servers, how often things go wrong, and its seeded calls."""

import random
from dataclasses import dataclass
from typing import NamedTuple

USERS = ("user0", "user1", "user2", "user3", "user4", "user5")


class Server(NamedTuple):
    """A server as the proxy sees it. Several can be in one process."""

    name: str
    process: str
    era: str
    # As in `benchmarks.upstream`, or "stdio".
    reply: str
    # Its share of the calls.
    weight: int
    is_per_user: bool = False


SERVERS = (
    Server("json", "a", "modern", "json", 5),
    Server("stream", "a", "modern", "stream", 2),
    Server("sessions", "b", "legacy", "stream", 3),
    Server("sse", "c", "legacy", "sse", 2),
    Server("stdio", "bridge", "legacy", "stdio", 2),
    Server("shared-stdio", "shared-bridge", "modern", "stdio", 1),
    Server("users", "d", "modern", "json", 3, is_per_user=True),
    Server("user-sessions", "d", "legacy", "json", 2, is_per_user=True),
)

# The chance of each fault for a call's first attempt.
HTTP_FAULTS = {
    "429": 0.002,
    "503": 0.002,
    "504": 0.001,
    "cut before": 0.001,
    "cut after": 0.001,
    "slow": 0.002,
    "stall": 0.00005,
}
STDIO_FAULTS = {"crash": 0.001, "banner": 0.002, "garbled": 0.001, "stall": 0.00005}
SLOW_SECONDS = 0.2


@dataclass(frozen=True)
class Plan:
    """The periods are in calls."""

    calls: int
    seed: int = 1
    connections: int = 48
    restart_every: int = 10_000
    reload_every: int = 7_000
    rotate_every: int = 3_000
    replace_client_every: int = 500
    # The broker lets a pod ask for 30 approvals a minute, so this period is in seconds.
    approval_every: float = 5
    # Long enough that on a busy machine only a stalled call reaches it.
    call_timeout: float = 60
    # Multiplies the chance of each fault.
    severity: float = 1
    # Each stall takes the whole timeout.
    has_stalls: bool = True
    # Without it there are no users and no approvals.
    has_broker: bool = True
    # No call is begun after this time.
    seconds: float = 5400

    @property
    def servers(self) -> list[Server]:
        return [each for each in SERVERS if self.has_broker or not each.is_per_user]


@dataclass(slots=True)
class Call:
    """One call, and what is meant to happen to it."""

    n: int
    server: Server
    # The conversation and the user, who together own a session.
    party: str
    user: str
    is_write: bool = False
    size: int = 100
    faults: tuple[str, ...] = ()
    # Rules stop "forbidden" and "impostor". Gates hold "approve", "deny" and "ignore".
    intent: str = "plain"
    # The server puts its credential in the answer.
    echoes: bool = False
    # The client hangs up after this many seconds.
    patience: float | None = None
    started: float = 0


class Dice:
    """Draws the calls."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.chance = plan, random.Random(plan.seed)
        self._for_users = [each for each in plan.servers for _ in range(each.weight)]
        self._for_others = [each for each in self._for_users if not each.is_per_user]

    def call(self, n: int, party: str, user: str) -> Call:
        chance = self.chance
        call = Call(n, chance.choice(self._for_users if user else self._for_others), party, user)
        call.is_write, call.echoes = chance.random() < 0.3, chance.random() < 0.02
        call.size = 20_000 if (roll := chance.random()) < 0.02 else 2000 if roll < 0.2 else 100
        if call.is_write and chance.random() < 0.03:
            call.intent = chance.choice(("forbidden", "impostor")) if user else "forbidden"
        if chance.random() < 0.002 * self._plan.severity:
            call.faults, call.patience = ("slow",), SLOW_SECONDS * chance.random() ** 3
        else:
            call.faults = self._faults(
                STDIO_FAULTS if call.server.reply == "stdio" else HTTP_FAULTS
            )
        return call

    def _faults(self, rates: dict[str, float]) -> tuple[str, ...]:
        roll = self.chance.random() / self._plan.severity
        for fault, rate in rates.items():
            if (roll := roll - rate) < 0 and (fault != "stall" or self._plan.has_stalls):
                # Some faults outlast every retry.
                return (fault,) * self.chance.choice((1, 1, 1, 2, 3))
        return ()
