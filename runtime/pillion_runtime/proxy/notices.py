"""Holds a server's notice stream open, and keeps the resource subscriptions that ride on it."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from pillion_core.background import spawn
from pillion_core.client import listing
from pillion_core.client.connection import Connection, Request
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ConnectFailed, EraInDoubt, ServerError, SessionLost
from pillion_runtime.proxy.client import MAX_NAME_LENGTH, Client

if TYPE_CHECKING:
    from pillion_runtime.proxy.upstream import Upstream

MAX_SUBSCRIPTIONS = 1000
# A stream that ends this soon, this often in a row, is taken for no stream.
BRIEF_SECONDS = 1.0
MAX_BRIEF_STREAMS = 3
MAX_FAILED_OPENINGS = 3
# Each subscriber gets a copy.
MAX_UPDATE_BYTES = 16 << 10
# Some servers send a stream's headers only with its first event, so the wait for it is short.
_OPENING_SECONDS = 0.25
_SUBSCRIBING_SECONDS = 5.0
_RETRY_SECONDS = 10


class Notices:
    def __init__(self, upstream: "Upstream") -> None:
        self.subscribers: dict[str, set[Client]] = {}
        self._upstream = upstream
        self._confirmed: set[str] = set()
        self._gave_up = False
        self._holding: asyncio.Task[None] | None = None

    async def start(self, link: Connection, wait: float = _OPENING_SECONDS) -> None:
        """Opens the stream in place of the one before, and returns once notices can arrive."""
        before, opened = self._holding, asyncio.Event()
        self._holding = spawn(self._hold(link, opened))
        self._holding.add_done_callback(lambda _: opened.set())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await opened.wait()
        finally:
            if before:
                before.cancel()

    def stop(self) -> None:
        if self._holding and self._holding is not asyncio.current_task():
            self._holding.cancel()

    def revive(self) -> None:
        """Tries again for a stream that the server's errors had made it give up."""
        if self._gave_up and (link := self._upstream.link):
            self._gave_up = False
            spawn(self.start(link))

    async def subscribe(self, client: Client, uris: list[str]) -> None:
        if len(self.subscribers.keys() | uris) > MAX_SUBSCRIPTIONS:
            raise RpcError(
                wire.INVALID_PARAMS, f"At most {MAX_SUBSCRIPTIONS} subscriptions per server"
            )
        self.revive()
        await self._upstream.join(client)
        for uri in uris:
            self.subscribers.setdefault(uri, set()).add(client)
        try:
            if new := [uri for uri in uris if uri not in self._confirmed]:
                await self._upstream.perform(lambda link: self._request(link, new))
                self._confirmed.update(self.subscribers.keys() & new)
        except BaseException:
            for uri in uris:
                self.unsubscribe(client, uri)
            raise

    def unsubscribe(self, client: Client | None, only: str | None = None) -> None:
        """Ends one client's subscriptions, or everybody's."""
        link, ended = self._upstream.link, []
        for uri in [*self.subscribers] if only is None else self.subscribers.keys() & {only}:
            self.subscribers[uri] -= {client}
            if client is None or not self.subscribers[uri]:
                del self.subscribers[uri]
                self._confirmed.discard(uri)
                ended.append(uri)
        if link and ended:
            spawn(self._request(link, ended, "resources/unsubscribe"))

    def deliver_update(self, params: Fields) -> None:
        """An update may be about a part of the resource that was subscribed to."""
        if sum(map(len, params.values())) > MAX_UPDATE_BYTES:
            params = {"uri": params.get("uri", wire.NULL)}
        uri = wire.read(params, "uri", str) or ""
        wholes = [known for known in self.subscribers if _contains(known, uri)]
        for client in {client for known in wholes for client in self.subscribers[known]}:
            client.notify(protocol.RESOURCE_UPDATED, params)

    async def _request(
        self, link: Connection, uris: list[str], method: str = "resources/subscribe"
    ) -> None:
        if link.is_modern:
            if link is self._upstream.link:
                await self.start(link, wait=_SUBSCRIBING_SECONDS)
            return
        for uri in uris:
            try:
                async with asyncio.timeout(link.origin.server.timeout):
                    await link.request(Request(method, {"uri": uri}))
            except TimeoutError:
                raise ServerError(f"it did not answer {method}") from None

    async def _hold(self, link: Connection, opened: asyncio.Event) -> None:
        upstream, brief, failures = self._upstream, 0, 0
        while brief < MAX_BRIEF_STREAMS:
            started = time.monotonic()
            try:
                if not await link.listen(self.subscribers, opened):
                    return
            except (SessionLost, EraInDoubt, ConnectFailed) as error:
                upstream.drop(link)
                upstream.fail(error)
                return
            except ServerError:
                # A gateway may be answering while the server restarts, or the server has no stream.
                failures += 1
                if not opened.is_set() and failures >= MAX_FAILED_OPENINGS:
                    self._gave_up = True
                    return
                await asyncio.sleep(min(failures, _RETRY_SECONDS))
                continue
            brief, failures = brief + 1 if time.monotonic() - started < BRIEF_SECONDS else 0, 0
            await asyncio.sleep(0.25 * 2**brief)
            if brief < 2:
                # Notices were missed meanwhile, and the server may be a new version of itself.
                upstream.expire()
                upstream.refresh(listing.TOOLS)

    async def restore(self, link: Connection) -> None:
        """A new session has no subscriptions, and may belong to a new version of the server."""
        self._upstream.refresh(listing.TOOLS)
        for uri in [] if link.is_modern else [*self.subscribers]:
            with contextlib.suppress(RpcError):
                await self._request(link, [uri])


def _contains(whole: str, part: str) -> bool:
    if len(part) > MAX_NAME_LENGTH or not part.startswith(whole):
        return False
    return whole.endswith("/") or part[len(whole) : len(whole) + 1] in ("", "/", "?", "#")
