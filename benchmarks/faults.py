"""The seeded faults of the availability benchmark's servers, and their ledger of writes."""

import asyncio
import random
from collections import Counter
from pathlib import Path
from typing import Any

from aiohttp import web

# The chance of each fault, for each attempt at a call.
RATES = {
    "429": 0.005,
    "503": 0.005,
    "504 after the work": 0.002,
    "cut before the work": 0.001,
    "cut after the work": 0.001,
    "slow": 0.005,
    "stall": 0.001,
}
SLOW_SECONDS = 0.2
GENERATION_HEADER = "X-Generation"


def fault_for(seed: str, n: int, attempt: int) -> str | None:
    """Depends on nothing but its arguments, so every proxy meets the same faults."""
    chance = random.Random(f"{seed}/{n}/{attempt}")
    return chance.choices([*RATES, None], [*RATES.values(), 1 - sum(RATES.values())])[0]


def read_ledger(path: Path) -> list[tuple[int, int]]:
    """Each write that a server made: the call's number, and the config generation it came with."""
    return [(int(n), int(g)) for n, g in map(str.split, path.read_text().splitlines())]


class Faults:
    def __init__(self, seed: str, ledger: str) -> None:
        self.seed = seed
        # Unbuffered, since the benchmark kills servers.
        self.ledger = open(ledger, "ab", buffering=0)  # noqa: SIM115
        self.attempts = Counter[int]()

    async def inflict(self, request: web.BaseRequest, call: dict[str, Any]) -> web.Response | None:
        """Does the call's work unless its fault comes first. Returns the failure, if any."""
        n = call["arguments"]["n"]
        self.attempts[n] += 1
        fault = fault_for(self.seed, n, self.attempts[n])
        if fault == "429":
            return web.Response(status=429, headers={"Retry-After": "1"})
        if fault == "503":
            return web.Response(status=503)
        if call["name"] == "write" and fault != "cut before the work":
            self.ledger.write(f"{n} {request.headers.get(GENERATION_HEADER, 0)}\n".encode())
        if fault in ("cut before the work", "cut after the work") and request.transport:
            request.transport.abort()
            return web.Response()
        if fault == "504 after the work":
            return web.Response(status=504)
        if fault == "slow":
            await asyncio.sleep(SLOW_SECONDS)
        if fault == "stall":
            await asyncio.Event().wait()
        return None
