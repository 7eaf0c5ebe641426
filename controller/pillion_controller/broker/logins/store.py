"""The UserLogins in the API server: one as an OAuth subject's store, and a watched copy of all.

The copy says which stamps are outdated and what needs upkeep. A token is handed out only from a
fresh read.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from pillion_controller.broker.logins import record
from pillion_controller.broker.logins.sealing import KeySource
from pillion_controller.broker.servers import Server
from pillion_controller.machinery.mirror import Mirror, without_bulk
from pillion_controller.machinery.watching import Watch
from pillion_controller.oauth.store import Store
from pillion_controller.tokens.secret import TokenSecret
from pillion_kube.client.api import Kube
from pillion_kube.resources.kinds import USER_LOGIN, Json, Key, key_of
from pillion_kube.resources.tool_approval import UserName
from pillion_kube.resources.user_login import SERVER_LABEL

_CONCURRENT_READS = 32


class Records:
    """Owns the watches, the copy and its indexes."""

    def __init__(self, kube: Kube, keys: KeySource, namespaces: Sequence[str]) -> None:
        self.kube, self.keys = kube, keys
        self.mirror = Mirror(without_bulk)
        self.mirror.listeners.append(self._index)
        self._watches = [Watch(kube, USER_LOGIN, each, self.mirror) for each in namespaces or [""]]
        self._reads = asyncio.Semaphore(_CONCURRENT_READS)
        # Each record's stamp, by the stamp that it has with no login.
        self._stamps: dict[str, str] = {}
        # By the server's UID, its records, with when those that have tokens were logged in.
        self.by_server: dict[str, dict[Key, str]] = {}

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches))

    def is_ready(self) -> bool:
        return any(watch.synced.is_set() for watch in self._watches)

    def is_outdated(self, stamp: str) -> bool:
        absent = record.absent(stamp)
        return self._stamps.get(absent, absent) != stamp

    def account(self, server: Server, user: UserName) -> "Account":
        store = _LoginStore(self, server, record.draft(server.server, user))
        return Account(server.context, server.server, server.target, server.values, store)

    def latest(self, server: Server) -> TokenSecret | None:
        """The tokens of the user who logged in to the server last."""
        times = self.by_server.get(server.server.metadata.uid, {})
        body = self.mirror.get(max(times, key=times.__getitem__)) if times else None
        return record.opened(self.keys.key, body) if body else None

    async def read(self, key: Key) -> Json | None:
        async with self._reads:
            return await self.kube.get(USER_LOGIN, *key)

    def _index(self, key: Key, old: Json | None, new: Json | None) -> None:
        if old:
            self._stamps.pop(record.absent(record.stamp(old)), None)
            times = self.by_server[uid := server_uid(old)]
            del times[key]
            if not times:
                del self.by_server[uid]
        if new:
            stamp = record.stamp(new)
            self._stamps[record.absent(stamp)] = stamp
            status = new.get("status") or {}
            has_tokens = status.get("phase") in ("Active", "Ended")
            logged_in_at = status.get("loggedInAt", "") if has_tokens else ""
            self.by_server.setdefault(server_uid(new), {})[key] = logged_in_at


def server_uid(body: Json) -> str:
    return str((body["metadata"].get("labels") or {}).get(SERVER_LABEL, ""))


class _LoginStore(Store):
    """Keeps what a token Secret would hold in one user's record."""

    def __init__(self, records: Records, server: Server, draft: Json) -> None:
        super().__init__(records.kube, server.server.metadata.namespace, record.KEYS)
        self._records, self._server, self._draft = records, server, draft

    async def read(self) -> TokenSecret:
        body = await self._records.read(key_of(self._draft))
        return record.opened(self._records.keys.key, body or self._draft)

    async def write(self, changed: TokenSecret) -> TokenSecret:
        key = self._records.keys.key
        write = self._kube.replace if changed.exists else self._kube.create
        return record.opened(
            key, await write(USER_LOGIN, record.closed(key, self._server, changed))
        )


@dataclass(frozen=True)
class Account(Server):
    """A server, as the OAuth steps see it for one user."""

    own_store: Store = field(repr=False)

    @property
    def store(self) -> Store:
        return self.own_store
