"""Keeps one MCPServer's access token alive: decides when to renew it, and how soon to try again."""

import asyncio
import math
import time

from msgspec.structs import replace
from prometheus_client import Counter

from pillion_controller.oauth import client_credentials, discovery, refresh
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import OAuthProblem, ProviderError
from pillion_controller.oauth.store import require_room
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import Client, Grant, fingerprint
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_core.client.http.challenge import Challenge

# A server with a working token is asked without one only this often, since that shows in its logs.
CHALLENGE_SECONDS = 600.0
LONGEST_BACKOFF = 30.0
# A server that rejects every token costs one refresh in this time.
REJECTION_SECONDS = 300.0
# Timers pause while a machine is suspended but tokens go on ageing, so check this often.
LONGEST_SLEEP = 300.0
# The owner of an abandoned claim may hold new tokens that an API server outage kept it from
# storing. It tries every 3 s, and sending the old refresh token could get those revoked.
LATE_OWNER_SECONDS = 5.0

RENEWALS = Counter(
    "pillion_oauth_renewals", "Attempts to get a new access token.", ["server", "result"]
)


class Keeper:
    """One MCPServer's renewal state: its latest failure, backoff and challenge."""

    def __init__(self, redemptions: set[asyncio.Task[bool]]) -> None:
        # Why the latest renewal failed, until one works or its inputs change.
        self.failure: OAuthProblem | None = None
        self._redemptions = redemptions
        self._rejected: str | None = None
        self._rejected_at = -math.inf
        self._expired: str | None = None
        self._inputs: object = None
        self._failures = 0
        self._retry_at = 0.0
        self._challenge = Challenge()
        self._challenge_for: object = None
        self._challenge_at = -math.inf

    async def discover(self, subject: Subject, hint: Challenge | None = None) -> Discovered:
        is_old = time.monotonic() > self._challenge_at + CHALLENGE_SECONDS
        if hint or is_old or self._challenge_for != subject.address:
            self._challenge = hint or await discovery.ask_for_challenge(subject)
            self._challenge_for, self._challenge_at = subject.address, time.monotonic()
        return await discovery.discover(subject, self._challenge)

    def accepted(self) -> None:
        self._rejected, self._rejected_at = None, -math.inf

    def rejected(self, token: str) -> None:
        """Marks the token for renewal, unless another was rejected within REJECTION_SECONDS."""
        if time.monotonic() > self._rejected_at + REJECTION_SECONDS:
            self._rejected, self._rejected_at = token, time.monotonic()

    async def tend(self, subject: Subject) -> tuple[TokenSecret, float | None]:
        """Does what is due. Returns the Secret after that, and the seconds until more is due."""
        while True:
            secret = await subject.store.read()
            self._notice(subject, secret)
            wait = self._wait(subject, secret)
            if wait is None or wait > 0:
                wait = min(wait or math.inf, self._watch_expiry(subject, secret))
                return secret, None if wait == math.inf else min(wait, LONGEST_SLEEP)
            try:
                await self._step(subject, secret)
            except OAuthProblem as problem:
                self._fail(subject, secret, problem)

    def _watch_expiry(self, subject: Subject, secret: TokenSecret) -> float:
        """Has the status renewed once when the token expires. Returns the seconds until then."""
        if (left := secret.expires_in) > 0:
            return left
        if self._expired != secret.access:
            self._expired = secret.access
            subject.context.reprobe(subject.server)
        return math.inf

    def _notice(self, subject: Subject, secret: TokenSecret) -> None:
        held = (secret.fingerprints, secret.client_id, secret.client_secret, secret.is_writable)
        inputs = (subject.server.spec, subject.address, subject.target.ca, held)
        if inputs != self._inputs:
            self._inputs, self.failure, self._failures, self._retry_at = inputs, None, 0, 0.0

    def _wait(self, subject: Subject, secret: TokenSecret) -> float | None:
        """Zero if there is a step to take now, and None if there never will be."""
        due_in = 0 if secret.access == self._rejected else secret.due_at() - time.time()
        if subject.machine:
            if not secret.is_writable and secret.access:
                return None
            is_current = client_credentials.is_current(subject, secret)
            if not is_current or client_credentials.lacks_key(subject, secret):
                due_in = 0
        elif not (secret.is_writable and secret.fingerprints) or secret.obstacle(subject.address):
            return None
        elif secret.grant is None:
            return 0
        elif secret.ended:
            return 0 if secret.access == self._rejected else None
        elif not secret.refresh:
            return None
        elif secret.is_spent:
            return refresh.claim_ends_in(secret)
        elif not secret.knows_provider:
            due_in = 0
        return max(due_in, self._retry_at - time.monotonic(), 0)

    async def _step(self, subject: Subject, secret: TokenSecret) -> None:
        if subject.machine:
            require_room(secret)
            await client_credentials.mint(subject, secret, lambda: self.discover(subject))
        elif secret.grant is None:
            first_use = Grant(secret.fingerprints, fingerprint(subject.address), time.time())
            return await _change(subject, secret, {}, grant=first_use)
        elif secret.ended:
            # Remove the rejected token, or sidecars would hold each call to wait for a new one.
            return await _change(subject, secret, {secret.keys.access_token_key: None})
        elif secret.is_spent:
            await refresh.settle_abandoned(subject.store, secret)
            if secret.grant.claimed_at and secret.grant.rotates:
                self._retry_at = time.monotonic() + LATE_OWNER_SECONDS
            return None
        elif not secret.knows_provider:
            await _bind(subject, secret, await self.discover(subject))
            self.failure = None
            return None
        elif not await refresh.refresh(subject, secret, self._redemptions):
            return None
        RENEWALS.labels(subject.target.source, "success").inc()
        self._rejected = None
        # Pause after a success too, in case the provider's new token is due at once.
        self._notice(subject, await subject.store.read())
        self.failure, self._failures, self._retry_at = None, 0, time.monotonic() + 0.5
        return None

    def _fail(self, subject: Subject, secret: TokenSecret, problem: OAuthProblem) -> None:
        RENEWALS.labels(subject.target.source, "failure").inc()
        delay = min(2.0 ** min(self._failures - 1, 10), LONGEST_BACKOFF)
        if isinstance(problem, ProviderError):
            delay = max(delay, problem.retry_after or 0)
        if (left := secret.expires_in) > 0:
            # Calls fail once the token has expired, so no pause lasts beyond that moment.
            delay = min(delay, left)
        is_news = str(problem) != str(self.failure)
        self.failure, self._failures = problem, self._failures + 1
        self._retry_at = time.monotonic() + delay
        if is_news:
            log.warning("cannot get a token", server=subject.target.source, error=str(problem))
            subject.context.reprobe(subject.server)


async def _bind(subject: Subject, seen: TokenSecret, found: Discovered) -> None:
    """Ties what was put in the Secret by hand to the provider of its first use."""
    assert seen.grant
    now = found.endpoints
    bound = seen.grant.endpoints or now
    client = seen.client or Client(seen.client_id, now.issuer, now.token)
    if client.token_endpoint != bound.token:
        raise OAuthProblem(
            f'the client in Secret "{seen.name}" is for {subject.show(client.token_endpoint)} and '
            f"its tokens are for {subject.show(bound.token)}; put in the client that they were "
            "issued to, or log in again with --force"
        )
    resource = seen.grant.resource or found.resource.resource
    grant = replace(seen.grant, resource=resource, endpoints=bound)
    await _change(subject, seen, {}, grant=grant, client=client if client.id else None)


async def _change(
    subject: Subject, seen: TokenSecret, values: dict[str, str | None], **record: object
) -> None:
    """Edits the Secret, unless its tokens or their grant have changed since they were seen."""

    def change(current: TokenSecret) -> TokenSecret | None:
        is_same = (current.fingerprints, current.grant) == (seen.fingerprints, seen.grant)
        return current.edit(values, **record) if is_same else None

    await subject.store.update(change)
