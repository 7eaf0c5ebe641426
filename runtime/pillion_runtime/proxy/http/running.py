"""The requests in flight: their number is bounded, each can be cancelled, and shutdown waits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from pillion_core import log
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_runtime.proxy.http import heap
from pillion_runtime.proxy.http.exchange import Http, HttpError

MAX_REQUESTS = 1024
MAX_BYTES = 40 << 20
# A request this small is let in whatever large ones hold.
_SMALL_BYTES = 4 << 10

Outcome = Mapping[str, object] | RpcError | None


class Work:
    """One request's handling, in the task that awaits `outcome`."""

    __slots__ = ("_is_cancelled", "_task")

    def __init__(self) -> None:
        self._task: asyncio.Task[object] | None = None
        self._is_cancelled = False

    async def outcome(self, handle: Callable[[], Awaitable[Mapping[str, object]]]) -> Outcome:
        """The result or the error; None if the request was cancelled."""
        task = self._task = asyncio.current_task()
        try:
            return None if self._is_cancelled else await handle()
        except RpcError as error:
            return error
        except asyncio.CancelledError:
            if not self._is_cancelled or task is None or task.uncancel():
                raise
            return None
        except Exception as error:
            log.bug("a request failed", error)
            return RpcError(wire.INTERNAL_ERROR, "The proxy failed; its log says where")
        finally:
            self._task = None

    def cancel(self) -> None:
        if self._task and not self._is_cancelled:
            self._task.cancel()
        self._is_cancelled = True


class Slots:
    """Owns room for some requests. One whose client has hung up gives way to a live one."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self.most = most
        self.most_bytes = most_bytes
        self._held: dict[Http, None] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._held)

    @property
    def free(self) -> int:
        return self.most - len(self._held)

    @property
    def has_live_request(self) -> bool:
        return any(http.give_way is None for http in self._held)

    def take(self, http: Http) -> bool:
        while len(self._held) >= self.most or (
            self._bytes + http.size > self.most_bytes and http.size > _SMALL_BYTES
        ):
            if not self.evict():
                return False
        self._held[http] = None
        self._bytes += http.size
        return True

    def release(self, http: Http) -> None:
        if http in self._held:
            del self._held[http]
            self._bytes -= http.size

    def evict(self) -> bool:
        """Cancels the oldest request that nobody waits for. False if there is none."""
        for http in self._held:
            if http.give_way:
                http.give_way()
                self.release(http)
                return True
        return False


class Running(Slots):
    """Owns the requests of the whole process, and the wait for them at shutdown."""

    def __init__(self) -> None:
        super().__init__(MAX_REQUESTS, MAX_BYTES)
        self.is_draining = False
        # These end the requests that shutdown should not wait for.
        self.on_drain: list[Callable[[], None]] = []
        self._idle = asyncio.Event()

    def check_room(self) -> None:
        if self.is_draining:
            raise HttpError(503, "The proxy is shutting down")
        if not self.free and not self.evict():
            raise HttpError(429, f"The proxy has {MAX_REQUESTS} requests in flight, the most")

    def enter(self, http: Http) -> None:
        self.check_room()
        if not self.take(http):
            raise HttpError(429, f"The requests in flight would pass {MAX_BYTES >> 20} MiB")

    def leave(self, http: Http) -> None:
        self.release(http)
        # The work refers to its request, so this would otherwise be left as a cycle.
        http.give_way = None
        heap.let_go(http.size + http.allowance.last_size)
        if self.is_draining and not self._held:
            self._idle.set()

    def abandon(self, http: Http, cancel: Callable[[], None]) -> None:
        """Lets a request run on after its client has hung up, until its room is needed."""
        http.give_way = cancel
        if self.is_draining:
            cancel()

    async def drain(self) -> None:
        self.is_draining = True
        for end in self.on_drain:
            end()
        for http in self._held:
            if http.give_way:
                http.give_way()
        if self._held:
            await self._idle.wait()
