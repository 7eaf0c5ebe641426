"""What each of the soak's servers does with a call, whatever its transport.

It imports next to nothing, because the stdio server is started thousands of times.
"""

import os
import time

# Every credential starts with this, so that one search finds any of them.
SECRET = "s0akSecret"
WRITE = "write"


def credential(subject: str, generation: int) -> str:
    return f"{SECRET}.{subject}.{generation}.{os.urandom(12).hex()}"


def answer(n: int, size: int, server: str, party: str, subject: str) -> str:
    """Names the call, its server, the party whose session it came in, and whose token it had."""
    return f"{n} {server} {party} {subject} ".ljust(size, "x")


class Work:
    """Owns one process's end of the ledger, and what it knows of sessions and attempts."""

    def __init__(self, ledger: str) -> None:
        # Each line is one appending write, which neither another process nor a kill can split.
        self._ledger = os.open(ledger, os.O_WRONLY | os.O_APPEND)
        self._attempts: dict[int, int] = {}
        self._parties: dict[str, str] = {}

    def note(self, n: int, server: str, party: str, event: str) -> None:
        os.write(self._ledger, f"{time.monotonic()} {n} {server} {party} {event}\n".encode())

    def next_fault(self, n: int, faults: list[str]) -> str | None:
        """A call brings the faults that its first attempts are to meet."""
        if not faults:
            return None
        attempt = self._attempts[n] = self._attempts.get(n, -1) + 1
        return faults[attempt] if attempt < len(faults) else None

    def party_of(self, session: str | None, claimed: str) -> str:
        """A session belongs to the party of the first call that came in it."""
        return self._parties.setdefault(session, claimed) if session else claimed
