"""Lets a modern client answer a server's questions about an approved call, without a new approval.

Such a client sends each answer as a new call, with the `requestState` of the last result. The
server's own state stays here, and the client gets a random token that is good for one such call
with the same arguments. So it can neither invent a state nor use one twice.
"""

import secrets
import time
from dataclasses import dataclass

from msgspec import Raw

from pillion_core.mcp import wire
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.approval.record import Approval

# From the approval until the last round.
LIFETIME_SECONDS = 1800.0
MAX_OPEN = 64
MAX_STATE_BYTES = 128 << 10


@dataclass(frozen=True)
class Round:
    """An approved call that its server has interrupted."""

    approval: Approval
    state: Raw | None


class Rounds:
    """Owns the tokens that have been handed out and not yet used. The oldest give way."""

    def __init__(self) -> None:
        self._open: dict[str, Round] = {}

    def keep(self, approval: Approval, state: Raw | None) -> Raw:
        """The `requestState` that the client gets in place of the server's."""
        if state is not None and len(state) > MAX_STATE_BYTES:
            raise ServerError(
                f"its requestState is larger than {MAX_STATE_BYTES >> 10} KiB, "
                "the most for an approved call"
            )
        token = f"pillion-{secrets.token_urlsafe(24)}"
        self._open[token] = Round(approval, None if state is None else state.copy())
        if len(self._open) > MAX_OPEN:
            del self._open[next(iter(self._open))]
        return wire.raw(token)

    def take(self, token: str, identity: bytes) -> Round | None:
        found = self._open.get(token)
        if found is None or found.approval.identity != identity:
            return None
        del self._open[token]
        is_current = time.monotonic() - found.approval.decided_at < LIFETIME_SECONDS
        return found if is_current else None
