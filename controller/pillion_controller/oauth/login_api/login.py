"""The authorization code flow. It is kept in the token Secret, so any replica can finish it."""

from __future__ import annotations

import base64
import contextlib
import secrets
import time
from collections.abc import Sequence
from urllib.parse import urlencode

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from pillion_controller.oauth import discovery, sdk
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import ApiError, OAuthProblem, ProviderError
from pillion_controller.oauth.provider import Provider, endpoints_of
from pillion_controller.oauth.store import require_room
from pillion_controller.oauth.subject import Subject
from pillion_controller.render import identity
from pillion_controller.tokens.record import Client, Grant, Login, fingerprint
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_core.client.http import challenge, dpop
from pillion_kube.client.api import KubeError
from pillion_kube.login import urls
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.kinds import MCP_SERVER, Key
from pillion_kube.resources.parts.authorization import scope_words

FLOW_SECONDS = 600
# A login that has been redeeming for longer died with its controller.
REDEEM_SECONDS = 90
AUTHORIZED_BY = "ark.mckinsey.com/mcp-auth-authorized-by"
AUTHORIZED_AT = "ark.mckinsey.com/mcp-auth-authorized-at"
UNKNOWN = "this login is unknown, has expired, or was finished already"
_CLIENT_FIELD = "spec.pillion.oauth.clientID"


class Started(BaseModel):
    """The answer to `start`: where to send the browser, and the ID to poll with."""

    auth_id: str
    authorization_url: str
    flow_expires_at: str


async def start(subject: Subject, redirect_uri: str, force: bool, asked: Sequence[str]) -> Started:
    secret = _with_named_client(subject, await subject.store.read())
    require_room(secret)
    status = subject.server.status.authorization
    is_in_force = secret.bearer(subject.address) and not secret.ended
    if status and status.state == "Authorized" and is_in_force and not force:
        raise ApiError(409, "it is authorized already; --force logs in again")
    found = await discovery.discover(subject, await discovery.ask_for_challenge(subject))
    if problem := _provider_problem(subject, found):
        raise OAuthProblem(problem)
    provider = Provider(subject, redirect_uri)
    scopes = _scopes(subject, secret, found, asked)
    client = await _known_client(subject, provider, secret, found, redirect_uri, force)
    client = client or await _new_client(subject, provider, found, scopes, redirect_uri)
    pending = await provider.start(found, client, scopes)
    # The callback brings nothing but the state, so that has to lead back to the MCPServer.
    state = f"{_encode(subject.server.key)}.{pending.state}"
    auth_id, expires_at = secrets.token_urlsafe(32), time.time() + FLOW_SECONDS
    if client.kind == "pre_registered":
        # Do not copy a user's client secret into the record. It is read again at the callback.
        client = client.model_copy(update={"client_secret": None})
    kept = {"url": "", "state": state, "client": client.model_copy(update={"extra": {}})}
    login = Login(
        fingerprint(auth_id),
        subject.server.metadata.uid,
        fingerprint(subject.address),
        expires_at,
        state=fingerprint(state),
        pending=pending.model_copy(update=kept).model_dump_json(exclude_defaults=True),
        demands_dpop=found.demands_dpop,
    )
    await subject.store.update(lambda current: _with_login(current, login))
    url = pending.url.removesuffix(pending.state) + state
    return Started(auth_id=auth_id, authorization_url=url, flow_expires_at=timestamp(expires_at))


def obstacle(subject: Subject, found: Discovered) -> str | None:
    """Why a first login could not even be started, as far as the metadata shows."""
    if problem := _provider_problem(subject, found):
        return problem
    by_hand = f"register a client, and put its ID in {_CLIENT_FIELD}"
    return None if subject.options.client_id else _registration_problem(subject, found, by_hand)


def _provider_problem(subject: Subject, found: Discovered) -> str | None:
    if not found.provider.authorization_endpoint:
        return "its provider has no authorization endpoint, so it offers no login"
    if found.demands_dpop and subject.options.own_mode:
        return f"the server {identity.DEMANDS_DPOP}"
    methods = found.provider.code_challenge_methods_supported
    if "S256" in methods or (not methods and subject.habits(found.endpoints).has_unlisted_pkce):
        return None
    fix = "" if methods else "; if it does and is silent on it, set spec.pillion.oauth.assumePKCE"
    return f"its provider does not offer PKCE with S256, which MCP requires{fix}"


