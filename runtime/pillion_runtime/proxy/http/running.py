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


class Running:
    def __init__(self) -> None:
        self.count = 0
        self._bytes = 0
        self.is_draining = False
        self._idle = asyncio.Event()

    def check_room(self) -> None:
        if self.is_draining:
            raise HttpError(503, "The proxy is shutting down")
        if self.count >= MAX_REQUESTS:
            raise HttpError(429, f"The proxy has {MAX_REQUESTS} requests in flight, the most")

    def enter(self, http: Http) -> None:
        self.check_room()
        if self._bytes + http.size > MAX_BYTES:
            raise HttpError(429, f"The requests in flight would pass {MAX_BYTES >> 20} MiB")
        self.count += 1
        self._bytes += http.size

    def leave(self, http: Http) -> None:
        self._bytes -= http.size
        self.count -= 1
        heap.let_go(http.size + http.allowance.last_size)
        if self.is_draining and not self.count:
            self._idle.set()

    async def drain(self) -> None:
        self.is_draining = True
        if self.count:
            await self._idle.wait()
