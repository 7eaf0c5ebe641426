"""One of the pod's servers: what the pod may do with it, and an account for each run and user."""

import time
from collections.abc import Callable
from typing import Any

from pillion_core.client import listing
from pillion_core.server_errors import ServerError, may_be_about_credentials
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.conversation import Conversation
from pillion_runtime.proxy.http.running import Slots
from pillion_runtime.proxy.policy import overrides
from pillion_runtime.proxy.policy.overrides import Headers, RunOverrides
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers import catalog, sources
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.credentials import RunCredentials, SharedCredentials
from pillion_runtime.proxy.servers.limits import Limiter
from pillion_runtime.proxy.servers.session import ServerSession
from pillion_runtime.proxy.settings import Scope, Sidecar
from pillion_runtime.proxy.telemetry.metrics import ServerMetrics
from pillion_runtime.proxy.user import NoToken, User, UserKey

# Below the limits of the whole proxy, so that a stuck server leaves room for the others.
MAX_CALLS = 256
MAX_REQUEST_BYTES = 24 << 20
MAX_OWN_SESSIONS = 512
# Past this many, a run's account is kept only while one of its sessions is in use or holds state.
MAX_IDLE_ACCOUNTS = 64
# The same for users' accounts, of all the pod's servers together.
MAX_IDLE_USER_ACCOUNTS = 2048
# Of the users' lists that differ from one another, again for all servers together.
MAX_USER_LIST_BYTES = 16 << 20
# A list is kept at least this long, for the request that it was fetched for.
_NEW_LIST_SECONDS = 5.0
# Many clients leave without a word. After this long their session's stream is closed, so that a
# server with few places can give theirs to a live client.
REST_SECONDS = 60.0
IDLE_SECONDS = 600.0
IDLE_SECONDS_WITH_STATE = 12 * 3600.0

Announce = Callable[[Account, str, Conversation | None], None]


