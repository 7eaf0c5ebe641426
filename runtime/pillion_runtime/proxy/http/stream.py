"""An event stream to an agent. A slow reader loses notices, and a stalled one loses the stream."""

import asyncio
import contextlib
from collections import deque

from pillion_core.mcp import sse, wire
from pillion_runtime.proxy.http.exchange import HeaderList, Http

KEEP_ALIVE_SECONDS = 10.0
MAX_BACKLOG_BYTES = 1 << 20
# Before the agent has opened the stream, which it may never do.
MAX_EARLY_BYTES = 8 << 10


class Stream:
    """Owns the events that wait for one reader."""

    def __init__(self, *, is_open: bool = False) -> None:
        self.is_open = is_open
        self.has_ended = False
        self._events: deque[bytes] = deque()
        self._queued = self._written = 0
        self._added = asyncio.Event()
        self._advanced = asyncio.Event()

    def offer(self, message: bytes) -> None:
        """Sends a notice, if there is room."""
        if self.is_backed_up:
            return
        event = sse.frame(wire.one_line(message))
        if self.is_open or (len(event) < MAX_EARLY_BYTES and event not in self._events):
            self.put_event(event)

    @property
    def is_backed_up(self) -> bool:
        return self._queued - self._written >= (
            MAX_BACKLOG_BYTES if self.is_open else MAX_EARLY_BYTES
        )

    def put(self, message: bytes) -> None:
        """Sends a request or a response, which is never dropped for want of room."""
        self.put_event(sse.frame(wire.one_line(message)))

    def put_event(self, event: bytes) -> None:
        if not self.has_ended:
            self._events.append(event)
            self._queued += len(event)
            self._added.set()

    async def flushed(self) -> None:
        """Returns when all that was put so far has left, or never will."""
        mark = self._queued
        while self._written < mark:
            self._advanced.clear()
            await self._advanced.wait()

    def end(self) -> None:
        """Ends the stream after what is queued."""
        self.has_ended = True
        self._added.set()

    async def serve(self, http: Http, headers: HeaderList = ()) -> None:
        self.is_open = True
        gone = http.gone()
        gone.add_done_callback(lambda _: self._added.set())
        try:
            await http.start_stream(headers)
            while not gone.done() and (self._events or not self.has_ended):
                if self._events:
                    await self._write_next(http)
                else:
                    await self._idle()
            await http.end()
        finally:
            self.is_open, self.has_ended, self._written = False, True, self._queued
            self._events.clear()
            self._advanced.set()

    async def _write_next(self, http: Http) -> None:
        event = self._events.popleft()
        await http.write(event)
        self._written += len(event)
        self._advanced.set()

    async def _idle(self) -> None:
        self._added.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await self._added.wait()
        if not self._added.is_set():
            self.put_event(sse.KEEP_ALIVE)
