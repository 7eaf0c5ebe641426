"""What becomes of records with no sidecar asking: logouts, revocations, statuses and clearing up.

Every replica does all of it. A revocation may be repeated, and each write is conditional.
"""

import asyncio
import time

from pillion_controller.broker.logins import record
from pillion_controller.broker.logins.record import Standing
from pillion_controller.broker.logins.store import Records, server_uid
from pillion_controller.broker.servers import Server, Servers
from pillion_controller.machinery.loop import Loop
from pillion_controller.oauth.errors import OAuthProblem
from pillion_controller.oauth.provider import Provider
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_kube.resources.kinds import USER_LOGIN, Json, Key
from pillion_kube.resources.tool_approval import seconds_of
from pillion_kube.resources.user_login import UserLogin

# How long a record that holds no tokens is kept, by its phase.
KEPT_SECONDS = {"LoggedOut": 60.0, "Pending": 3600.0}
REVOCATION_SECONDS = 8.0
_MAX_FORMER_SERVERS = 256
_LONG_AGO = "1970-01-01T00:00:00Z"


class Upkeep:
    """Owns the loop over the records, and what it needs to revoke those that are deleted."""

    def __init__(self, records: Records, servers: Servers) -> None:
        self._records, self._servers = records, servers
        self._loop = Loop("logins", self._tend)
        # Revocations have a loop of their own, since a deleted server's thousands take a while.
        self._revocations = Loop("revocations", self._revoke_deleted)
        self._deleted: dict[Key, Json] = {}
        # By UID, oldest first. A deleted server's records go after the server does.
        self._former: dict[str, Server] = {}
        records.mirror.listeners.append(self._record_changed)
        records.keys.listeners.append(self._key_changed)
        servers.listeners.append(self._server_changed)

    async def run(self) -> None:
        while not (self._servers.is_ready() and self._records.keys.is_ready()):
            await asyncio.sleep(0.1)
        await asyncio.gather(self._loop.run(), self._revocations.run())

    def _record_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if new:
            self._loop.add(key)
        elif old and old.get("sealed"):
            self._deleted[key] = old
            self._revocations.add(key)

    def _key_changed(self) -> None:
        for keys in self._records.by_server.values():
            for key in keys:
                self._loop.add(key)

    def _server_changed(self, server: Server) -> None:
        uid = server.server.metadata.uid
        self._former.pop(uid, None)
        self._former[uid] = server
        if len(self._former) > _MAX_FORMER_SERVERS:
            del self._former[next(iter(self._former))]
        for key in self._records.by_server.get(uid, ()):
            self._loop.add(key)

    def _server_of(self, body: Json) -> Server | None:
        server = self._servers.get((body["metadata"]["namespace"], body["spec"]["server"]))
        return server if server and server.server.metadata.uid == server_uid(body) else None

    async def _tend(self, key: Key) -> float | None:
        if (body := self._records.mirror.get(key)) is None:
            return None
        login, kube = UserLogin.parse(body), self._records.kube
        secret, status = record.opened(self._records.keys.key, body), login.status
        if login.spec.logout:
            await self._log_out(login, secret)
            return None
        kept = KEPT_SECONDS.get(status.phase)
        left = kept and seconds_of(status.updated_at or _LONG_AGO) + kept - time.time()
        # `kubectl delete --cascade=orphan` takes the owner off the records of a deleted server.
        if (left is not None and left <= 0) or not body["metadata"].get("ownerReferences"):
            await kube.delete(USER_LOGIN, *key, login.metadata.resource_version)
            return None
        if left is not None or (server := self._server_of(body)) is None:
            return left
        now = _standing(server, secret)
        if now != (status.phase, status.message):
            await kube.replace(USER_LOGIN, record.with_standing(body, now))
        ends_by_itself = now.phase == "Active" and not secret.refresh and secret.expires_at
        return secret.expires_in if ends_by_itself else None

    async def _log_out(self, login: UserLogin, secret: TokenSecret) -> None:
        """The tokens stay until they are revoked, so a replica that dies here loses nothing."""
        body = record.stored(secret)
        now = Standing("LoggedOut", await self._revoke(secret))
        emptied = body | {"spec": body["spec"] | {"logout": False}, "sealed": ""}
        await self._records.kube.replace(USER_LOGIN, record.with_standing(emptied, now))
        _log("logged a user out", login, now.message)

    async def _revoke_deleted(self, key: Key) -> None:
        if body := self._deleted.pop(key, None):
            secret = record.opened(self._records.keys.key, body)
            if secret.fingerprints:
                _log(
                    "a user's login was deleted", UserLogin.parse(body), await self._revoke(secret)
                )

    async def _revoke(self, secret: TokenSecret) -> str:
        """Why the tokens were not revoked, if they were not."""
        body = record.stored(secret)
        server = self._server_of(body) or self._former.get(server_uid(body))
        if not secret.fingerprints:
            return record.UNREADABLE if record.is_unreadable(secret) else ""
        if server is None:
            return "the MCPServer does not resolve, or no longer takes users' tokens"
        # The client's secret may be another provider's by now.
        if server.options.client_secret_ref and (why := record.change(server, secret)):
            return why
        try:
            async with asyncio.timeout(REVOCATION_SECONDS):
                is_revoked = await Provider(server).revoke(secret)
        except TimeoutError:
            return f"the provider did not answer in {REVOCATION_SECONDS:g} s"
        except OAuthProblem as problem:
            return str(problem)
        return "" if is_revoked else "the provider has no revocation endpoint"


def _standing(server: Server, secret: TokenSecret) -> Standing:
    if record.is_unreadable(secret):
        return Standing("Ended", record.UNREADABLE)
    if server.options.mode != "perUser":
        return Standing("Ended", "the MCPServer's mode has changed")
    return record.standing(server, secret)


def _log(what: str, login: UserLogin, problem: str) -> None:
    user, server = login.spec.user, f"{login.metadata.namespace}/{login.spec.server}"
    outcome = {"not_revoked": problem} if problem else {}
    log.info(what, server=server, issuer=user.issuer, user=user.subject, **outcome)
