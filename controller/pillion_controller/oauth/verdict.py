"""From what a probe, discovery and the token Secret showed, to what an MCPServer's status says."""

from dataclasses import dataclass
from typing import Literal

from pillion_controller.oauth import refresh
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed, OAuthProblem, Refused
from pillion_controller.oauth.store import why_read_only
from pillion_controller.oauth.subject import NO_SECRET_REF, Subject
from pillion_controller.probing.finding import Finding
from pillion_controller.tokens.secret import TokenSecret, login_command
from pillion_core.client.http.challenge import Challenge
from pillion_core.text import visible
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.parts.authorization import AuthorizationStatus

State = Literal["Required", "DiscoveryFailed", "Authorized"]
MAX_LISTED = 100


@dataclass(frozen=True)
class Facts:
    """All that is known of a server's OAuth after one probe."""

    subject: Subject
    # "refused" is a 401, or a 403 that asks for more scopes. "silent" says nothing about OAuth.
    answer: Literal["listed", "refused", "silent"]
    challenge: Challenge
    secret: TokenSecret | None
    # None if discovery was not tried.
    metadata: Discovered | DiscoveryFailed | None
    # Why the latest renewal failed.
    trouble: OAuthProblem | None

    @property
    def has_bearer(self) -> bool:
        return bool(self.secret and self.secret.bearer(self.subject.address))

    @property
    def has_expired(self) -> bool:
        return bool(self.secret and self.has_bearer and self.secret.expires_in <= 0)

    @property
    def pending_refresh(self) -> str | None:
        """Why a refresh has given no token yet, if it may still do so with nobody's help."""
        secret, trouble = self.secret, self.trouble
        if not (secret and secret.refresh) or secret.obstacle(self.subject.address):
            return None
        if self.challenge.insufficient_scope or (isinstance(trouble, Refused) and trouble.code):
            return None
        if trouble:
            return str(trouble)
        # Nothing is wrong, yet the token is due: a claim is held, or was given up a moment ago.
        is_due = secret.is_writable and secret.knows_provider and self.has_expired
        return "a refresh is under way" if is_due or refresh.claim_ends_in(secret) else None


def verdict(facts: Facts) -> Finding:
    subject, secret = facts.subject, facts.secret
    if secret and secret.ended and not subject.machine:
        return _failed(facts, "Required", "AuthorizationRequired", _ask(facts, secret.ended))
    if facts.answer == "refused":
        return _refused(facts)
    if facts.has_expired:
        return Finding(authorization=_status(facts, "Required"), note=_expired(facts))
    if facts.answer == "silent":
        last = subject.server.status.authorization
        if not (secret and last and last.state):
            return Finding()
        is_out = last.state == "Authorized" and not facts.has_bearer
        return Finding(authorization=_status(facts, "Required" if is_out else last.state))
    if facts.has_bearer:
        return Finding(authorization=_status(facts, "Authorized"), note=_caveat(facts))
    if not isinstance(facts.metadata, Discovered):
        return Finding(note=str(facts.trouble or ""))
    fix = facts.trouble if subject.machine else f"run `{login_command(subject.server)}`"
    return Finding(authorization=_status(facts, "Required"), note=f"calls may need a token: {fix}")


def event(facts: Facts, outcome: Finding) -> Failure | None:
    """The Event that stands for this situation."""
    secret, state = facts.secret, outcome.authorization and outcome.authorization.state
    if secret is None or (facts.answer == "silent" and not secret.ended):
        return None
    if state == "Authorized":
        accepted = f'The access token in Secret "{secret.name}" is accepted'
        return None if outcome.failure else Failure("TokenAcquired", accepted)
    if facts.pending_refresh and not secret.ended:
        return None
    if outcome.failure and (secret.ended or facts.has_bearer):
        return Failure("TokenRejected", outcome.failure.message)
    if outcome.failure and not facts.subject.machine:
        problem = secret.obstacle(facts.subject.address) or (
            f'Secret "{secret.name}" has no value for key "{secret.keys.access_token_key}"'
            if secret.exists
            else f'Secret "{secret.name}" does not exist yet'
        )
        return Failure("AuthorizationSecretUnresolvable", problem)
    return None


def _refused(facts: Facts) -> Finding:
    subject, trouble = facts.subject, facts.trouble
    cause = _cause(facts)
    if facts.pending_refresh:
        # Many providers end the old token a moment before its successor is stored.
        is_rotating = facts.has_bearer and not (trouble or facts.has_expired)
        state: State = "Authorized" if is_rotating else "Required"
        return _failed(facts, state, "TokenAcquisitionFailed", _kept(facts, cause))
    if subject.machine and not isinstance(trouble, DiscoveryFailed):
        message = f"cannot get a token with the client credentials: {trouble or cause}"
        return _failed(facts, "Required", "TokenAcquisitionFailed", message)
    if not isinstance(facts.metadata, Discovered):
        message = f"{cause or 'the server answered 401'}, and {_no_login(facts)}"
        return _failed(facts, "DiscoveryFailed", "AuthorizationDiscoveryFailed", message)
    if trouble:
        cause = "; ".join(filter(None, [cause, str(trouble)]))
    return _failed(facts, "Required", "AuthorizationRequired", _ask(facts, cause))


