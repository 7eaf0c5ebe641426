"""Whether a failed call is tried again, and when. No I/O and no clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pillion_core import headers
from pillion_core.config import RetryPolicy
from pillion_core.errors import PillionError
from pillion_core.server_errors import ConnectFailed, HttpStatus, ServerError

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 4.0
JITTER = 0.25

# A server can give these after it has acted.
_MAYBE_ACTED = (500, 502, 504)


@dataclass(frozen=True)
class RetryLimits:
    """How many attempts a call has, and for how long a new one may start."""

    attempts: int = 3
    budget_seconds: float = 30.0

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "RetryLimits":
        attempts = _positive(environment, "ARK_MCP_TOOL_CALL_MAX_ATTEMPTS", cls.attempts)
        if attempts != int(attempts):
            raise PillionError("ARK_MCP_TOOL_CALL_MAX_ATTEMPTS must be a whole number")
        budget = _positive(
            environment, "ARK_MCP_TOOL_CALL_RETRY_BUDGET_SECONDS", cls.budget_seconds
        )
        return cls(int(attempts), budget)


def _positive(environment: Mapping[str, str], name: str, default: float) -> float:
    text = environment.get(name, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = 0
    if not 0 < value < math.inf:
        raise PillionError(f"{name} must be a number above zero, not {text[:40]!r}")
    return value


def is_transient(
    error: ServerError, policy: RetryPolicy, *, is_unsafe: bool, is_invited: bool
) -> bool:
    """`is_unsafe` is for a declared unsafe write, and `is_invited` for a valid Retry-After."""
    if not isinstance(error, HttpStatus):
        return isinstance(error, ConnectFailed)
    may_repeat = error.before_request or policy == "always"
    if error.status in _MAYBE_ACTED:
        return may_repeat or (policy == "auto" and not is_unsafe)
    if error.status == 503:
        # A gateway also says 503 when its connection was reset after the call had arrived.
        return may_repeat or is_invited or not is_unsafe
    return error.status == 429


def delay(failures: int, chance: float, at_least: float = 0.0) -> float:
    """The wait after that many failed attempts. `chance` is uniform in [0, 1]."""
    backoff = min(FIRST_DELAY_SECONDS * 2.0 ** min(failures - 1, 16), MAX_DELAY_SECONDS)
    return max(backoff * (1 + JITTER * (2 * chance - 1)), min(at_least, MAX_DELAY_SECONDS))


def retry_after(header: str | None, now: float) -> float | None:
    """The seconds that a Retry-After header asks for, if it is valid. `now` is Unix time."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    date = headers.date(text)
    return None if date is None else max(date - now, 0.0)