def _registration_problem(subject: Subject, found: Discovered, by_hand: str) -> str | None:
    if found.provider.registration_endpoint:
        return None
    if not found.provider.client_id_metadata_document_supported:
        return f"its provider has no dynamic registration; {by_hand}"
    if not subject.options.client_metadata_url:
        return f"set spec.pillion.oauth.clientMetadataURL, or {by_hand}"
    return None


def _with_named_client(subject: Subject, secret: TokenSecret) -> TokenSecret:
    """The Secret with the spec's client in it. Another client's secret is left out."""
    named, keys = subject.options.client_id, secret.keys
    if named is None or named == secret.client_id:
        return secret
    password = None if secret.client_id else secret.client_secret
    return secret.edit({keys.client_id_key: named, keys.client_secret_key: password})


def _with_login(secret: TokenSecret, login: Login) -> TokenSecret:
    if secret.is_readable:
        return secret.edit(login=login)
    # The unreadable record is replaced, so drop its tokens, which would lose their address.
    keys = secret.keys
    return secret.edit({keys.access_token_key: None, keys.refresh_token_key: None}, login=login)


def _scopes(
    subject: Subject, secret: TokenSecret, found: Discovered, asked: Sequence[str]
) -> tuple[str, ...]:
    grant = secret.grant if secret.bearer(subject.address) else None
    is_needed = subject.habits(found.endpoints).needs_offline_access
    is_offered = "offline_access" in found.provider.scopes_supported
    if asked:
        # Keep the scopes that were granted before, or the new token would lack them.
        scopes = challenge.scopes([*(grant.scopes if grant else ()), *asked])
    elif subject.options.scopes is not None:
        scopes, is_offered = scope_words(subject.options.scopes), False
    else:
        scopes = found.scopes
    # Add offline_access only beside other scopes. Alone, it would replace the provider's defaults.
    if scopes and (is_needed or is_offered):
        return scope_words((*scopes, "offline_access"))
    return scopes


async def _known_client(
    subject: Subject,
    provider: Provider,
    secret: TokenSecret,
    found: Discovered,
    redirect_uri: str,
    force: bool,
) -> sdk.RegisteredClient | None:
    known, now = secret.client, found.endpoints
    has_moved = known is not None and not (
        urls.same_issuer(known.issuer, now.issuer) and known.token_endpoint == now.token
    )
    if known and known.kind != "pre_registered":
        is_expired = (known.secret_expires_at or float("inf")) < time.time() + FLOW_SECONDS
        # A client that the provider forgot shows only in the browser, or by a refresh that failed.
        may_be_gone = force or is_expired or secret.ended
        is_stale = has_moved or may_be_gone or known.redirect_uri != redirect_uri
        if is_stale or known.kind == "metadata_document":
            return None
    elif known and has_moved:
        where = f'Secret "{secret.name}"'
        fix = f'log out, remove its key "{secret.record_key}", and put in'
        if subject.options.own_mode:
            where, fix = _CLIENT_FIELD, "name"
        raise OAuthProblem(
            f"the client in {where} is bound to {subject.show(known.token_endpoint)} and the "
            f"metadata now names {subject.show(now.token)}; if that is right, {fix} a client for "
            "the new endpoint"
        )
    return await provider.stored_client(secret, now.issuer)


async def _new_client(
    subject: Subject,
    provider: Provider,
    found: Discovered,
    scopes: Sequence[str],
    redirect_uri: str,
) -> sdk.RegisteredClient:
    by_hand = (
        f"register a client with the redirect URI {redirect_uri}, and put its ID in {_CLIENT_FIELD}"
    )
    if problem := _registration_problem(subject, found, by_hand):
        raise OAuthProblem(problem)
    try:
        return await provider.new_client(found, scopes)
    except ProviderError as error:
        raise ApiError(502, f"{error}; try again, or {by_hand}") from None


def server_of(state: str) -> Key:
    try:
        encoded = state.partition(".")[0]
        namespace, name = base64.urlsafe_b64decode(encoded + "==").decode().split("/")
    except ValueError:
        raise ApiError(400, UNKNOWN) from None
    return namespace, name


