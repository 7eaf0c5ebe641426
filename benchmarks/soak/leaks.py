"""Searches all that leaves Pillion for credentials, and its logs for faults of its own."""

import re
from collections import Counter

from benchmarks.soak.work import SECRET

# The second is how every JWT starts.
_CREDENTIALS = (SECRET.encode(), b"eyJhbGciOi")
_FAULTS = (b"internal error", b"Traceback", b'"level":"error"')


class Leaks:
    """Owns the counts of what was found, by place."""

    def __init__(self) -> None:
        self.found = Counter[str]()
        self.searched = Counter[str]()
        self.logged_faults = 0
        self.examples: list[str] = []

    def search(self, place: str, data: bytes) -> None:
        self.searched[place] += len(data)
        for mark in _CREDENTIALS:
            if mark in data:
                self.found[place] += data.count(mark)
                self._keep(f"a credential in {place}", data, mark)

    def search_log(self, lines: bytes) -> None:
        self.search("logs", lines)
        for mark in _FAULTS:
            if mark in lines:
                self.logged_faults += lines.count(mark)
                self._keep("a fault in the logs", lines, mark)

    def _keep(self, what: str, data: bytes, mark: bytes) -> None:
        if len(self.examples) < 10:
            at = data.index(mark)
            text = data[max(at - 150, 0) : at + 1500].decode(errors="replace")
            self.examples.append(
                f"{what}: {re.sub(rf'({SECRET}|eyJ)[-.0-9A-Za-z_]*', '***', text)}"
            )
