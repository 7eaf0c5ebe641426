"""The response to a POST: plain JSON, or an event stream once there is more to say than that."""

import asyncio
from collections.abc import Callable

from pillion_core.background import spawn
from pillion_core.client.request import Peer
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Caller
from pillion_runtime.proxy.http.exchange import JSON, HeaderList, Http
from pillion_runtime.proxy.http.stream import KEEP_ALIVE_SECONDS, Stream

_EVENT_STREAM = b"text/event-stream"
# Watching for a hang-up costs a task and a timer, which a call that ends before the next round
# of `watch_pending` is spared.
_unwatched: set["Reply"] = set()


def watch_pending() -> None:
    while _unwatched:
        _unwatched.pop().watch()


class Reply(Peer):
    """Owns one POST's response, and passes on what the server says while it answers."""

    def __init__(self, http: Http, caller: Caller, on_gone: Callable[[], None]) -> None:
        self._http = http
        self._caller = caller
        self._on_gone = on_gone
        self._stream: Stream | None = None
        self._serving: asyncio.Task[None] | None = None
        self._is_finished = False
        self._timer: asyncio.TimerHandle | None = None
        self.headers: HeaderList = ()
        _unwatched.add(self)

    def stream(self) -> Stream | None:
        """Turns the reply into a stream, if the client takes one and still listens."""
        if self._stream is None and not self._is_finished and self._http.accepts(_EVENT_STREAM):
            self._stream = Stream(is_open=True)
            self._serving = spawn(self._stream.serve(self._http, self.headers))
            self._serving.add_done_callback(self._hung_up)
        return None if self._stream is None or self._stream.has_ended else self._stream

    def notify(self, method: str, params: Fields) -> None:
        if self._caller.wants(method, params) and (stream := self.stream()):
            stream.offer(wire.notification(method, params))

    async def ask(self, method: str, params: Fields) -> Fields:
        return await self._caller.ask_on(self, method, params)

    async def caught_up(self) -> None:
        if self._stream:
            await self._stream.flushed()

    async def finish(self, message: bytes | None, status: int = 200) -> None:
        """Sends the response. A cancelled request has none."""
        _unwatched.discard(self)
        if self._timer:
            self._timer.cancel()
        if message is None or (status == 200 and not self._http.accepts(JSON)):
            self.stream()
        self._is_finished = True
        if self._stream and self._serving:
            if message is not None:
                self._stream.put(message)
            self._stream.end()
            await self._serving
        elif message is None:
            await self._http.respond(204)
        else:
            await self._http.respond(status, wire.one_line(message), self.headers)

    def watch(self) -> None:
        self._http.gone().add_done_callback(self._hung_up)
        # Clients time out on a silent response, but not on one with keep-alives.
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self.stream)

    def _hung_up(self, _: object) -> None:
        if not self._is_finished:
            self._on_gone()
