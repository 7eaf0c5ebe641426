"""Bounds the memory that large messages take together, by making their readers wait.

A reader that waits leaves the bytes in the sender's buffers. Readers that each hold half a message
could wait for one another for ever, so when the budget is spent, two of them may overdraw it and
finish. The two never read from the same source, which keeps one slow server from stopping another.
"""

import asyncio

FREE_BYTES = 64 << 10
SHARED_BYTES = 16 << 20
OVERDRAFTS = 2
AHEAD_BYTES = 1 << 20


class Budget:
    """Owns the bytes that one process may hold in large messages."""

    def __init__(self, size: int = SHARED_BYTES) -> None:
        self.left = size
        self.overdrawn: dict[object, Allowance] = {}
        self.released = asyncio.Event()


class Allowance:
    """One request's share of a budget, from its first byte until its answer has left."""

    __slots__ = ("_budget", "_held", "_overdrawn", "last_size")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._held = 0
        self._overdrawn = False
        # Of the message that it covered last.
        self.last_size = 0

    async def cover(self, size: int, source: object) -> None:
        """Waits until a message of `size` bytes from `source` may be in memory."""
        budget, self.last_size = self._budget, size
        while not self._overdrawn and (more := size - FREE_BYTES - self._held) > 0:
            if more <= budget.left:
                budget.left -= more
                self._held += more
            elif source not in budget.overdrawn and len(budget.overdrawn) < OVERDRAFTS:
                budget.overdrawn[source] = self
                self._overdrawn = True
            else:
                await budget.released.wait()

    def ahead(self) -> int:
        """How much more of a large message may be read at once, which it covers without waiting.

        Nothing once half of the budget is taken, so that this keeps nobody else waiting for long.
        """
        budget = self._budget
        if not self._held or budget.left < SHARED_BYTES // 2 or self._overdrawn:
            return 0
        more = max(self.last_size + AHEAD_BYTES - FREE_BYTES - self._held, 0)
        budget.left -= more
        self._held += more
        return AHEAD_BYTES

    def hand_to(self, heir: "Allowance") -> None:
        heir._held += self._held
        heir._overdrawn |= self._overdrawn
        for source in self._overdrafts():
            self._budget.overdrawn[source] = heir
        self._held, self._overdrawn = 0, False

    def release(self) -> None:
        if not (self._held or self._overdrawn):
            return
        self._budget.left += self._held
        for source in self._overdrafts():
            del self._budget.overdrawn[source]
        self._held, self._overdrawn = 0, False
        self._budget.released.set()
        self._budget.released.clear()

    def _overdrafts(self) -> list[object]:
        return [source for source, holder in self._budget.overdrawn.items() if holder is self]
