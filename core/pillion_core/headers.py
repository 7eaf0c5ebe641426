"""The rules for headers that users give a server: which are valid, and how they merge."""

import re
from collections.abc import Mapping

MAX_VALUE_LENGTH = 16 << 10

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,256}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_FRAMING = re.compile(
    r"accept|accept-encoding|connection|content-.*|expect|keep-alive|last-event-id|te|trailer"
    r"|transfer-encoding|upgrade|mcp-(session-id|protocol-version|method|name|param-.*)",
    re.IGNORECASE,
)
_ROUTING = re.compile(
    r"host|origin|forwarded|via|proxy-.*|x-forwarded-.*|x-(original|rewrite)-.*|x-real-ip|x-host"
    r"|x-(http-)?method(-override)?|x-envoy-.*|l5d-.*|pillion-.*",
    re.IGNORECASE,
)


def problem(name: str, value: str) -> str | None:
    """Why the header cannot be sent, in words that never hold its value."""
    if not _NAME.fullmatch(name):
        return "the name is not a valid header name"
    if _CONTROL.search(value):
        return "the value has a line break or another control character inside"
    if len(value) > MAX_VALUE_LENGTH:
        return f"the value is longer than {MAX_VALUE_LENGTH} characters"
    return None


def is_framing(name: str) -> bool:
    """Whether the transport owns this header, so that a configured value is not sent."""
    return _FRAMING.fullmatch(name.replace("_", "-")) is not None


def is_routing(name: str) -> bool:
    """Whether this header can steer a request to another place, which no run may do."""
    return _ROUTING.fullmatch(name.replace("_", "-")) is not None


def merge(*layers: Mapping[str, str]) -> dict[str, str]:
    """Merges without regard to case. The last layer wins."""
    merged = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return dict(merged.values())


def date(text: str) -> float | None:
    """An HTTP date as seconds since 1970, or None if it is no date."""
    # Few servers send one that matters, and this import would slow every sidecar's start.
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(text)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError, IndexError):
        return None
