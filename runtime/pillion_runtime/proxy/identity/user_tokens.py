"""Users' tokens, from the broker: those of their own logins, and those got by exchange."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable

from pillion_core import user_api
from pillion_core.background import spawn
from pillion_core.config import ServerConfig
from pillion_core.user_api import Stamps, TokenRequest
from pillion_runtime.proxy.broker import Broker, BrokerFailed
from pillion_runtime.proxy.identity.tokens import Token
from pillion_runtime.proxy.user import LoginNeeded, NoToken, User

# For each server, so that one slow provider does not hold up the users of another.
_AT_ONCE = 16


class TokenDesk:
    """Owns a sidecar's requests for tokens, and its watch for logins and logouts."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))
        self._stamps: dict[Callable[[], None], str] = {}
        self._watching: asyncio.Task[None] | None = None

    async def ask(self, request: TokenRequest) -> user_api.Token:
        url, turns = self._broker.url.with_path(user_api.TOKEN_PATH), self._turns[request.server]
        try:
            return await self._broker.ask(
                "POST", url, request, user_api.Token, seconds=user_api.ANSWER_SECONDS, turns=turns
            )
        except BrokerFailed as error:
            raise NoToken(f"there is no token for this user: {error}") from None

    def watch(self, on_outdated: Callable[[], None], stamp: str) -> None:
        """Calls that once, when the stamp is outdated. With no stamp, it is not called any more."""
        if not stamp:
            self._stamps.pop(on_outdated, None)
            return
        self._stamps[on_outdated] = stamp
        if self._watching is None or self._watching.done():
            self._watching = spawn(self._watch())

    async def _watch(self) -> None:
        while self._stamps:
            await asyncio.sleep(user_api.CHECK_SECONDS)
            held = iter(set(self._stamps.values()))
            # While the broker is away, each token lasts for as long as the broker had allowed.
            with contextlib.suppress(BrokerFailed):
                while some := tuple(itertools.islice(held, user_api.MAX_STAMPS)):
                    await self._check(Stamps(some))

    async def _check(self, held: Stamps) -> None:
        url = self._broker.url.with_path(user_api.CHECK_PATH)
        outdated = set((await self._broker.ask("POST", url, held, Stamps, patience=0)).stamps)
        for on_outdated in [each for each, stamp in self._stamps.items() if stamp in outdated]:
            del self._stamps[on_outdated]
            on_outdated()


class UserTokens:
    """One user's tokens for one server. Owns the JWT that the broker is shown for them."""

    def __init__(self, desk: TokenDesk, user: User, on_outdated: Callable[[], None]) -> None:
        self.user = user
        self._desk = desk
        self._on_outdated = on_outdated
        self._is_closed = False

    async def fetch(self, server: ServerConfig, rejected: str | None) -> Token:
        if time.monotonic() >= self.user.expires:
            raise NoToken("this user's JWT has expired since the request named it; send a new one")
        refused = user_api.digest(rejected) if rejected else ""
        answer = await self._desk.ask(
            TokenRequest(self.user.jwt, server.name, user_api.digest(server.url), refused)
        )
        if not self._is_closed:
            self._desk.watch(self._on_outdated, answer.stamp)
        if not answer.access_token:
            raise LoginNeeded(answer.login_url)
        return Token(answer.access_token, answer.seconds)

    def close(self) -> None:
        self._is_closed = True
        self._desk.watch(self._on_outdated, "")
