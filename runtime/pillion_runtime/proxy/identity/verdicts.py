"""Has the broker verify each JWT once, and keeps the verdict until the JWT expires."""

import asyncio
import re
import time

from pillion_core import user_api
from pillion_core.background import spawn
from pillion_core.text import visible
from pillion_core.user_api import Verified, Verify
from pillion_runtime.proxy.broker import Broker, BrokerFailed
from pillion_runtime.proxy.user import User, UserRefused

# Past either limit the verdict that was used longest ago goes, and its JWT is verified again.
MAX_KEPT = 4096
MAX_KEPT_CHARACTERS = 6 << 20
# A check outlasts a request that is cancelled, so the limit on requests does not bound them.
MAX_CHECKS = 1024
_AT_ONCE = 16

_JWT = re.compile(r"\s*(?:bearer +)?([\w-]+\.[\w-]+\.[\w-]*)\s*", re.ASCII | re.IGNORECASE)
_NO_BROKER = (
    "there is no broker to verify it; in a cluster, set the chart's broker.enabled and "
    "broker.userIssuers, and restart this pod"
)


class Verdicts:
    """Owns the users that have been verified, and the checks under way, by the text as given."""

    def __init__(self, broker: Broker | None) -> None:
        self._broker = broker
        self._kept: dict[str, User] = {}
        self._characters = 0
        self._checks: dict[str, asyncio.Task[User]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def user(self, text: str) -> User:
        """Raises `UserRefused`."""
        if user := self._kept.pop(text, None):
            if time.monotonic() < user.expires:
                self._kept[text] = user
                return user
            self._characters -= len(text)
        if text not in self._checks:
            if len(self._checks) >= MAX_CHECKS:
                raise UserRefused(f"{MAX_CHECKS} JWTs are waiting to be verified", may_pass=True)
            self._checks[text] = spawn(self._check(text))
        return await asyncio.shield(self._checks[text])

    async def _check(self, text: str) -> User:
        try:
            user = await self._verify(jwt_in(text))
        finally:
            del self._checks[text]
        self._kept[text] = user
        self._characters += len(text)
        while len(self._kept) > MAX_KEPT or self._characters > MAX_KEPT_CHARACTERS:
            oldest = next(iter(self._kept))
            del self._kept[oldest]
            self._characters -= len(oldest)
        return user

    async def _verify(self, jwt: str) -> User:
        if self._broker is None:
            raise UserRefused(_NO_BROKER)
        url, asked = self._broker.url.with_path(user_api.VERIFY_PATH), time.monotonic()
        try:
            verified = await self._broker.ask(
                "POST",
                url,
                Verify(jwt),
                Verified,
                seconds=user_api.ANSWER_SECONDS,
                turns=self._turns,
            )
        except BrokerFailed as error:
            if error.refusal and error.refusal.code == "bad-user":
                raise UserRefused(visible(error.refusal.message, limit=1000)) from None
            raise UserRefused(f"it could not be verified: {error}", may_pass=True) from None
        expires = asked + verified.seconds
        return User(verified.issuer, verified.subject, verified.claims, jwt, expires)


def jwt_in(text: str) -> str:
    """The JWT alone. One that was copied from an Authorization header comes with its scheme."""
    if len(text) > user_api.MAX_JWT_LENGTH:
        raise UserRefused(f"it is longer than {user_api.MAX_JWT_LENGTH >> 10} KiB")
    if not text.strip():
        raise UserRefused("it is empty, or not a string; leave it out to name no user")
    if (match := _JWT.fullmatch(text)) is None:
        raise UserRefused("it is not a signed JWT, which has three parts with dots between them")
    return match[1]
