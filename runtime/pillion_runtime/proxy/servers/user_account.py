"""A server under one user's token, through that user's logins and logouts."""

from collections.abc import Awaitable, Callable

from pillion_core.client.listing import Kind
from pillion_core.mcp import protocol
from pillion_runtime.proxy.identity.user_tokens import UserTokens
from pillion_runtime.proxy.policy.overrides import Headers
from pillion_runtime.proxy.servers.account import Account, Keeper
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.credentials import CredentialSource, RunCredentials
from pillion_runtime.proxy.servers.fetched import FetchedCredentials
from pillion_runtime.proxy.servers.session import Listed
from pillion_runtime.proxy.user import LoginNeeded, User

# How long the broker's links last.
LINK_SECONDS = 1800.0


class UserAccount(Account):
    """Owns a user's token. While they have no login, its only tool is one that gives the link."""

    def __init__(
        self, server: Keeper, shared: CredentialSource, user: User, overrides: Headers
    ) -> None:
        # None while the broker has yet to say.
        self.is_logged_in: bool | None = None
        self._tokens = UserTokens(server.sidecar.token_desk, user, self._outdated)
        self._own = FetchedCredentials(shared, self._tokens, self._token_changed)
        credentials = RunCredentials(self._own, overrides) if overrides else self._own
        super().__init__(server, credentials, overrides, user.key)

    def awaits_news(self, now: float) -> bool:
        return self.is_logged_in is False and now - self.used_at < LINK_SECONDS

    def used_by(self, user: User | None) -> None:
        super().used_by(user)
        if user and user.expires > self._tokens.user.expires:
            self._tokens.user = user

    async def listing(self, kind: Kind, fetch: Callable[[], Awaitable[Listed]]) -> Listed:
        try:
            return await super().listing(kind, fetch)
        except LoginNeeded:
            return Catalog.stand_in(kind, self.server.name, self.max_name_length), 0

    def close(self) -> None:
        self._tokens.close()
        super().close()

    def _token_changed(self) -> None:
        before, self.is_logged_in = self.is_logged_in, self._own.token is not None
        if before not in (None, self.is_logged_in):
            self._start_afresh()
        self.take_token()

    def _outdated(self) -> None:
        """The user has logged in or out somewhere. Their next request finds out which."""
        self.is_logged_in = None
        self._own.expire()
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Nothing of a login outlasts it, and listeners are told that their lists have changed."""
        self.health.forgive()
        for session in self:
            session.drop(session.connection)
            session.lists.kept.clear()
        for capability in protocol.LIST_CHANGED.values():
            self.server.announce(self, capability, None)
