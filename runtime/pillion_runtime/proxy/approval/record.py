"""What became of one call's wait for approval."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Raw

# "proceeded" is a timeout that the gate lets through, and "failed" is any end without an answer.
Result = Literal["approved", "proceeded", "denied", "timed_out", "cancelled", "failed"]


@dataclass(slots=True)
class Approval:
    """The approval stage's note on a call, for the later stages and the call's log line."""

    # Of the call that it is about; see `identity`.
    identity: bytes
    arguments: Raw
    result: Result = "cancelled"
    # The request's name, if it got on record.
    name: str | None = None
    decided_by: str = ""
    decided_at: float = 0.0
    held_seconds: float = 0.0

    def log_fields(self) -> dict[str, object]:
        return {
            "approval": self.name,
            "approval_result": self.result,
            "decided_by": self.decided_by or None,
            "held_ms": round(self.held_seconds * 1000),
        }
