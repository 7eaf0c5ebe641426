"""Which processes of the server run, and which protocol era each speaks.

A process keeps the era of its first request. The first one is started alone, so that a package is
downloaded once, and its answer shows that the server works. It is then kept as a common process.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from pillion_core import log
from pillion_core.background import spawn
from pillion_core.errors import PillionError
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.text import visible
from pillion_runtime.bridge.child.family import Family
from pillion_runtime.bridge.credentials import Credentials
from pillion_runtime.bridge.link import Ended, Link
from pillion_runtime.bridge.settings import Settings

# A spare that started at once would compete with the new session's first requests for the CPU.
SPARE_DELAY_SECONDS = 0.2
# Beyond the time of its first start, how long a server may leave `server/discover` unanswered.
PROBE_SECONDS = 5.0
INITIALIZED = wire.notification("notifications/initialized")

_T = TypeVar("_T")
_ENVELOPE = {
    protocol.VERSION_KEY: protocol.MODERN,
    protocol.CAPABILITIES_KEY: {},
    protocol.CLIENT_INFO_KEY: protocol.IMPLEMENTATION,
}
_DISCOVER = Message(method="server/discover", params={"_meta": wire.raw(_ENVELOPE)})
_ONLY_ONCE = (
    " Its first process did start. If only one can run at a time, use --shared, or set "
    "spec.pillion.sessions to shared."
)


class StartFailed(RpcError, PillionError):
    """A process did not get as far as its first answer, so no client's request has run."""

    def __init__(self, message: str) -> None:
        super().__init__(wire.INTERNAL_ERROR, message, status=503)