class Server:
    """Owns a server's grant, its counts of calls, and its accounts."""

    def __init__(
        self, grant: Grant, limiter: Limiter, sidecar: Sidecar, scope: Scope, announce: Announce
    ) -> None:
        self.name = grant.server.name
        self.grant = grant
        self.is_per_user = sources.is_per_user(grant.server)
        # Its part of the room for users, which the pod's servers share.
        self.share = 1.0
        self.sidecar = sidecar
        self.scope = scope
        self.limiter = limiter
        self.limiter.configure(grant.server.limits)
        self.metrics = ServerMetrics(grant.server.source or self.name)
        self.slots = Slots(MAX_CALLS, MAX_REQUEST_BYTES)
        # The chain of stages for each kind of call, built once for the grant.
        self.pipelines: dict[object, Any] = {}
        self._announce = announce
        self._credentials = SharedCredentials(grant)
        self._has_served_a_run = False
        self._runs: dict[tuple[UserKey | None, Headers], Account] = {}
        self.shared = Account(
            self, sources.for_pod(self._credentials, sidecar, self._take_token), ()
        )
        if self.shared.is_watched:
            self.shared.primary.lists.refresh(listing.TOOLS)

    @property
    def accounts(self) -> list[Account]:
        return [self.shared, *self._runs.values()]

    @property
    def max_idle_accounts(self) -> int:
        for_users = int(MAX_IDLE_USER_ACCOUNTS * self.share) if self.is_per_user else 0
        return max(MAX_IDLE_ACCOUNTS, for_users)

    @property
    def serves_only_runs(self) -> bool:
        """Whether the server refuses the shared account, as one for per-run credentials does."""
        if self.is_per_user:
            return True
        self._has_served_a_run |= any(run.primary.lists.kept for run in self._runs.values())
        is_for_runs = self._has_served_a_run or bool(self.grant.server.overrides.require)
        return is_for_runs and may_be_about_credentials(self.shared.health.error)

    def trouble(self) -> tuple[Account, ServerError] | None:
        """Why the server counts as down. A run's refused credential says nothing about that."""
        serves_only_runs, now = self.serves_only_runs, time.monotonic()
        if self.is_per_user:
            return self._trouble_of_users(now)
        if self.shared.health.error and not serves_only_runs:
            return self.shared, self.shared.health.error
        for account in sorted(self.accounts, key=lambda account: -account.health.called_at):
            error = account.health.call_error(now)
            is_personal = account.overrides or serves_only_runs
            if not (is_personal and may_be_about_credentials(error)):
                return (account, error) if error else None
        return None

    def account_for(self, call: Call) -> Account:
        user = call.user if self.is_per_user else None
        given = call.overrides.get(self.name, ())
        if user is None and (self.is_per_user or not given):
            return self.shared
        key = user.key if user else None, given
        account = self._runs.pop(key) if key in self._runs else self._open(user, given)
        self._runs[key] = account
        account.used_by(user)
        return account

    def offers_all(self, run: RunOverrides) -> bool:
        """Whether prompts, resources and completion may be used, and not tools alone."""
        lacking = overrides.missing(self.grant.server.overrides, run.get(self.name, ()))
        return not (self.grant.is_restricted or lacking)

    def reconfigure(self, grant: Grant) -> None:
        before, self.grant, self.pipelines = self.grant, grant, {}
        self.limiter.configure(grant.server.limits)
        self._credentials.reconfigure(grant)
        for key, account in [*self._runs.items()]:
            if overrides.refusal(grant.server, account.overrides):
                self._runs.pop(key).close()
        for account in self.accounts:
            account.reconfigure(before)

    def announce(self, account: Account, capability: str, only: Conversation | None) -> None:
        if self.grant.is_restricted and capability != "tools":
            return
        # The shared account is the only one that is watched, so its news is every run's.
        if only is None and account.is_watched:
            for run in self._runs.values():
                run.expire(capability)
        self._announce(account, capability, only)

    def make_room_for_session(self) -> None:
        """Ends the own session that has idled longest, sparing those with state if it can."""
        if sum(len(account.own) for account in self.accounts) < MAX_OWN_SESSIONS:
            return
        idle = [(a, owner, s) for a in self.accounts for owner, s in a.own.items() if s.is_idle]
        if idle:
            account, owner, _ = min(idle, key=lambda it: (it[2].holds_state, it[2].used_at))
            account.own.pop(owner).close()

    def free_turns(self) -> None:
        """Cancels the calls that nobody waits for, if they may be keeping a live one queued."""
        if self.limiter.queued and self.slots.has_live_request:
            while self.slots.evict():
                pass

    def sweep(self) -> None:
        """Lets go of the sessions and the runs' credentials that have not been used for long."""
        now = time.monotonic()
        for account in self.accounts:
            for owner, session in [*account.own.items()]:
                if _has_expired(session, owner, now):
                    account.own.pop(owner).close()
                elif _may_rest(session, owner, now):
                    session.notices.rest()
                elif session.notices.is_resting:
                    session.notices.wake()
        self._forget_runs(keep=self.max_idle_accounts)
        if self.is_per_user and catalog.bytes_in_use() > MAX_USER_LIST_BYTES:
            self._forget_lists(keep=MAX_USER_LIST_BYTES * self.share)

    def close(self) -> None:
        # The series are shared by all of an executor's Agents and runs, and outlast each.
        if not self.scope.tenant:
            self.metrics.remove()
        for account in self.accounts:
            account.close()

    def _open(self, user: User | None, given: Headers) -> Account:
        self._forget_runs(keep=self.max_idle_accounts - 1)
        if user is None:
            return Account(self, RunCredentials(self.shared.credentials, given), given)
        from pillion_runtime.proxy.servers.user_account import UserAccount

        return UserAccount(self, self._credentials, user, given)

    def _take_token(self) -> None:
        for account in self.accounts:
            account.take_token()

    def _trouble_of_users(self, now: float) -> tuple[Account, ServerError] | None:
        """The server is as the last user found it, unless the failure was about that user."""
        for account in sorted(self._runs.values(), key=lambda account: -account.health.heard_at):
            error = account.health.last_error(now)
            if not (isinstance(error, NoToken) or may_be_about_credentials(error)):
                return (account, error) if error else None
        return None

    def _forget_lists(self, *, keep: float) -> None:
        """Keeps the lists of the latest users, up to that many bytes. Others are fetched again."""
        counted: set[catalog.Catalog] = set()
        for lists in (s.lists for account in reversed(self._runs.values()) for s in account):
            for kind, kept in [*lists.kept.items()]:
                if kept.catalog in counted:
                    continue
                if kept.catalog.size <= keep or kept.age < _NEW_LIST_SECONDS:
                    counted.add(kept.catalog)
                    keep -= kept.catalog.size
                else:
                    del lists.kept[kind]

    def _forget_runs(self, *, keep: int) -> None:
        excess, now = len(self._runs) - keep, time.monotonic()
        for place, (key, account) in enumerate([*self._runs.items()]):
            if place >= excess and now - account.used_at < IDLE_SECONDS:
                return
            if account.calls or not all(session.is_idle for session in account):
                continue
            if place >= excess and account.awaits_news(now):
                continue
            if not any(session.holds_state for session in account):
                self._runs.pop(key).close()
            elif account.primary.connection:
                account.primary.drop(account.primary.connection)


def _has_expired(session: ServerSession, owner: Conversation, now: float) -> bool:
    if not session.is_idle or (isinstance(owner.client, Caller) and owner.client.is_listening):
        return False
    longest = IDLE_SECONDS_WITH_STATE if session.holds_state else IDLE_SECONDS
    return now - session.used_at > longest


def _may_rest(session: ServerSession, owner: Conversation, now: float) -> bool:
    # A client's stream says nothing about the conversations that it has only named.
    client = owner.client
    is_heard = isinstance(client, Caller) and client.is_listening and client.has(owner)
    return session.is_idle and not is_heard and now - session.used_at > REST_SECONDS
