"""How a server has been answering one account, and whether it is worth trying now."""

import math

from pillion_core.server_errors import ConnectFailed, HttpStatus, ServerError, SessionLost

TRIAL_SECONDS = 2.0
# A server that still lists its tools counts as down for this long after its calls last failed.
CALL_FAILURE_SECONDS = 30.0
# Failures that one bad call can cause count only when this many come in a row.
FAILURES_IN_A_ROW = 3


class Health:
    """Owns an account's last failures. The methods take the time, so that tests can choose it."""

    def __init__(self) -> None:
        # Why the last attempt to connect or to list tools failed.
        self.error: ServerError | None = None
        # Why calls fail fast, if they do.
        self.fast_failure: str | None = None
        self.called_at = -math.inf
        self._failed_at = -math.inf
        self._next_trial = 0.0
        self._call_error: ServerError | None = None
        self._failures_in_a_row = 0

    def listing_failed(self, error: ServerError, now: float) -> None:
        self.error, self._failed_at = error.detached(), now

    def call_failed(self, error: ServerError, now: float) -> None:
        """Takes the failure that a call ended with, after its retries."""
        self.called_at = now
        self._failures_in_a_row += 1
        is_down = isinstance(error, ConnectFailed) or _status(error) in (401, 502, 503, 504)
        if is_down or self._failures_in_a_row >= FAILURES_IN_A_ROW:
            self._call_error = error.detached()
        if isinstance(error, ConnectFailed):
            if self.fast_failure is None:
                self._next_trial = now + TRIAL_SECONDS
            # A list that succeeds disproves this failure, so it is kept as a list's.
            self.fast_failure, self._call_error = str(error), None
        elif isinstance(error, HttpStatus):
            self.fast_failure = None

    def answered(self, now: float) -> None:
        self.called_at, self._failures_in_a_row = now, 0
        self.fast_failure = self._call_error = None

    def call_error(self, now: float) -> ServerError | None:
        return self._call_error if now - self.called_at < CALL_FAILURE_SECONDS else None

    @property
    def heard_at(self) -> float:
        return max(self.called_at, self._failed_at)

    def last_error(self, now: float) -> ServerError | None:
        """For an account that nothing watches, so that a failed list may never be tried again."""
        if self._failed_at < self.called_at:
            return self.call_error(now)
        return self.error if now - self._failed_at < CALL_FAILURE_SECONDS else None

    def forgive(self) -> None:
        """Lets the next request try the server, however lately it failed."""
        self.fast_failure, self._failed_at = None, -math.inf

    @property
    def is_failing(self) -> bool:
        """Whether there is little hope that the next list arrives."""
        return self.error is not None and self._failed_at > -math.inf

    def admits(self, now: float) -> bool:
        """Whether to try the server. While calls fail fast, a yes uses up the next trial."""
        if self.fast_failure is None:
            return True
        if now < self._next_trial:
            return False
        self._next_trial = now + TRIAL_SECONDS
        return True

    def admits_listing(self, now: float) -> bool:
        has_just_failed = self.error is not None and now - self._failed_at < TRIAL_SECONDS
        return not has_just_failed and self.admits(now)


def may_pass(error: ServerError) -> bool:
    """Whether the failure may end without anybody changing the configuration."""
    return isinstance(error, ConnectFailed | SessionLost) or _status(error) in _PASSING


_PASSING = (429, *range(500, 600))


def _status(error: ServerError | None) -> int | None:
    return error.status if isinstance(error, HttpStatus) else None
