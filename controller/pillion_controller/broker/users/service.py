"""The broker's parts for users, put together."""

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
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import Key


class Users:
    """Owns the issuers, the servers, and each mode's source of tokens."""

    def __init__(
        self,
        kube: Kube,
        namespaces: tuple[str, ...],
        allow_loopback: bool,
        trusts: Sequence[Trust],
        login_url: str | None,
        key_secret: Key | None,
    ) -> None:
        context = Context(kube, _nothing, _nothing, allow_loopback, namespaces=namespaces)
        self._issuers, self._servers = Issuers(context, trusts), Servers(context)
        self._selected = Selected(kube, self._servers)
        self._exchanges = Exchanges()
        self._logins = None
        if login_url and key_secret:
            self._logins = Logins(context, self._issuers, self._servers, login_url, key_secret)
        self.verify = self._issuers.verify
        self.work = [self._servers.run, *(self._logins.work if self._logins else ())]
        self.pages = self._logins.pages.application if self._logins else None

    def add_routes(self, api: serving.Api) -> None:
        sources: dict[str | None, routes.Source] = {
            "perUser": self._own_login,
            "exchange": self._exchanged,
        }
        routes.add(api, self._issuers, self._selected, sources, self._is_outdated)

    def is_ready(self) -> bool:
        has_records = self._logins is None or self._logins.records.is_ready()
        return self._servers.is_ready() and has_records

    async def close(self) -> None:
        if self._logins:
            await self._logins.tokens.close()

    async def _own_login(self, server: Server, user: User, rejected: str) -> Token:
        if self._logins is None:
            raise Refused("denied", "users cannot log in until the chart's broker.loginURL is set")
        if not user.trust.client_id:
            raise Refused(
                "denied",
                f"users of {user.issuer} cannot log in until it has a clientID in the chart's "
                "broker.userIssuers",
            )
        return await self._logins.tokens.token(server, user.name, rejected)

    async def _exchanged(self, server: Server, user: User, rejected: str) -> Token:
        access_token, usable_until = await self._exchanges.token(server, user, rejected)
        return Token(max(usable_until - time.time(), 0), access_token=access_token)

    def _is_outdated(self, stamp: str) -> bool:
        return self._logins is None or self._logins.records.is_outdated(stamp)


def _nothing(*arguments: object, **named: object) -> None:
    """The broker writes no Event and no status for an MCPServer."""
