"""Token buckets, one for each caller, so that none can use up another's share."""

_MAX_CALLERS = 20_000


class Rates:
    """Lets each caller make `burst` requests at once, and `per_second` after that."""

    def __init__(self, per_second: float, burst: int) -> None:
        self.per_second = per_second
        self._cost, self._credit = 1 / per_second, burst / per_second
        # When each caller's bucket is full again, with the latest caller last.
        self._full_at: dict[str, float] = {}

    def take(self, caller: str, now: float) -> bool:
        full_at = max(self._full_at.get(caller, now), now) + self._cost
        if full_at - now > self._credit + self._cost / 2:
            return False
        self._full_at.pop(caller, None)
        self._full_at[caller] = full_at
        if len(self._full_at) > _MAX_CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return True

    def give_back(self, caller: str) -> None:
        if caller in self._full_at:
            self._full_at[caller] -= self._cost
