"""What makes two calls the same call, so that they may share a request for approval."""

import hashlib
import json
from operator import itemgetter

from msgspec import Raw

from pillion_runtime.proxy.policy.overrides import Headers
from pillion_runtime.proxy.user import UserKey


def of(server: str, tool: str, arguments: Raw, overrides: Headers, user: UserKey | None) -> bytes:
    """Spacing, escapes and the order of keys do not count. Each digit of a number does."""
    value = json.loads(
        bytes(arguments),
        # As a tuple and as bytes, an object cannot be taken for an array, or a number for a string.
        object_pairs_hook=lambda pairs: tuple(sorted(pairs, key=itemgetter(0))),
        parse_int=str.encode,
        parse_float=str.encode,
    )
    return hashlib.sha256(ascii((server, tool, value, overrides, user)).encode()).digest()
