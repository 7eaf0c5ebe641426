"""Whoever puts a call before a person: the broker in a cluster, or `pillion run` on a terminal."""

from typing import Protocol

from pillion_core.broker_api import Request, Ticket
from pillion_core.errors import ExpectedError


class NoAnswer(ExpectedError):
    """Nobody could be asked, or the answer cannot be had. The message says why, for the model."""


class Approver(Protocol):
    """Keeps requests for approval. Every method but `withdraw` may raise `NoAnswer`."""

    async def open(self, request: Request) -> Ticket:
        """Returns once a person can see the request."""

    async def decided(self, ticket: Ticket) -> Ticket:
        """Returns once the request is no longer pending."""

    async def claim(self, ticket: Ticket) -> None:
        """Uses an approval up. The call may be sent only if this returns."""

    async def withdraw(self, ticket: Ticket) -> None:
        """Ends a request that no call waits for, if that can be done."""
