"""Hands out a user's access token, and refreshes it when a sidecar asks for one that is due."""

import asyncio
import time
import weakref

from pillion_controller.broker import metrics
from pillion_controller.broker.logins import record
from pillion_controller.broker.logins.links import Link, Links
from pillion_controller.broker.logins.store import Account, Records
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.servers import Server
from pillion_controller.oauth import errors, refresh
from pillion_controller.oauth.keeper import LATE_OWNER_SECONDS
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_core.errors import PillionError
from pillion_core.user_api import Token, digest
from pillion_kube.resources import lookup
from pillion_kube.resources.tool_approval import UserName

# A sidecar that cannot reach the broker goes on using a token for this long at most.
LONGEST_USE = 300.0
LINK_USE = 60.0
# If the server rejects a token that replaced a rejected one this recently, refreshing cannot help.
REJECTION_SECONDS = 60.0
# After a refresh has failed, the next one waits this long, or for as long as the provider asks.
RETRY_SECONDS = 3.0
# A call waits no longer for a refresh, if the token that is to be replaced still works.
PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.2
# Beside the tokens: the digest of an access token that replaced a rejected one.
_REPLACEMENT_KEY = "replacement"


class Tokens:
    """Owns this replica's refreshes. The claim in the record keeps other replicas out of them."""

    def __init__(self, records: Records, links: Links) -> None:
        self._records, self._links = records, links
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._running: set[asyncio.Task[bool]] = set()
        # By record, why its refresh is not tried again yet.
        self._pauses: dict[str, PillionError] = {}

    async def close(self) -> None:
        """Waits for the refreshes under way, whose tokens would otherwise be lost."""
        await asyncio.gather(*self._running, return_exceptions=True)

    async def token(self, server: Server, user: UserName, rejected: str) -> Token:
        name, account = record.name(server.server, user), self._records.account(server, user)
        async with self._turns.setdefault(name, asyncio.Lock()):
            secret = await self._current(account, name, rejected)
        stamp = record.stamp(record.stored(secret))
        if _is_active(server, secret) and _is_usable(secret, rejected):
            return Token(_seconds(secret), access_token=secret.access, stamp=stamp)
        return Token(LINK_USE, login_url=self._links.url(Link.to(server, user)), stamp=stamp)

    async def _current(self, account: Account, name: str, rejected: str) -> TokenSecret:
        """The tokens, once a refresh that is due has been made or can wait."""
        while True:
            secret = await account.store.read()
            if not (_is_active(account, secret) and _needs_refresh(secret, rejected)):
                return secret
            problem, is_usable = self._pauses.get(name), _is_usable(secret, rejected)
            is_claimed = refresh.claim_ends_in(secret) > 0
            if ((problem or is_claimed) and is_usable) or _needs_login(problem):
                return secret
            if problem:
                raise Refused("unavailable", f"cannot refresh the user's token: {problem}")
            if is_claimed:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            task = asyncio.create_task(self._refresh(account, name, secret, rejected))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            await asyncio.wait([task], timeout=PATIENCE_SECONDS if is_usable else None)
            if not task.done():
                return secret
            if task.result():
                return await account.store.read()

    async def _refresh(self, account: Account, name: str, seen: TokenSecret, rejected: str) -> bool:
        """Whether it got new tokens. It goes on if the request that began it ends."""
        try:
            if seen.is_spent:
                # Its owner may be waiting for the API server, with new tokens in hand.
                await asyncio.sleep(LATE_OWNER_SECONDS)
                await refresh.settle_abandoned(account.store, seen)
            elif await refresh.refresh(account, seen, self._running):
                metrics.REFRESHES.labels("success").inc()
                if digest(seen.access) == rejected:
                    await account.store.update(_as_replacement)
                return True
        except PillionError as problem:
            metrics.REFRESHES.labels("failure").inc()
            where = {"server": account.target.source, "login": name}
            log.warning("cannot refresh a user's token", **where, error=str(problem))
            asked = problem.retry_after if isinstance(problem, errors.ProviderError) else None
            pause = min(max(RETRY_SECONDS, asked or 0), LONGEST_USE)
            self._pauses[name] = problem
            asyncio.get_running_loop().call_later(pause, self._pauses.pop, name, None)
        return False


def _as_replacement(secret: TokenSecret) -> TokenSecret | None:
    return secret.edit({_REPLACEMENT_KEY: digest(secret.access)}) if secret.access else None


def _needs_login(problem: PillionError | None) -> bool:
    """Providers have many ways to say that the user must come back. None of them mends a client."""
    return isinstance(problem, errors.Refused) and problem.code != "invalid_client"


def _is_active(server: Server, secret: TokenSecret) -> bool:
    is_leaving = record.stored(secret)["spec"].get("logout")
    return not is_leaving and record.standing(server, secret).phase == "Active"


def _is_usable(secret: TokenSecret, rejected: str) -> bool:
    return secret.expires_in > 0 and digest(secret.access) != rejected


def _needs_refresh(secret: TokenSecret, rejected: str) -> bool:
    assert secret.grant
    if not secret.refresh:
        return False
    if digest(secret.access) != rejected:
        return time.time() >= secret.due_at() or secret.expires_in <= 0
    is_replacement = lookup.text(secret.body, _REPLACEMENT_KEY) == rejected
    return not (is_replacement and time.time() < secret.grant.issued_at + REJECTION_SECONDS)


def _seconds(secret: TokenSecret) -> float:
    """Until the next refresh is due or, if it is overdue, until it is worth trying again."""
    due_in = secret.due_at() - time.time() if secret.refresh else LONGEST_USE
    return min(max(due_in, RETRY_SECONDS), secret.expires_in / 2, LONGEST_USE)
