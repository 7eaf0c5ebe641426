"""The broker's parts for users. With no issuer, they run nothing and verify nobody."""

import time
from collections.abc import Sequence

from pillion_controller.broker import serving
from pillion_controller.broker.exchange.exchanges import Exchanges
from pillion_controller.broker.issuers.trusted import Issuers
from pillion_controller.broker.logins.service import Logins
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.servers import Server, Servers
from pillion_controller.broker.user import Trust, User
from pillion_controller.broker.users import routes
from pillion_controller.broker.users.selected import Selected
from pillion_controller.probing.hooks import Context
from pillion_core.user_api import Token
from pillion_kube.resources.kinds import Key


class Users:
    """Owns the issuers, the servers, and each mode's source of tokens."""

    def __init__(
        self,
        context: Context,
        trusts: Sequence[Trust],
        login_url: str | None,
        key_secret: Key | None,
    ) -> None:
        self.issuers = Issuers(context, trusts)
        self._servers = Servers(context)
        self._selected = Selected(context.kube, self._servers)
        self._exchanges = Exchanges()
        self.work = [self._servers.run] if trusts else []
        self.logins = None
        if login_url and key_secret:
            self.logins = Logins(context, self.issuers, self._servers, login_url, key_secret)
            self.work += self.logins.work

    def add_routes(self, api: serving.Api) -> None:
        sources: dict[str | None, routes.Source] = {
            "perUser": self._own_login,
            "exchange": self._exchanged,
        }
        routes.add(api, self.issuers, self._selected, sources, self._is_outdated)

    def is_ready(self) -> bool:
        has_records = self.logins is None or self.logins.records.is_ready()
        return not self.work or (self._servers.is_ready() and has_records)

    async def close(self) -> None:
        if self.logins:
            await self.logins.tokens.close()

    async def _own_login(self, server: Server, user: User, rejected: str) -> Token:
        if self.logins is None:
            raise Refused("denied", "users cannot log in until the chart's broker.loginURL is set")
        if not user.trust.client_id:
            raise Refused(
                "denied",
                f"users of {user.issuer} cannot log in until it has a clientID in the chart's "
                "broker.userIssuers",
            )
        return await self.logins.tokens.token(server, user.name, rejected)

    async def _exchanged(self, server: Server, user: User, rejected: str) -> Token:
        access_token, usable_until = await self._exchanges.token(server, user, rejected)
        return Token(max(usable_until - time.time(), 0), access_token=access_token)

    def _is_outdated(self, stamp: str) -> bool:
        return self.logins is None or self.logins.records.is_outdated(stamp)
