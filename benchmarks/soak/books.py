"""Holds the servers' ledger of writes against what the clients were told."""

from collections import Counter

from benchmarks.soak.plan import Call

# How Pillion says that a failed call may have run.
MAYBE = "the outcome is unknown"


class Books:
    """Owns what is known of each write, from both ends."""

    def __init__(self) -> None:
        self.made = Counter[int]()
        self._confirmed: set[int] = set()
        self._disowned: set[int] = set()
        # From when each call that a rule or a gate applies to may be sent.
        self._allowed_at: dict[int, float] = {}
        self._early = 0

    def begun(self, call: Call) -> None:
        if call.intent != "plain":
            self._allowed_at[call.n] = float("inf")

    def approved(self, n: int, at: float) -> None:
        self._allowed_at[n] = at

    def written(self, n: int, at: float) -> None:
        self.made[n] += 1
        self._early += at < self._allowed_at.get(n, 0)

    def succeeded(self, call: Call) -> None:
        if call.is_write:
            self._confirmed.add(call.n)

    def failed(self, call: Call, text: str) -> None:
        if call.is_write and MAYBE not in text:
            self._disowned.add(call.n)

    def balance(self) -> dict[str, int]:
        return {
            "made": self.made.total(),
            "repeated": self.made.total() - len(self.made),
            "phantom": len(self._confirmed - self.made.keys()),
            "disowned": len(self._disowned & self.made.keys()),
            "unauthorized": self._early,
        }
