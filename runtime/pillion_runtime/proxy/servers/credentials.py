"""Where an account's credentials come from. A new way to authenticate is a new source."""

import asyncio
import contextlib
from typing import NamedTuple, Protocol

from pillion_core import credentials
from pillion_core.config import ServerConfig
from pillion_runtime.proxy.policy.overrides import Headers
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.user import UserNeeded

NEW_TOKEN_WAIT_SECONDS = 10.0


class Target(NamedTuple):
    """Where an account's requests go, and with which headers."""

    server: ServerConfig
    headers: dict[str, str]
    # The MCPServer's own login applies, since no override has taken its place.
    uses_login: bool

    @property
    def token(self) -> str | None:
        """The credential among the headers that can be renewed."""
        return self.server.bearer if self.uses_login else None

    @property
    def identity(self) -> object:
        """What a session depends on. A new token for the same login keeps it."""
        server, token = self.server, self.token
        address = server.url, server.secret_url, server.socket, server.transport, server.ca
        lasting: dict[str, str | None] = {
            name.lower(): value for name, value in self.headers.items()
        }
        lasting |= {"authorization": None} if token else {}
        return address, server.timeout, server.dpop_key, lasting


class CredentialSource(Protocol):
    """Gives one account its credentials."""

    @property
    def is_due(self) -> bool:
        """Whether the next request has to wait for `obtain`."""

    def target(self) -> Target: ...

    async def obtain(self) -> None:
        """Gets the token that `target` lacks. Raises `ServerError`."""

    async def renew(self, rejected: str) -> bool:
        """Whether `target` now has another token than the one that the server rejected."""


class SharedCredentials:
    """Owns the pod's credentials for a server: its headers, its OAuth token and the Agent's."""

    is_due = False

    def __init__(self, grant: Grant) -> None:
        self._grant = grant
        self._reconfigured = asyncio.Event()

    def reconfigure(self, grant: Grant) -> None:
        self._grant = grant
        self._reconfigured.set()
        self._reconfigured.clear()

    def target(self) -> Target:
        server, own = self._grant.server, self._grant.headers
        uses_login = "authorization" not in map(str.lower, own)
        return Target(server, credentials.headers_for(server, own), uses_login)

    async def obtain(self) -> None:
        """They come with the config."""

    async def renew(self, rejected: str) -> bool:
        """A refresh can end the old token before the new one has reached this pod."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(NEW_TOKEN_WAIT_SECONDS):
                while self._grant.server.bearer == rejected:
                    await self._reconfigured.wait()
        return self._grant.server.bearer not in (None, rejected)


class NoCredentials:
    """Stands in for those of a request that names no user, at a server that needs one."""

    is_due = True

    def __init__(self, shared: CredentialSource) -> None:
        self._shared = shared

    def target(self) -> Target:
        return Target(self._shared.target().server, {}, False)

    async def obtain(self) -> None:
        raise UserNeeded

    async def renew(self, rejected: str) -> bool:
        return False


class RunCredentials:
    """Owns the headers that one run sets. A credential among them replaces all shared ones."""

    def __init__(self, shared: CredentialSource, overrides: Headers) -> None:
        self._shared = shared
        self._own = dict(overrides)

    @property
    def is_due(self) -> bool:
        return self._shared.is_due

    def target(self) -> Target:
        shared = self._shared.target()
        server, headers = credentials.for_run(shared.server, shared.headers, self._own)
        keeps_login = "authorization" not in self._own and (
            not credentials.has_own(server, self._own) or "authorization" in map(str.lower, headers)
        )
        return Target(server, headers, shared.uses_login and keeps_login)

    async def obtain(self) -> None:
        await self._shared.obtain()

    async def renew(self, rejected: str) -> bool:
        return await self._shared.renew(rejected)
