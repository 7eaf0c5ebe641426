"""Counters, gauges and histograms, as plain numbers by their labels' values.

Prometheus's client writes the page, in `exposition.py`. It does not keep the numbers, because its
locks would slow every call, and a pod that nobody scrapes need not load it.
"""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

Labels = tuple[str, ...]

ALL: list["Metric"] = []


class Metric:
    """Owns the series of one name."""

    series: dict[Labels, Any]

    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self.name, self.meaning, self.labels = name, meaning, labels
        self.series = {}
        ALL.append(self)

    def remove(self, label: str, value: str) -> None:
        place = self.labels.index(label)
        self.series = {key: each for key, each in self.series.items() if key[place] != value}


class Counter(Metric):
    """Only goes up."""

    def add(self, labels: Labels, amount: float = 1) -> None:
        self.series[labels] = self.series.get(labels, 0) + amount


class Gauge(Metric):
    """Counts the blocks that are running."""

    @contextlib.contextmanager
    def raised(self, labels: Labels) -> Iterator[None]:
        # A block that outlasts its series must not count down in a new one.
        running = self.series.setdefault(labels, [0])
        running[0] += 1
        try:
            yield
        finally:
            running[0] -= 1


class Histogram(Metric):
    """Each series is a count for each bound, one for what is above them, and then the sum."""

    def __init__(self, name: str, meaning: str, labels: Labels, bounds: tuple[float, ...]) -> None:
        super().__init__(name, meaning, labels)
        self.bounds = bounds

    def observe(self, labels: Labels, value: float) -> None:
        if (counts := self.series.get(labels)) is None:
            counts = self.series[labels] = [0.0] * (len(self.bounds) + 2)
        counts[bisect_left(self.bounds, value)] += 1
        counts[-1] += value
