"""What a server's refusal may mean: an answer, a lost session, or an unknown protocol version.

Servers refuse an old session in every way, and give ordinary errors the same statuses and words.
So these functions only raise a suspicion, which `Connection` settles with a harmless request.
"""

import re

from pillion_core.client.transports.base import Refusal
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_core.server_errors import OpeningRefused, ServerError

_SESSION_WORDS = re.compile(rb"session|initiali[sz]", re.IGNORECASE)
# What the SDKs answer an unknown session with.
_SESSION_CODES = (-32000, -32001, wire.INVALID_REQUEST)
# These are about the request's size or timing, or come from a gateway.
_UNRELATED_STATUSES = (408, 413, 429, 502, 503, 504)
# Ids, times and methods differ between two refusals that are otherwise the same.
_VARYING = re.compile(rb"\b\w*\d\w*\b|\b(?:tools|prompts|resources|completion|logging)\\?/[\w/]+")
_EXCERPT_BYTES = 2048


def of_error(response: Message) -> Refusal:
    """A JSON-RPC error that came with a status of success."""
    return Refusal(None, response, True, b"")


def status(refusal: Refusal) -> int:
    return refusal.status.status if refusal.status else 200


def code(refusal: Refusal) -> int | None:
    return wire.read(refusal.response.error or {}, "code", int) if refusal.response else None


def is_suspect(refusal: Refusal, has_session: bool) -> bool:
    """Whether it is worth asking if the connection still works."""
    if refusal.status is None:
        return _speaks_of_session(refusal) or code(refusal) in _SESSION_CODES
    if _speaks_of_session(refusal) or status(refusal) in (400, 404, 405, 410):
        return True
    if status(refusal) == 401 and is_for_agent(refusal):
        return True
    return has_session and status(refusal) not in _UNRELATED_STATUSES


def proves_loss(check: Refusal) -> bool:
    """Whether this refusal of a harmless request can only mean that the connection is void.

    An expired login is often called a session too, so 401 and 403 prove nothing.
    """
    if status(check) in (401, 403):
        return False
    return _speaks_of_session(check) or (
        status(check) in (400, 404, 405, 410) and not check.is_answer
    )


def was_turned_away(refusal: Refusal, check: Refusal) -> bool:
    """Whether a request met the same closed door as the harmless one, and so did not run."""
    is_door = _speaks_of_session(check) or 400 <= status(check) < 500
    return is_door and _signature(refusal) == _signature(check)


def is_for_agent(refusal: Refusal) -> bool:
    """Whether this is the server's answer to the request, and not a demand to log in."""
    return refusal.is_answer and not (refusal.status and refusal.status.challenges)


def may_be_about_version(refusal: Refusal, offered: str) -> bool:
    """Whether `initialize` may succeed with another version."""
    said = refusal.text or _said(refusal)
    if code(refusal) == protocol.UNSUPPORTED_VERSION:
        return any(v.encode() in said for v in protocol.LEGACY if v != offered)
    return status(refusal) in (200, 400, 422) or names_version(refusal)


def names_version(refusal: Refusal) -> bool:
    return re.search(rb"protocol.?version", _said(refusal), re.IGNORECASE) is not None


def as_error(refusal: Refusal, *, prefer_status: bool = False) -> ServerError | RpcError:
    if refusal.status and (prefer_status or not is_for_agent(refusal)):
        return refusal.status
    assert refusal.response
    return refusal.response.failure()


def as_declined(refusal: Refusal) -> ServerError:
    """The error for a refusal of the opening request."""
    return refusal.status or OpeningRefused(
        f"it refused to connect, with JSON-RPC error {code(refusal)}"
    )


def _said(refusal: Refusal) -> bytes:
    if refusal.response and refusal.response.error:
        return wire.encode(refusal.response.error)[:_EXCERPT_BYTES]
    return refusal.text[:_EXCERPT_BYTES]


def _speaks_of_session(refusal: Refusal) -> bool:
    return _SESSION_WORDS.search(_said(refusal)) is not None


def _signature(refusal: Refusal) -> object:
    return status(refusal), code(refusal), _VARYING.sub(b"", _said(refusal))