def _encode(key: Key) -> str:
    return base64.urlsafe_b64encode("/".join(key).encode()).decode().rstrip("=")


async def finish(subject: Subject, state: str, query: Sequence[tuple[str, str]]) -> None:
    """Redeems the provider's answer. Later callbacks with the same state are refused."""
    login = await _take(subject, state)
    try:
        if login.address != fingerprint(subject.address) or subject.machine:
            raise OAuthProblem("the MCPServer was changed during the login")
        await _redeem(subject, login, urlencode(query))
    except OAuthProblem as problem:
        message = str(problem)
        await subject.store.persist(lambda current: _ended(current, login, message))
        raise


async def announce(subject: Subject) -> None:
    """Notes a finished login in the log and on the MCPServer."""
    log.info("logged in", server=subject.target.source)
    stamp = {AUTHORIZED_BY: "cli", AUTHORIZED_AT: timestamp(time.time())}
    try:
        await subject.context.kube.patch(
            MCP_SERVER, *subject.server.key, {"metadata": {"annotations": stamp}}
        )
    except KubeError as error:
        log.warning("cannot annotate a login", server=subject.target.source, error=str(error))


async def waiting(subject: Subject, state: str) -> Login:
    login = (await subject.store.read()).record.login
    if (
        login is None
        or (login.state, login.server_uid) != (fingerprint(state), subject.server.metadata.uid)
        or time.time() > login.expires_at
    ):
        raise ApiError(400, UNKNOWN)
    return login


async def _take(subject: Subject, state: str) -> Login:
    login = await waiting(subject, state)
    deadline = time.time() + REDEEM_SECONDS
    taken = replace(login, phase="redeeming", state=None, pending=None, expires_at=deadline)
    if not await subject.store.update(
        lambda current: current.edit(login=taken) if current.record.login == login else None
    ):
        raise ApiError(400, UNKNOWN)
    return login


async def _redeem(subject: Subject, login: Login, query: str) -> None:
    try:
        pending = sdk.PendingAuthorization.model_validate_json(login.pending or "")
    except ValidationError:
        raise OAuthProblem("the login was started by another release of Pillion") from None
    key = dpop.new_key() if login.demands_dpop else None
    provider, client = Provider(subject, dpop_key=key), pending.client
    if is_users := client.kind == "pre_registered":
        stored = _with_named_client(subject, await subject.store.read())
        current = await provider.stored_client(stored, client.issuer)
        if current is None or current.client_id != client.client_id:
            raise OAuthProblem("the client was changed during the login")
        client = current
    tokens = await provider.finish(pending.model_copy(update={"client": client}), query)
    provider.require_bound(tokens)
    endpoints = endpoints_of(tokens.authorization_server)
    grant = Grant(
        (),
        login.address,
        tokens.issued_at,
        tokens.resource,
        endpoints,
        pending.scopes,
        dpop_key=key,
    )
    used = Client(
        client.client_id,
        endpoints.issuer,
        endpoints.token,
        client.kind,
        (tokens.client or client).token_endpoint_auth_method,
        pending.redirect_uri,
        client.client_secret_expires_at,
    )

    def with_tokens(secret: TokenSecret) -> TokenSecret:
        keys = secret.keys
        own = {keys.client_id_key: client.client_id, keys.client_secret_key: client.client_secret}
        return (
            _with_named_client(subject, secret)
            .with_tokens(tokens.access_token, tokens.refresh_token, tokens.expires_at, grant)
            .edit({} if is_users else own, client=used)
        )

    def finished(current: TokenSecret) -> TokenSecret | None:
        ended = _ended(current, login, None)
        if ended and ended.record == current.record:
            # An unanswered write went through, and those tokens may have been refreshed since.
            return current
        return ended and with_tokens(ended)

    if not await subject.store.persist(finished):
        with contextlib.suppress(OAuthProblem):
            await provider.revoke(with_tokens(await subject.store.read()))
        raise OAuthProblem("a logout or a newer login came first")


def _ended(secret: TokenSecret, login: Login, problem: str | None) -> TokenSecret | None:
    current = secret.record.login
    if current is None or current.id != login.id:
        return None
    phase = "failed" if problem else "finished"
    return secret.edit(login=replace(current, phase=phase, message=problem or ""))
