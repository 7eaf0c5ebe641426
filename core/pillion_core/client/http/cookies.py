"""The cookies that one server has set for one session, such as a load balancer's choice of replica.

They only ever go back to the origin that set them, so Domain, Path and Secure change nothing.
"""

import re
import time
from collections.abc import Iterable
from math import inf

from pillion_core import headers

MAX_COOKIES = 32
MAX_COOKIE_LENGTH = 4096

_PAIR = re.compile(r"([!#-:<>-~]+)\s*=\s*([ -:<-~]*)")
_SECONDS = re.compile(r"-?\d{1,12}")


class Cookies:
    """Owns each cookie's value and the time when it expires."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[str, float]] = {}

    def take(self, set_cookies: Iterable[str]) -> None:
        """Reads `Set-Cookie` values. Those that are malformed or too long are ignored."""
        for text in set_cookies:
            first, *attributes = text.split(";")
            if len(first) <= MAX_COOKIE_LENGTH and (pair := _PAIR.fullmatch(first.strip())):
                self.held.pop(pair[1], None)
                self.held[pair[1]] = pair[2], _expiry(attributes)
            if len(self.held) > MAX_COOKIES:
                del self.held[next(iter(self.held))]

    def header(self, configured: str) -> str:
        """The `Cookie` value. A cookie that the user has configured wins over the server's."""
        own = [part.strip() for part in configured.split(";") if part.strip()]
        taken, now = {part.partition("=")[0] for part in own}, time.time()
        live = (name for name, (_, ends) in self.held.items() if ends > now and name not in taken)
        return "; ".join([*own, *(f"{name}={self.held[name][0]}" for name in live)])


def _expiry(attributes: list[str]) -> float:
    pairs = (attribute.partition("=") for attribute in attributes)
    values = {name.strip().lower(): value.strip() for name, _, value in pairs}
    if _SECONDS.fullmatch(values.get("max-age", "")):
        return time.time() + int(values["max-age"])
    date = headers.date(values["expires"]) if "expires" in values else None
    return inf if date is None else date
