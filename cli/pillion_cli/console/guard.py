"""Which requests the console answers, and the headers that confine its page. It does no I/O.

The token is the first part of every path. A cookie would also be sent to every other port of
localhost, and a header cannot be set on a page load, so neither is used.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    # The page's address holds the token, and a login opens another site.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Server": "pillion",
}


class Refusal(NamedTuple):
    """An HTTP status, and a sentence for whoever sent the request."""

    status: int
    message: str


def foreign(hosts: Sequence[str], origins: Sequence[str], port: int) -> Refusal | None:
    """Refuses a name that another site has pointed at loopback, and another site's request."""
    suffixes = ("", ":80") if port == 80 else (f":{port}",)
    own = [name + suffix for name in ("127.0.0.1", "localhost") for suffix in suffixes]
    if len(hosts) != 1 or hosts[0].lower() not in own:
        return Refusal(403, f"The console answers only as 127.0.0.1:{port} or localhost:{port}.")
    if any(origin != f"http://{hosts[0].lower()}" for origin in origins):
        return Refusal(403, "The console answers only its own page.")
    return None


def starts_with(path: str, token: str) -> bool:
    first = path.removeprefix("/").partition("/")[0]
    return secrets.compare_digest(first.encode(errors="replace"), token.encode())


NO_TOKEN = Refusal(401, "Open the address that `pillion console` printed. Each run has a new one.")