def _cause(facts: Facts) -> str:
    """What was wrong with the credential that was sent, if one was."""
    subject, secret = facts.subject, facts.secret
    if facts.challenge.insufficient_scope:
        return f"the token lacks a scope ({' '.join(facts.challenge.scopes) or 'not named'})"
    if secret and facts.has_expired:
        return f'the access token in Secret "{secret.name}" has expired'
    if secret and facts.has_bearer and facts.challenge.demands_dpop and not subject.target.dpop_key:
        return (
            f'the server demands DPoP, and the token in Secret "{secret.name}" is bound to no key'
        )
    if secret and facts.has_bearer:
        return f'the server rejected the access token in Secret "{secret.name}"'
    if secret:
        return secret.obstacle(subject.address) or ""
    if names := ", ".join(subject.target.headers):
        shown = visible(names, limit=200)
        return f"the server refused the header configured in spec.headers ({shown})"
    return ""


def _kept(facts: Facts, cause: str) -> str:
    lack = f"{cause}, and there is no new one yet" if cause else "there is no access token yet"
    return f"{lack}: {facts.pending_refresh}. The login is kept, and its refresh is tried again"


def _expired(facts: Facts) -> str:
    """The note for an expired token that the server has not refused."""
    cause = _cause(facts)
    if facts.pending_refresh:
        return _kept(facts, cause)
    cause = "; ".join(filter(None, [cause, str(facts.trouble or "")]))
    return cause if facts.subject.machine else _ask(facts, cause)


def _no_login(facts: Facts) -> str:
    problem = f"OAuth discovery failed: {facts.metadata}"
    if facts.secret:
        return problem
    if facts.subject.target.headers:
        return f"it offers no login, so check the header's value ({facts.metadata})"
    return f"{problem}. If it takes an API key, put that in spec.headers"


def _ask(facts: Facts, cause: str) -> str:
    subject, secret = facts.subject, facts.secret
    name = _status(facts, "Required").resource_name or subject.server.metadata.name
    command = login_command(subject.server)
    if facts.challenge.insufficient_scope:
        command += facts.challenge.scope_flags
    fix = f"Run `{command}`"
    if secret is None and subject.target.headers:
        return f"{cause}. Check its value. Or, to log in, {NO_SECRET_REF}, and run `{command}`"
    if secret is None:
        fix = f"To log in, {NO_SECRET_REF}, and run `{command}`"
    elif not secret.is_writable:
        fix = f"{why_read_only(secret)}, then run `{command}`"
    return f"OAuth authorization required for {name}{f': {cause}' if cause else ''}. {fix}"


def _caveat(facts: Facts) -> str:
    secret = facts.secret
    assert secret
    if not secret.is_writable:
        return f"the token is used as it is and never refreshed: {why_read_only(secret)}"
    if facts.trouble:
        return f"the token cannot be renewed at present: {facts.trouble}"
    if secret.expiry and secret.expires_at is None:
        return f'key "{secret.keys.expires_at_key}" of Secret "{secret.name}" is not RFC 3339'
    if secret.expires_at and not (secret.refresh or facts.subject.machine):
        return "there is no refresh token, so a new login is needed when the token expires"
    return ""


def _failed(facts: Facts, state: State, reason: str, message: str) -> Finding:
    return Finding(Failure(reason, message[:1].upper() + message[1:]), _status(facts, state))


def _status(facts: Facts, state: State) -> AuthorizationStatus:
    """The status in that state. If discovery failed but a token works, the old metadata stays."""
    last = facts.subject.server.status.authorization
    is_secret = facts.subject.target.secret_url
    if isinstance(facts.metadata, Discovered):
        status = status_of(facts.metadata, is_secret)
    elif last and state != "DiscoveryFailed" and not is_secret:
        status = last
    else:
        status = AuthorizationStatus()
    expires_at = facts.secret.expires_at if facts.secret and facts.has_bearer else None
    update = {
        "state": state,
        "mode": None,
        "expires_at": timestamp(expires_at) if expires_at else None,
    }
    if facts.answer == "refused" and not isinstance(facts.metadata, Discovered):
        status = status.model_copy(update={"dpop_required": facts.challenge.demands_dpop})
    return status.model_copy(update=update)


def status_of(found: Discovered, is_secret: bool) -> AuthorizationStatus:
    resource, provider = found.resource, found.provider
    places = {
        "resource": resource.resource,
        "resource_metadata_url": found.resource_metadata_url,
        "authorization_servers": _listed(resource.authorization_servers),
        "registration_endpoint": provider.registration_endpoint,
        "authorization_endpoint": provider.authorization_endpoint,
        "token_endpoint": provider.token_endpoint,
    }
    return AuthorizationStatus(
        resource_name=visible(resource.resource_name or "", limit=200) or None,
        scopes_supported=_listed(resource.scopes_supported or provider.scopes_supported),
        grant_types_supported=_listed(provider.grant_types_supported),
        token_endpoint_auth_methods_supported=_listed(
            provider.token_endpoint_auth_methods_supported
        ),
        token_endpoint_auth_signing_alg_values_supported=_listed(
            provider.token_endpoint_auth_signing_alg_values_supported
        ),
        dpop_required=found.demands_dpop,
        last_discovered=timestamp(found.at),
    ).model_copy(update={} if is_secret else places)


def _listed(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(visible(text, limit=256) for text in texts[:MAX_LISTED])
