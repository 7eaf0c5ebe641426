"""Redeems a refresh token at most once, whatever else runs or crashes.

1. Claim: mark the token as spent in the Secret, with a conditional write. Of several controllers,
   or MCPServers that share the Secret, one succeeds.
2. Call the provider.
3. Store the new tokens before anything else. If the provider certainly issued none, take the mark
   back. Otherwise it stays, and so it does after a crash: that token is never sent again.

The exception is a provider that has been seen to leave the refresh token as it is. There, sending
it again is the normal thing to do.
"""

import asyncio
import contextlib
import time

from mcp.client.oauth import RegisteredClient
from msgspec.structs import replace

from pillion_controller.kube import KubeError
from pillion_controller.oauth import transport
from pillion_controller.oauth.errors import OAuthProblem, OutcomeUnknown, ProviderError, Refused
from pillion_controller.oauth.provider import Provider
from pillion_controller.oauth.record import Grant, fingerprint
from pillion_controller.oauth.store import Store
from pillion_controller.oauth.subject import Subject
from pillion_controller.oauth.tokens import TokenSecret
from pillion_core import log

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
    why: str | None
    if seen.grant.claimed_at is None:
        why = "the refresh token in the Secret has been used before"
    else:
        why = _in_doubt(seen.grant, "a refresh was interrupted")
    await store.update(lambda current: _settled(current, seen, why))


async def refresh(subject: Subject, seen: TokenSecret, running: set[asyncio.Task[bool]]) -> bool:
    """False if the tokens have changed since they were `seen`, or someone else has the claim.

    From the claim on it cannot be cancelled, and is in `running` for a shutdown to wait for.
    """
    assert seen.grant and seen.grant.endpoints
    endpoints = seen.grant.endpoints
    client = await Provider(subject).stored_client(seen, endpoints.issuer)
    await transport.require_up(subject, endpoints.token)
    task = asyncio.create_task(_redeem(subject, seen, client))
    running.add(task)
    task.add_done_callback(running.discard)
    return await asyncio.shield(task)


async def _redeem(subject: Subject, seen: TokenSecret, client: RegisteredClient | None) -> bool:
    grant, store, provider = seen.grant, subject.store, Provider(subject)
    assert grant and grant.endpoints and grant.resource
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
        why = _why_ended(seen, grant, error)
        await store.persist(lambda current: _settled(current, claimed, why))
        raise
    successor = tokens.refresh_token or seen.refresh
    renewed = replace(grant, issued_at=tokens.issued_at, rotates=successor != seen.refresh)

    def with_new_tokens(current: TokenSecret) -> TokenSecret | None:
        if current.refresh != seen.refresh:
            return None
        return current.with_tokens(tokens.access_token, successor, tokens.expires_at, renewed)

    if not await store.persist(with_new_tokens) and not (await store.read()).fingerprints:
        # A logout came in between, and could not know these tokens.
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
        # The first is the likeliest to be in a manifest, so it is never forgotten.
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


def _why_ended(secret: TokenSecret, grant: Grant, error: ProviderError) -> str | None:
    if isinstance(error, OutcomeUnknown):
        return _in_doubt(grant, f"a refresh failed ({error})")
    if isinstance(error, Refused):
        # A client that the user registered can be repaired, and its refresh token will work again.
        is_dynamic = secret.client is not None and secret.client.kind == "dynamic"
        if error.code == "invalid_grant" or (error.code == "invalid_client" and is_dynamic):
            return f"the provider refused the refresh token ({error.code})"
    return None


def _in_doubt(grant: Grant, cause: str) -> str | None:
    if not grant.rotates:
        return None
    return f"{cause}, so the refresh token may have been redeemed and is not sent again"
