"""Whether a failed call is tried again, and when. No I/O and no clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from pillion_core.config import RetryPolicy
from pillion_core.errors import PillionError
from pillion_core.server_errors import ConnectFailed, HttpStatus, ServerError

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 4.0
JITTER = 0.25

_TURNED_AWAY = (429, 503)
# A server can give these after it has acted.
_MAYBE_ACTED = (500, 502, 504)


@dataclass(frozen=True)
class RetryLimits:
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


def is_transient(error: ServerError, policy: RetryPolicy, unsafe_write: bool) -> bool:
    if not isinstance(error, HttpStatus):
        return isinstance(error, ConnectFailed)
    if error.status in _MAYBE_ACTED:
        return error.before_request or policy == "always" or (policy == "auto" and not unsafe_write)
    return error.status in _TURNED_AWAY


def delay(failures: int, chance: float, at_least: float = 0.0) -> float:
    """The wait after that many failed attempts. `chance` is uniform in [0, 1]."""
    backoff = min(FIRST_DELAY_SECONDS * 2.0 ** min(failures - 1, 16), MAX_DELAY_SECONDS)
    return max(backoff * (1 + JITTER * (2 * chance - 1)), min(at_least, MAX_DELAY_SECONDS))


def retry_after(header: str | None, now: float) -> float:
    """The seconds that a Retry-After header asks for, `now` being Unix time. Junk asks for none."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        date = parsedate_tz(text)
        return max(mktime_tz(date) - now, 0.0) if date else 0.0
    except (ValueError, OverflowError, IndexError):
        return 0.0
