"""Where an exchange takes place.

Whoever edits an MCPServer chooses its address and its CA, and that server chooses its issuer. So
none of these decides where a user's JWT goes: only the chart's `broker.userIssuers` does.
"""

import dataclasses
from typing import NamedTuple

from pillion_controller.broker.exchange.kept import Kept, Result
from pillion_controller.broker.user import User
from pillion_controller.oauth import discovery
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed, OAuthProblem
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import Endpoints
from pillion_core import user_api
from pillion_core.config import ServerConfig
from pillion_kube.login import urls

KEEP_SECONDS = 300.0
_KEEP_FAILURE_SECONDS = 10.0
_MAX_KEPT = 1000


class Place(NamedTuple):
    """An issuer's token endpoint, and the subject whose CA and rules requests to it follow."""

    subject: Subject
    endpoints: Endpoints


def settings_of(subject: Subject) -> str:
    """Differs whenever the MCPServer changes in a way that outdates its metadata or its tokens."""
    metadata, target = subject.server.metadata, subject.target
    options = subject.options.model_dump_json(exclude_unset=True)
    return user_api.digest(repr((subject.server.key, metadata.uid, target.url, target.ca, options)))


def may_see_jwt(issuer: str, user: User) -> bool:
    return any(urls.same_issuer(issuer, each) for each in (user.issuer, *user.trust.exchange_at))


class Places:
    """Owns the metadata of servers and issuers."""

    def __init__(self) -> None:
        self._servers: Kept[Discovered | DiscoveryFailed] = Kept(_MAX_KEPT)
        self._issuers: Kept[Endpoints] = Kept(_MAX_KEPT)

    async def metadata(self, subject: Subject) -> Discovered | DiscoveryFailed:
        """What the server publishes. One that is only ever called for users may publish nothing."""

        async def discover() -> Result[Discovered | DiscoveryFailed]:
            try:
                hint = await discovery.ask_for_challenge(subject)
                return Result(await discovery.discover(subject, hint), KEEP_SECONDS)
            except DiscoveryFailed as failure:
                return Result(DiscoveryFailed(str(failure)), _KEEP_FAILURE_SECONDS)

        return await self._servers.get(settings_of(subject), discover)

    async def for_jwt(self, subject: Subject, user: User, issuer: str) -> Place:
        """The place to which the user's JWT may be sent. Raises if that issuer is no such place."""
        if not may_see_jwt(issuer, user):
            raise OAuthProblem(
                f"the issuer {subject.show(issuer)} may not be sent JWTs from {user.issuer}; if "
                "it should, an operator must add it to that issuer's exchangeAt in the chart's "
                "broker.userIssuers"
            )
        chosen = ServerConfig(
            subject.target.name, subject.target.source, issuer, ca=user.trust.ca or None
        )
        try:
            return await self.of(dataclasses.replace(subject, target=chosen), issuer)
        except DiscoveryFailed as failure:
            # What follows a semicolon is advice about the MCPServer's own settings.
            cause = str(failure).partition(";")[0]
            raise DiscoveryFailed(
                f"{cause}; check that issuer and its ca in the chart's broker.userIssuers"
            ) from None

    async def of(self, subject: Subject, issuer: str) -> Place:
        """The endpoint that the issuer itself names. Metadata from elsewhere can claim its name."""

        async def fetch() -> Result[Endpoints]:
            found = await discovery.issuer_metadata(subject, issuer)
            methods = found.token_endpoint_auth_methods_supported
            return Result(
                Endpoints(found.issuer, found.token_endpoint, None, methods), KEEP_SECONDS
            )

        key = issuer, subject.address, subject.target.ca
        return Place(subject, await self._issuers.get(key, fetch))
