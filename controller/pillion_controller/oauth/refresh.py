"""Redeems a refresh token: one controller at a time, and never again once it has a successor.

1. Claim: mark the token as spent in the Secret, with a conditional write. Of several controllers,
   or MCPServers that share the Secret, one succeeds.
2. Call the provider.
3. Store the new tokens before anything else. If none arrived, take the mark back, so that the
   token is sent again. The mark stays only if the provider says that the token is dead.

A lost answer may hide a redemption. Sending the token again then still loses nothing that could be
kept: its successor is gone either way, and many providers accept a prompt repeat.
"""

from __future__ import annotations

import asyncio
import contextlib
import time

from msgspec.structs import replace

from pillion_controller.oauth import sdk
from pillion_controller.oauth.errors import OAuthProblem, ProviderError, Refused
from pillion_controller.oauth.provider import Provider
from pillion_controller.oauth.store import Store
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import fingerprint
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_kube.client.api import KubeError

# After this, a claim's owner is taken for dead. If it stores its tokens later, they still count.
CLAIM_SECONDS = 60.0
REMEMBERED_TOKENS = 16


def claim_ends_in(secret: TokenSecret) -> float:
    """For how much longer someone may be redeeming the refresh token."""
    claimed_at = secret.grant.claimed_at if secret.grant and secret.is_spent else None
    return max(claimed_at + CLAIM_SECONDS - time.time(), 0) if claimed_at else 0


async def settle_abandoned(store: Store, seen: TokenSecret) -> None:
    """Decides about a spent refresh token that nobody is redeeming."""
    assert seen.grant
    was_cut_short = seen.grant.claimed_at is not None or seen.grant.ended_in_doubt
    why = None if was_cut_short else "the refresh token in the Secret has been used before"
    await store.update(lambda current: _settled(current, seen, why))


async def refresh(subject: Subject, seen: TokenSecret, running: set[asyncio.Task[bool]]) -> bool:
    """False if the tokens have changed since they were `seen`, or someone else has the claim.

    From the claim on it cannot be cancelled, and is in `running` for a shutdown to wait for.
    """
    assert seen.grant and seen.grant.endpoints
    client = await Provider(subject).stored_client(seen, seen.grant.endpoints.issuer)
    task = asyncio.create_task(_redeem(subject, seen, client))
    running.add(task)
    task.add_done_callback(running.discard)
    return await asyncio.shield(task)


async def _redeem(subject: Subject, seen: TokenSecret, client: sdk.RegisteredClient | None) -> bool:
    grant, store = seen.grant, subject.store
    assert grant and grant.endpoints and grant.resource
    provider = Provider(subject, dpop_key=grant.dpop_key)
    if (claimed := await _claim(store, seen)) is None:
        return False
    try:
        tokens = await provider.request_tokens(
            grant.endpoints,
            grant.resource,
            client,
            (),
            grant_type="refresh_token",
            refresh_token=seen.refresh,
        )
    except ProviderError as error:
        why = _why_ended(seen, error)
        await store.persist(lambda current: _settled(current, claimed, why))
        raise
    successor = tokens.refresh_token or seen.refresh
    renewed = replace(grant, issued_at=tokens.issued_at, rotates=successor != seen.refresh)

    def with_new_tokens(current: TokenSecret) -> TokenSecret | None:
        if current.refresh != seen.refresh:
            return None
        return current.with_tokens(tokens.access_token, successor, tokens.expires_at, renewed)

    if not await store.persist(with_new_tokens) and not (await store.read()).fingerprints:
        # A logout happened meanwhile and could not revoke these new tokens, so do it here.
        with contextlib.suppress(OAuthProblem):
            await provider.revoke(seen.with_tokens(tokens.access_token, successor, None, renewed))
        return False
    log.info("refreshed the access token", server=subject.target.source, secret=seen.name)
    return True


async def _claim(store: Store, seen: TokenSecret) -> TokenSecret | None:
    assert seen.grant
    grant = replace(seen.grant, claimed_at=time.time(), ended=None)

    def claim(current: TokenSecret) -> TokenSecret | None:
        if current.fingerprints != seen.fingerprints or current.is_spent:
            return None
        # Always remember the first token, which a manifest is the likeliest to bring back.
        first, *later = *current.record.spent, fingerprint(seen.refresh)
        return current.edit(grant=grant, spent=(first, *later[1 - REMEMBERED_TOKENS :]))

    try:
        return await store.update(claim)
    except KubeError:
        # The write may have gone through all the same, and the token has not been sent.
        await store.persist(lambda current: _settled(current, seen.edit(grant=grant), None))
        raise


def _settled(current: TokenSecret, claimed: TokenSecret, why: str | None) -> TokenSecret | None:
    """Ends the claim: for good if there is a reason why, or else so that it can be made again."""
    grant = current.grant
    if not (grant and claimed.grant and current.refresh == claimed.refresh and current.is_spent):
        return None
    if grant.claimed_at != claimed.grant.claimed_at:
        return None
    spent = current.record.spent
    if why is None:
        spent = tuple(token for token in spent if token != fingerprint(current.refresh))
    return current.edit(grant=replace(grant, claimed_at=None, ended=why), spent=spent)


def _why_ended(secret: TokenSecret, error: ProviderError) -> str | None:
    """Why the login is over, or None if the same refresh token may yet work."""
    if not isinstance(error, Refused):
        return None
    # A client that the user registered can be repaired, and its refresh token will work again.
    is_dynamic = secret.client is not None and secret.client.kind == "dynamic"
    if error.code == "invalid_grant" or (error.code == "invalid_client" and is_dynamic):
        return f"the provider refused the refresh token ({error.code})"
    return None
