"""Credentials that the sidecar fetches as it needs them: a user's, or the workload's."""

import asyncio
import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from pillion_core import credentials
from pillion_core.background import spawn
from pillion_runtime.proxy.identity.tokens import TokenSource
from pillion_runtime.proxy.servers.credentials import CredentialSource, Target
from pillion_runtime.proxy.user import LoginNeeded


class FetchedCredentials:
    """Owns one token, and the one fetch that all who need the next are waiting for.

    The token replaces every shared credential, since a server that got both could act as either.
    """

    def __init__(
        self, shared: CredentialSource, source: TokenSource, on_change: Callable[[], None]
    ) -> None:
        self.token: str | None = None
        self._shared = shared
        self._source = source
        self._on_change = on_change
        self._due_at = -math.inf
        self._rejected: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def target(self) -> Target:
        shared, own = self._shared.target(), {"Authorization": f"Bearer {self.token}"}
        server, headers = credentials.for_run(shared.server, shared.headers, own)
        if self.token is None:
            del headers["Authorization"]
        return Target(replace(server, bearer=self.token, login=None), headers, True)

    async def obtain(self) -> None:
        if self._fetching is None:
            self._fetching = spawn(self._fetch())
        await asyncio.shield(self._fetching)

    async def renew(self, rejected: str) -> bool:
        # A fetch that is under way was not told of the rejection, and may bring the same token.
        if self._fetching:
            await self.obtain()
        if self.token == rejected:
            self._rejected = rejected
            self.expire()
        if self.is_due:
            await self.obtain()
        return self.token != rejected

    def expire(self) -> None:
        self._due_at = -math.inf

    async def _fetch(self) -> None:
        asked = time.monotonic()
        try:
            token = await self._source.fetch(self._shared.target().server, self._rejected)
        except LoginNeeded:
            self._take(None, -math.inf)
            raise
        finally:
            self._fetching = None
        self._take(token.value, asked + token.seconds)

    def _take(self, token: str | None, due_at: float) -> None:
        self.token, self._due_at, self._rejected = token, due_at, None
        self._on_change()
