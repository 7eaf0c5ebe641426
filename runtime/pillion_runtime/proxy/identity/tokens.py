"""Tokens that the sidecar fetches itself, as opposed to those that come in its config."""

from typing import NamedTuple, Protocol

from pillion_core.config import ServerConfig


class Token(NamedTuple):
    """An access token, and for how long it may be sent. That ends before the token does."""

    value: str
    seconds: float


class TokenSource(Protocol):
    """Gets one account's tokens. Its caller keeps each one, and never asks twice at once."""

    async def fetch(self, server: ServerConfig, rejected: str | None) -> Token:
        """`rejected` is a token that the server answered with 401. Raises `ServerError`."""