class Common:
    """The process of one era that belongs to no session. It starts again when next needed."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, Link]]) -> None:
        self.link: Link | None = None
        self._start = start
        self._starting: asyncio.Task[Link] | None = None

    async def get(self) -> Link:
        link = self.link
        if link is None or link.ending:
            if self._starting is None or self._starting.done():
                self._starting = spawn(self._start())
            link = self.link = await asyncio.shield(self._starting)
        return link


class Pool:
    """Owns the server's processes: the common ones, the spare, and those that sessions hold."""

    def __init__(self, settings: Settings, family: Family) -> None:
        self.legacy = Common(self._start_legacy)
        self.modern = Common(self._start_modern)
        # Whether clients that can choose are to use the modern era. Known after the first start.
        self.prefers_modern = False
        # Unknown until a modern request needs to know.
        self._speaks_modern: bool | None = None
        self._settings = settings
        self._family = family
        self._credentials = Credentials(settings.program)
        self._links: set[Link] = set()
        self._spare: Link | None = None
        self._is_closed = False
        self._first_seconds = 0.0
        self.first_start = spawn(self._start_first())

    @property
    def is_ready(self) -> bool:
        return self._first_seconds > 0

    async def modern_link(self) -> Link | None:
        """None if the server does not speak the modern era."""
        try:
            return None if self._speaks_modern is False else await self.modern.get()
        except StartFailed:
            if self._speaks_modern:
                raise
            self._speaks_modern = False
            return None

    async def private_link(self, offer: Fields) -> Link:
        """A process for one session, which has answered that `initialize` request."""
        spare, self._spare = self._spare, None
        try:
            if spare:
                try:
                    return await self._initialize(spare, offer)
                except StartFailed:
                    # A spare may exit for reasons that a new process does not meet.
                    if not spare.process.has_exited:
                        raise
            # If the server allows only one process at a time, this makes room for it.
            if (common := self.legacy.link) and not common.audience:
                await asyncio.shield(common.close())
            return await self._initialize(self._new_link(), offer)
        finally:
            asyncio.get_running_loop().call_later(SPARE_DELAY_SECONDS, self._add_spare)

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(link.close() for link in list(self._links)))

    async def _initialize(self, link: Link, offer: Fields) -> Link:
        link.is_private = True
        link.hello = await self._in_time(link, link.ask("initialize", offer))
        return link

    async def _start_first(self) -> None:
        started = time.monotonic()
        link = await self._try_modern() if self._settings.is_shared else None
        if link is None:
            link = self._new_link()
            await self._in_time(link, self._greet_in_any_era(link))
        self.prefers_modern = _is_modern(link.hello)
        if self.prefers_modern:
            self.modern.link, self._speaks_modern = link, True
        else:
            self.legacy.link = link
            self._add_spare()
        self._first_seconds = time.monotonic() - started
        era = "modern" if self.prefers_modern else "legacy"
        log.info("the server is ready", era=era, seconds=round(self._first_seconds, 2))

    async def _try_modern(self) -> Link | None:
        """A process of the modern era if the server has it, else of the legacy one if it survives.

        A server that ignores the probe cannot be told from one that is still starting, so the
        handshake follows the probe at once.
        """
        link = self._new_link()
        probe = link.send(_DISCOVER)

        async def greet() -> None:
            try:
                await _greet(link)
            except RpcError:
                await asyncio.wait([probe.answer], timeout=PROBE_SECONDS)

        await self._in_time(link, greet())
        link.settle(probe.id, None)
        found = probe.answer.result()
        speaks_modern = _is_modern(found)
        if speaks_modern and isinstance(found, dict):
            link.hello = link.hello or found
        if link.hello and not link.ending and speaks_modern == _is_modern(link.hello):
            return link
        # The probe made the server exit, or the handshake took it back to the legacy era.
        await link.close()
        return await self._start_modern() if speaks_modern else None

    async def _greet_in_any_era(self, link: Link) -> None:
        try:
            await _greet(link)
        except Ended:
            raise
        except RpcError as refusal:
            try:
                await asyncio.wait_for(_discover(link), PROBE_SECONDS)
            except (RpcError, TimeoutError):
                said = visible(self._credentials.in_log(refusal.message), limit=300)
                raise self._failure(link, f"refused to initialize: {said}") from None

    async def _start_legacy(self) -> Link:
        link = self._new_link()
        await self._in_time(link, _greet(link))
        return link

    async def _start_modern(self) -> Link:
        link = self._new_link()
        is_doubtful = self.is_ready and not self._speaks_modern
        seconds = self._first_seconds + PROBE_SECONDS if is_doubtful else None
        try:
            await self._in_time(link, _discover(link), seconds)
        except StartFailed:
            raise
        except RpcError:
            raise self._failure(link, "refused server/discover") from None
        self._speaks_modern = True
        return link

    async def _in_time(
        self, link: Link, opening: Coroutine[Any, Any, _T], seconds: float | None = None
    ) -> _T:
        """The result of a new process's first requests. Any failure ends the process."""
        seconds = seconds or self._settings.start_seconds
        try:
            try:
                return await asyncio.wait_for(opening, seconds)
            except TimeoutError:
                raise self._failure(link, f"gave no answer within {seconds:.3g} s") from None
            except Ended as error:
                advice = _ONLY_ONCE if link.is_private else ""
                raise self._failure(link, f"{error.how} before it answered", advice) from None
        except BaseException:
            link.close()
            raise

    def _failure(self, link: Link, what: str, advice: str = "") -> StartFailed:
        tail = link.process.output.tail()
        said = f"The end of its stderr:\n{tail}" if tail else "It wrote nothing to stderr."
        return StartFailed(f"The server {what}.{advice} {said}")

    def _new_link(self) -> Link:
        if self._is_closed:
            raise StartFailed("The bridge is shutting down")
        program = self._settings.program
        try:
            link = Link(self._family, program, self._credentials)
        except OSError as error:
            name = visible(self._credentials.in_log(program.command[0]), limit=200)
            raise StartFailed(f"Cannot run {name}: {error.strerror}") from None
        self._links.add(link)
        link.process.gone.add_done_callback(lambda _: self._links.discard(link))
        return link

    def _add_spare(self) -> None:
        """Only a new session asks for this, so a spare that exits causes no loop of starts."""
        if self._spare is None and not (self._settings.is_shared or self._is_closed):
            try:
                self._spare = self._new_link()
            except StartFailed as error:
                log.warning("no spare process", error=error.message)


async def _greet(link: Link) -> None:
    """The legacy handshake. A few servers refuse a version where they should offer their own."""
    for version in reversed(protocol.LEGACY):
        offer = {
            "protocolVersion": wire.raw(version),
            "capabilities": wire.raw({}),
            "clientInfo": wire.raw(protocol.IMPLEMENTATION),
        }
        try:
            link.hello = await link.ask("initialize", offer)
        except RpcError:
            if version == protocol.LEGACY[0]:
                raise
        else:
            link.write(INITIALIZED)
            return


async def _discover(link: Link) -> None:
    found = await link.ask("server/discover", _DISCOVER.params or {})
    if not _is_modern(found):
        raise RpcError(protocol.UNSUPPORTED_VERSION, "The server has no modern version")
    link.hello = found


def _is_modern(outcome: Fields | RpcError | None) -> bool:
    if not isinstance(outcome, dict):
        return False
    return protocol.MODERN in (wire.read(outcome, "supportedVersions", list[str]) or ())
