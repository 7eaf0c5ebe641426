"""Spares calls the wait for a server that is known to be unreachable."""

TRIAL_SECONDS = 2.0


class Breaker:
    def __init__(self) -> None:
        # Why calls fail fast, if they do.
        self.cause: str | None = None
        self._next_trial = 0.0

    def trip(self, cause: str, now: float) -> None:
        if self.cause is None:
            self._next_trial = now + TRIAL_SECONDS
        self.cause = cause

    def reset(self) -> None:
        self.cause = None

    def admits(self, now: float) -> bool:
        """Whether to try the server. Once tripped, a yes uses up the next trial."""
        if self.cause is None:
            return True
        if now < self._next_trial:
            return False
        self._next_trial = now + TRIAL_SECONDS
        return True
