"""Whose state a server session holds, and whether that state has been lost.

A legacy client is a conversation. Any request may name another. Requests with neither cannot be
told apart, so they are one conversation together. Each user has a part of it to themselves.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from pillion_core.client.request import Peer
from pillion_runtime.proxy.user import UserKey

# Of named conversations, and of one conversation's users and the accounts that it has written to.
MAX_REMEMBERED = 10_000
_MIXED = -1


@dataclass(slots=True)
class Footprint:
    """What one conversation has written through one account.

    An epoch numbers a connection, so another epoch than that of the writes means that their state
    is gone. A call that arrived before the caller was told was still made with that state in mind.
    """

    epoch: int | None = None
    refused_at: float = -math.inf
    noted_at: float = math.inf

    def admits_write(self, epoch: int, arrived: float, now: float) -> bool:
        if self.epoch not in (None, epoch):
            self.epoch, self.refused_at, self.noted_at = None, now, math.inf
        return arrived > self.refused_at

    def needs_note(self, epoch: int, arrived: float) -> bool:
        is_lost = self.epoch not in (None, epoch)
        return (is_lost and arrived <= self.noted_at) or arrived <= self.refused_at

    def noted(self, now: float) -> None:
        if self.epoch is not None:
            self.noted_at = min(self.noted_at, now)

    def wrote(self, epoch: int) -> None:
        # Two writes at once can land on both sides of a loss.
        self.epoch = epoch if self.epoch in (None, epoch) else _MIXED


class Conversation:
    """Owns the record of one client's writes, which outlasts its sessions with the servers."""

    def __init__(
        self, client: Peer | None = None, *, user: UserKey | None = None, is_anonymous: bool = False
    ) -> None:
        # The legacy client that takes what a server says outside of any request.
        self.client = client
        self.user = user
        # Its requests may come from any number of clients.
        self.is_anonymous = is_anonymous
        self.footprints: dict[Hashable, Footprint] = {}
        self.parts: dict[UserKey, Conversation] = {}

    def part_of(self, user: UserKey) -> "Conversation":
        part = self.parts.pop(user, None) or Conversation(user=user, is_anonymous=self.is_anonymous)
        self.parts[user] = part
        if len(self.parts) > MAX_REMEMBERED:
            del self.parts[next(iter(self.parts))]
        return part

    def wrote(self, account: Hashable, epoch: int) -> None:
        footprint = self.footprints.pop(account, None) or Footprint()
        self.footprints[account] = footprint
        footprint.wrote(epoch)
        if len(self.footprints) > MAX_REMEMBERED:
            del self.footprints[next(iter(self.footprints))]


class Conversations:
    """Owns the conversations that are not a legacy client's own."""

    def __init__(self) -> None:
        self.anonymous = Conversation(is_anonymous=True)
        self._by_name: dict[str | bytes, Conversation] = {}

    def named(self, name: str) -> Conversation:
        return self._remember(name, is_anonymous=False)

    def anonymous_with(self, capabilities: bytes) -> Conversation:
        """A legacy session's capabilities are fixed, so requests with others cannot share it."""
        return self._remember(capabilities, is_anonymous=True)

    def _remember(self, name: str | bytes, *, is_anonymous: bool) -> Conversation:
        conversation = self._by_name.pop(name, None) or Conversation(is_anonymous=is_anonymous)
        self._by_name[name] = conversation
        if len(self._by_name) > MAX_REMEMBERED:
            del self._by_name[next(iter(self._by_name))]
        return conversation
