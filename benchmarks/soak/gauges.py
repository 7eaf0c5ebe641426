"""Reads the memory, descriptors, CPU time and logs of the processes that last the whole run."""

import asyncio
import os
import re
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.soak.leaks import Leaks
from tests.support.processes import Process

# Idle connections take some seconds to close.
REST_SECONDS = 60


class Gauge:
    """Owns one process's samples, and how far its log has been read."""

    def __init__(self, process: Process) -> None:
        self._process, self._proc = process, Path(f"/proc/{process.popen.pid}")
        self._read = 0
        self.mebibytes: list[float] = []
        self.first_descriptors = self.descriptors()

    @property
    def is_alive(self) -> bool:
        return self._process.popen.poll() is None

    def descriptors(self) -> int:
        """Always 0 for a bridge unless this runs as root, since a bridge hides them."""
        if not os.access(self._proc / "fd", os.R_OK):
            return 0
        # A bridge has three pipes to each live process. It keeps a session whose goodbye was lost
        # until it needs the room, so those pipes are no leak.
        children = (self._proc / "task" / self._proc.name / "children").read_text().split()
        return len(os.listdir(self._proc / "fd")) - 3 * max(len(children) - 1, 0)

    def allow_present_descriptors(self) -> None:
        self.first_descriptors = max(self.first_descriptors, self.descriptors())

    def sample(self, leaks: Leaks) -> None:
        kibibytes = re.findall(r"VmRSS:\s*(\d+)", (self._proc / "status").read_text())
        self.mebibytes.append(int(kibibytes[0]) / 1024)
        self.search_log(leaks)

    def search_log(self, leaks: Leaks) -> None:
        new = self._process.output_from(self._read)
        whole = new[: new.rfind(b"\n") + 1]
        self._read += len(whole)
        leaks.search_log(whole)

    def figures(self) -> dict[str, Any]:
        count = len(self.mebibytes)
        fifths = [self.mebibytes[count * at // 5 : count * (at + 1) // 5] for at in range(5)]
        ticks = (self._proc / "stat").read_text().rpartition(")")[2].split()[11:15]
        return {
            "mib": [statistics.median(each or self.mebibytes) for each in fifths],
            "descriptors": [self.first_descriptors, self.descriptors()],
            "cpu_seconds": sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
        }


async def until_at_rest(gauges: Mapping[str, Gauge]) -> None:
    end = time.monotonic() + REST_SECONDS
    while time.monotonic() < end and any(
        gauge.descriptors() > gauge.first_descriptors for gauge in gauges.values()
    ):
        await asyncio.sleep(0.1)
