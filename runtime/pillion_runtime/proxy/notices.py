"""Holds a server's notice stream open, and keeps the resource subscriptions that ride on it."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from pillion_core import protocol, wire
from pillion_core.background import spawn
from pillion_core.upstream import listing
from pillion_core.upstream.errors import ConnectFailed, EraInDoubt, SessionLost, UpstreamError
from pillion_core.upstream.link import Link, Request
from pillion_core.wire import Fields, RpcError
from pillion_runtime.proxy.client import Client

if TYPE_CHECKING:
    from pillion_runtime.proxy.upstream import Upstream

MAX_SUBSCRIPTIONS = 1000
# A stream that ends this soon, this often in a row, is taken for no stream.
BRIEF_SECONDS = 1.0
MAX_BRIEF_STREAMS = 3
# Some servers send a stream's headers only with its first event, so the wait for it is short.
_OPENING_SECONDS = 0.25
_SUBSCRIBING_SECONDS = 5.0
_RETRY_SECONDS = 10


class Notices:
    def __init__(self, upstream: "Upstream") -> None:
        self.subscribers: dict[str, set[Client]] = {}
        self._upstream = upstream
        self._holding: asyncio.Task[None] | None = None

    async def start(self, link: Link, wait: float = _OPENING_SECONDS) -> None:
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

    async def subscribe(self, client: Client, uris: list[str]) -> None:
        new = [uri for uri in uris if uri not in self.subscribers]
        if len(self.subscribers) + len(new) > MAX_SUBSCRIPTIONS:
            raise RpcError(
                wire.INVALID_PARAMS, f"At most {MAX_SUBSCRIPTIONS} subscriptions per server"
            )
        for uri in uris:
            self.subscribers.setdefault(uri, set()).add(client)
        try:
            if new:
                await self._upstream.perform(lambda link: self._request(link, new))
        except BaseException:
            for uri in uris:
                self.unsubscribe(client, uri)
            raise

    def unsubscribe(self, client: Client, only: str | None = None) -> None:
        link, ended = self._upstream.link, []
        for uri in [*self.subscribers] if only is None else self.subscribers.keys() & {only}:
            self.subscribers[uri].discard(client)
            if not self.subscribers[uri]:
                del self.subscribers[uri]
                ended.append(uri)
        if link and ended:
            spawn(self._request(link, ended, "resources/unsubscribe"))

    def deliver_update(self, params: Fields) -> None:
        """An update may be about a part of the resource that was subscribed to."""
        uri = wire.read(params, "uri", str) or ""
        whole = (
            [uri]
            if uri in self.subscribers
            else [known for known in self.subscribers if _contains(known, uri)]
        )
        for client in {client for known in whole for client in self.subscribers[known]}:
            client.notify(protocol.RESOURCE_UPDATED, params)

    async def _request(
        self, link: Link, uris: list[str], method: str = "resources/subscribe"
    ) -> None:
        if link.is_modern:
            if link is self._upstream.link:
                await self.start(link, wait=_SUBSCRIBING_SECONDS)
            return
        for uri in uris:
            try:
                async with asyncio.timeout(link.channel.server.timeout):
                    await link.request(Request(method, {"uri": uri}))
            except TimeoutError:
                raise UpstreamError(f"it did not answer {method}") from None

    async def _hold(self, link: Link, opened: asyncio.Event) -> None:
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
            except UpstreamError:
                if not opened.is_set():
                    return
                # It worked before, so a gateway is probably answering while the server restarts.
                failures += 1
                await asyncio.sleep(min(failures, _RETRY_SECONDS))
                continue
            brief, failures = brief + 1 if time.monotonic() - started < BRIEF_SECONDS else 0, 0
            await asyncio.sleep(0.25 * 2**brief)
            if brief < 2:
                # Notices were missed meanwhile, and the server may be a new version of itself.
                upstream.expire()
                upstream.refresh(listing.TOOLS)

    async def restore(self, link: Link) -> None:
        """A new session has no subscriptions, and may belong to a new version of the server."""
        self._upstream.refresh(listing.TOOLS)
        for uri in [] if link.is_modern else [*self.subscribers]:
            with contextlib.suppress(RpcError):
                await self._request(link, [uri])


def _contains(whole: str, part: str) -> bool:
    return part.startswith(whole) and (whole.endswith("/") or part[len(whole)] in "/?#")
