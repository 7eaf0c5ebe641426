"""Names the fault that made a call fail. It does no I/O.

A cause needs both evidence and the matching words: the fault is on record for this call, or for
its server at that time, and the error is the one that the docs promise for that fault.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.soak.books import MAYBE
from benchmarks.soak.plan import Call

# A server that is back is tried within 2 s, and a new config is read within 0.2 s. The rest is
# room for a busy machine.
NOTICE_SECONDS = 5.0

_REFUSALS = {
    "forbidden": ("A rule refused it", "a rule refused the call"),
    "impostor": ("A rule refused it", "a rule refused the call"),
    "deny": ("The approver denied it", "a person denied the call"),
    "ignore": ("Nobody decided in time", "nobody decided within"),
}
_OWN_FAULTS = {
    "429": ("HTTP 429 to each attempt", "HTTP 429"),
    "503": ("HTTP 503 or 504 to a write, or to each attempt", "HTTP 503"),
    "504": ("HTTP 503 or 504 to a write, or to each attempt", "HTTP 504"),
    "cut before": ("The server cut the connection", MAYBE),
    "cut after": ("The server cut the connection", MAYBE),
    "stall": ("The server never answered", "timed out at its toolCallTimeout"),
    "garbled": ("A stdio server's answer was not JSON", "is not valid JSON-RPC"),
}
_UNREACHABLE = (
    "failing fast",
    "cannot connect",
    "while connecting",
    "during tools/list",
    "named an endpoint",
)


@dataclass
class Event:
    """Something that ended a server's sessions."""

    # "restart", "crash" or "reload".
    kind: str
    began: float
    ended: float = math.inf
    # Set if it ended only this party's session.
    party: str | None = None


class Causes:
    """Owns the record of the faults: those of single calls, and the events of each server."""

    def __init__(self) -> None:
        self.met: dict[int, list[str]] = defaultdict(list)
        self.events: dict[str, list[Event]] = defaultdict(list)

    def of(self, call: Call, text: str, wrote_at: float) -> str | None:
        """`wrote_at` is when the party began its last write to the server that had succeeded."""
        if call.intent in _REFUSALS and _REFUSALS[call.intent][1] in text:
            return _REFUSALS[call.intent][0]
        if cause := self._own(call, text):
            return cause
        events = [e for e in self.events[call.server.name] if e.party in (None, call.party)]
        # A read that fails for another cause may carry a note with these last words too.
        if "did not run: the session's state was lost" in text:
            is_due = call.is_write and any(e.ended + NOTICE_SECONDS > wrote_at for e in events)
            return "Its session had ended since the last write" if is_due else None
        for event in events:
            if event.ended + NOTICE_SECONDS < call.started:
                continue
            if event.kind == "crash" and "before it answered" in text and MAYBE in text:
                return "A stdio server crashed"
            if event.kind == "restart" and any(words in text for words in _UNREACHABLE):
                return "The server was down"
            if event.kind == "restart" and _was_cut(text) and call.started < event.ended:
                return "The server was killed during the call"
        return None

    def _own(self, call: Call, text: str) -> str | None:
        met = self.met.get(call.n)
        if not met or met[-1] not in _OWN_FAULTS:
            return None
        cause, words = _OWN_FAULTS[met[-1]]
        if met[-1].startswith("cut") and not _was_cut(text):
            return None
        # One such status is no excuse where the proxy should have tried again.
        is_retried = met[-1] == "429" or (met[-1] in ("503", "504") and not call.is_write)
        return cause if words in text and (not is_retried or "after 3 attempts" in text) else None


def _was_cut(text: str) -> bool:
    return MAYBE in text and "timed out" not in text and "HTTP 5" not in text
