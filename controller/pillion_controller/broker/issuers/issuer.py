"""One issuer's metadata and keys, which are fetched when needed and never too often."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pillion_controller.broker import servers
from pillion_controller.broker.issuers import jwts
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.user import Trust, User
from pillion_controller.oauth.errors import OAuthProblem
from pillion_controller.oauth.subject import Subject
from pillion_controller.oauth.transport import fetch_document
from pillion_controller.probing.hooks import Context
from pillion_core import config, log
from pillion_kube.login import urls

# A key that the issuer has withdrawn stops working after this time.
FRESH_SECONDS = 300.0
# While the issuer cannot be reached, its last keys serve for this long.
STALE_SECONDS = 3600.0
# The least time between two fetches, however many JWTs name an unknown key.
PAUSE_SECONDS = 3.0


class Metadata(msgspec.Struct, frozen=True):
    """The part of an issuer's OpenID configuration that the broker reads."""

    issuer: str
    jwks_uri: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    scopes_supported: tuple[str, ...] = ()
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()


class Published(NamedTuple):
    """What one fetch gave."""

    metadata: Metadata
    keys: list[jwts.Claims]
    # When the fetch began.
    at: float


class Issuer:
    """Owns what the issuer last published, and the one fetch that all who wait for more share."""

    def __init__(self, context: Context, trust: Trust) -> None:
        self.trust = trust
        # The issuer stands in a server's place, so that the same transport and guards apply.
        self.subject = Subject(
            context,
            servers.resource(("pillion", "issuer"), "", trust.issuer, {"sendResource": False}),
            config.ServerConfig("issuer", url=trust.issuer, ca=trust.ca or None),
        )
        self._published: Published | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._tried_at = -math.inf
        self._problem = ""

    async def verify(self, token: jwts.Unverified, audiences: Sequence[str]) -> User:
        asked_at = time.monotonic()
        published = await self.published()
        if not jwts.is_signed(token, published.keys):
            may_be_new = token.key_id is None or not jwts.candidates(token, published.keys)
            if not (may_be_new and jwts.is_signed(token, (await self._since(asked_at)).keys)):
                raise jwts.bad(f"is not signed with a key of {self.trust.issuer}")
        claims, trust = token.claims, self.trust
        expires_at = jwts.expiry(claims, audiences, time.time())
        subject = jwts.subject(claims, trust.subject_claim)
        return User(trust.issuer, subject, claims, expires_at, token.text, trust)

    async def published(self) -> Published:
        """Raises Refused if the issuer has not been reached lately."""
        now, known = time.monotonic(), self._published
        if known is None or known.at < now - STALE_SECONDS:
            return await self._since(now - STALE_SECONDS)
        if known.at < now - FRESH_SECONDS:
            fetching = self._fetch_soon()
            # Once a fetch has failed, nobody waits for the next ones.
            if not self._problem:
                await asyncio.wait([fetching], timeout=PAUSE_SECONDS)
        return self._published or known

    async def _since(self, moment: float) -> Published:
        """What the issuer published at that moment or later."""
        while self._published is None or self._published.at < moment:
            await asyncio.shield(self._fetch_soon())
            if self._problem:
                raise Refused("unavailable", self._problem)
        return self._published

    def _fetch_soon(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        await asyncio.sleep(max(self._tried_at + PAUSE_SECONDS - time.monotonic(), 0))
        self._tried_at = time.monotonic()
        try:
            metadata = await self._metadata()
            keys = jwts.signing_keys(await fetch_document(self.subject, metadata.jwks_uri))
            if not keys:
                raise OAuthProblem(f"{self.subject.show(metadata.jwks_uri)} has no signing keys")
        except OAuthProblem as error:
            # What follows a semicolon is advice about MCPServers.
            problem = (
                f"cannot get the keys of {self.trust.issuer}: {str(error).partition(';')[0]}; "
                "check its issuer and ca in the chart's broker.userIssuers"
            )
            if problem != self._problem:
                log.warning("cannot verify users", error=problem)
            self._problem = problem
        else:
            self._published, self._problem = Published(metadata, keys, self._tried_at), ""

    async def _metadata(self) -> Metadata:
        # OpenID's place comes first, as it is the one where an issuer must name its keys.
        for place in reversed(urls.issuer_metadata(self.trust.issuer)):
            document = await fetch_document(self.subject, place)
            if "jwks_uri" not in document:
                continue
            try:
                found = msgspec.convert({k: v for k, v in document.items() if v}, Metadata)
            except msgspec.ValidationError as error:
                raise OAuthProblem(f"its metadata is not valid: {error}") from None
            if not urls.same_issuer(found.issuer, self.trust.issuer):
                raise OAuthProblem(f"it calls itself {self.subject.show(found.issuer)}")
            return found
        raise OAuthProblem("it publishes no metadata with a jwks_uri")
