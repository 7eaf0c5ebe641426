"""What a server prints for people: logged at a bounded rate, and always without credentials."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence

from pillion_core import log
from pillion_core.text import visible
from pillion_runtime.bridge.child.lines import TooLong

MAX_LINE_BYTES = 16 << 10
LINES_PER_PERIOD = 200
PERIOD_SECONDS = 10.0
TAIL_LINES = 20
_SHOWN_CHARACTERS = 1000
# Kubernetes keeps this much of a failed container's log in the pod's status.
_TAIL_CHARACTERS = 1500
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Output:
    """Owns the last lines of one process's stderr, and its share of the log."""

    def __init__(self, pid: int, redact: Callable[[str], str]) -> None:
        self._pid = pid
        self._redact = redact
        self._tail: deque[bytes | TooLong] = deque(maxlen=TAIL_LINES)
        self._period_end = 0.0
        self._count = 0

    def add(self, stream: str, lines: Sequence[bytes | TooLong]) -> None:
        if stream == "stderr":
            self._tail.extend(lines)
        if (now := time.monotonic()) >= self._period_end:
            self.report_skipped()
            self._period_end = now + PERIOD_SECONDS
        for line in lines[: max(0, LINES_PER_PERIOD - self._count)]:
            if text := self._text(line):
                log.info("the server printed", pid=self._pid, stream=stream, text=text)
        self._count += len(lines)

    def report_skipped(self) -> None:
        if (skipped := self._count - LINES_PER_PERIOD) > 0:
            log.info("the server printed more than is logged", pid=self._pid, lines=skipped)
        self._count = 0

    def tail(self) -> str:
        """The end of stderr, safe to show in a terminal."""
        text = "\n".join(filter(None, map(self._text, self._tail)))
        return visible(text, keep="\n\t")[-_TAIL_CHARACTERS:]

    def _text(self, line: bytes | TooLong) -> str:
        # A line is cut only after redaction, since part of a credential would not be recognised.
        if isinstance(line, TooLong) or len(line) > MAX_LINE_BYTES:
            return f"[a line of over {MAX_LINE_BYTES >> 10} KiB]"
        text = self._redact(_COLOUR.sub("", line.decode(errors="replace")))
        return text.rstrip()[:_SHOWN_CHARACTERS]
