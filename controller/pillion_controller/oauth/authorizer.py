"""The leader's side of OAuth, which the loops call to keep tokens alive and to judge a probe."""

import asyncio
from typing import Literal
from weakref import WeakValueDictionary

from pillion_controller.oauth import own_modes, verdict
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed
from pillion_controller.oauth.keeper import RENEWALS, Keeper
from pillion_controller.oauth.subject import Subject
from pillion_controller.probing.finding import Finding
from pillion_controller.probing.hooks import Context
from pillion_controller.tokens.secret import TokenSecret, reference
from pillion_core import config
from pillion_core.client.http import challenge
from pillion_core.client.http.challenge import Challenge
from pillion_core.server_errors import HttpStatus, ServerError, may_be_about_credentials
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.mcpserver import MCPServer


class Authorizer:
    """Each MCPServer's Keeper, and the refreshes that a shutdown must wait for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._keepers: dict[Key, Keeper] = {}
        self._events: dict[Key, str] = {}
        self._redemptions: set[asyncio.Task[bool]] = set()
        # By Secret, so that servers which share one take turns.
        self._locks: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    async def maintain(self, server: MCPServer, target: config.ServerConfig) -> float | None:
        subject = Subject(self._context, server, target)
        return (await self._tend(subject))[1] if subject.has_store else None

    async def assess(
        self, server: MCPServer, target: config.ServerConfig, error: ServerError | None
    ) -> Finding | None:
        subject = Subject(self._context, server, target)
        answer, hint = _read(error)
        if subject.options.own_mode:
            if error and not may_be_about_credentials(error):
                return own_modes.unanswered(subject)
            found = await self._discover(subject, hint if answer == "refused" else None)
            return own_modes.answered(subject, error, hint, found)
        if answer != "refused" and not subject.has_store:
            return Finding()
        keeper = self._keeper(server)
        secret = await subject.store.read() if subject.has_store else None
        if answer == "listed":
            keeper.accepted()
            if secret and secret.bearer(target.url) and not target.bearer:
                return None
        if secret and (answer == "refused" or secret.expires_in <= 0):
            is_rejected = answer == "refused" and not hint.insufficient_scope
            if is_rejected and target.bearer == secret.access:
                keeper.rejected(secret.access)
            secret, _ = await self._tend(subject)
            if secret.bearer(target.url) != target.bearer:
                # The token that the probe sent has been replaced, just now or during the probe.
                return None
        metadata = None
        if answer != "silent":
            metadata = await self._discover(subject, hint if answer == "refused" else None)
        facts = verdict.Facts(subject, answer, hint, secret, metadata, keeper.failure)
        outcome = verdict.verdict(facts)
        self._announce(facts, outcome)
        return outcome

    def forget(self, key: Key) -> None:
        self._keepers.pop(key, None)
        self._events.pop(key, None)
        RENEWALS.remove_by_labels({"server": "/".join(key)})

    async def close(self) -> None:
        await asyncio.gather(*self._redemptions, return_exceptions=True)

    def _keeper(self, server: MCPServer) -> Keeper:
        return self._keepers.setdefault(server.key, Keeper(self._redemptions))

    async def _discover(
        self, subject: Subject, hint: Challenge | None
    ) -> Discovered | DiscoveryFailed:
        try:
            return await self._keeper(subject.server).discover(subject, hint)
        except DiscoveryFailed as failure:
            return failure

    async def _tend(self, subject: Subject) -> tuple[TokenSecret, float | None]:
        server, keys = subject.server, reference(subject.server)
        assert keys
        async with self._locks.setdefault((server.metadata.namespace, keys.name), asyncio.Lock()):
            return await self._keeper(server).tend(subject)

    def _announce(self, facts: verdict.Facts, outcome: Finding) -> None:
        server = facts.subject.server
        if (event := verdict.event(facts, outcome)) is None:
            return
        # A controller that has just taken over knows only the status.
        before, after = server.status.authorization, outcome.authorization
        is_unchanged = before and after and before.state == after.state
        last = self._events.get(server.key, event.reason if is_unchanged else None)
        self._events[server.key] = event.reason
        if event.reason != last:
            self._context.event(server, *event, warning=event.reason != "TokenAcquired")


def _read(error: ServerError | None) -> tuple[Literal["listed", "refused", "silent"], Challenge]:
    if isinstance(error, HttpStatus):
        hint = challenge.parse(error.challenges)
        if error.status == 401 or (error.status == 403 and hint.insufficient_scope):
            return "refused", hint
    return "silent" if error else "listed", Challenge()
