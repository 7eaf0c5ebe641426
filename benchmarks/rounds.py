"""Measures subjects in short alternating turns, so that a machine's drift hits all alike."""

import itertools
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import truediv
from statistics import median
from typing import Self

from benchmarks.client import Client, drive
from benchmarks.programs import Program

TURN_SECONDS = 0.35
_numbers = itertools.count()


@dataclass(frozen=True)
class Subject:
    # Whose CPU time counts. None when no proxy is in the path.
    program: Program | None
    call: Callable[[int], Awaitable[object]]

    @classmethod
    def calling(
        cls, program: Program | None, client: Client, tools: Sequence[str], size: int
    ) -> Self:
        return cls(program, lambda n: client.call(tools[n % len(tools)], n, size))

    def cpu_seconds(self) -> float:
        return self.program.cpu_seconds() if self.program else 0


async def interleave(
    subjects: dict[str, Subject], connections: int, rounds: int, seconds: float = TURN_SECONDS
) -> dict[str, dict[str, float]]:
    """Each subject's CPU per call (the median of its turns) and latency, after a warm-up.

    `cpu_ratio` compares a subject with the one before it round by round, which cancels more drift.
    """
    costs: dict[str, list[float]] = {name: [] for name in subjects}
    latencies: dict[str, list[float]] = {name: [] for name in subjects}
    for number in range(rounds + 1):
        for name, subject in list(subjects.items())[:: 1 if number % 2 else -1]:
            before = subject.cpu_seconds()
            taken = await drive(subject.call, _one_turn(connections, seconds), connections)
            if number:
                costs[name].append((subject.cpu_seconds() - before) / len(taken))
                latencies[name] += taken
    figures = {
        name: {
            "cpu_us": median(costs[name]) * 1e6,
            "median_us": median(taken) * 1e6,
            "p99_us": sorted(taken)[len(taken) * 99 // 100] * 1e6,
            "calls": len(taken),
        }
        for name, taken in latencies.items()
    }
    for before_it, name in itertools.pairwise(subjects):
        if subjects[before_it].program:
            figures[name]["cpu_ratio"] = median(map(truediv, costs[name], costs[before_it]))
    return figures


def _one_turn(connections: int, seconds: float) -> Iterator[int]:
    end = time.perf_counter() + seconds
    yield from itertools.islice(_numbers, connections * 4)
    while time.perf_counter() < end:
        yield next(_numbers)
