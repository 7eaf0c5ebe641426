"""The response to a POST: plain JSON, or an event stream once the server says more than that."""

import asyncio
from collections.abc import Callable

from pillion_core.background import spawn
from pillion_core.mcp import wire
from pillion_runtime.proxy.http.exchange import JSON, HeaderList, Http
from pillion_runtime.proxy.http.stream import KEEP_ALIVE_SECONDS, Stream

EVENT_STREAM = b"text/event-stream"
# Watching for a hang-up costs a task, which a call that ends sooner than this is spared.
_WATCH_AFTER_SECONDS = 0.1


class Reply:
    """Owns one POST's response. `on_gone` is called if the client hangs up before its end."""

    __slots__ = ("_headers", "_http", "_is_over", "_serving", "_stream", "_timer", "on_gone")

    def __init__(self, http: Http, headers: HeaderList = ()) -> None:
        self.on_gone: Callable[[], object] | None = None
        self._http = http
        self._headers = headers
        self._stream: Stream | None = None
        self._serving: asyncio.Task[None] | None = None
        self._is_over = False
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._watch)

    def send(self, message: bytes, *, may_drop: bool) -> bool:
        stream = self._open_stream()
        return stream is not None and put(stream, message, may_drop=may_drop)

    async def finish(self, response: bytes | None, status: int = 200) -> None:
        """Sends the response. A cancelled request has none."""
        if response is None or (status == 200 and not self._http.accepts(JSON)):
            self._open_stream()
        self.close()
        if self._stream and self._serving:
            if response is not None:
                self._stream.put(response)
            self._stream.end()
            await self._serving
        elif response is None:
            await self._http.respond(204)
        else:
            headers = self._headers if status == 200 else ()
            await self._http.respond(status, wire.one_line(response), headers)

    def close(self) -> None:
        self._is_over, self.on_gone = True, None
        self._timer.cancel()

    def _open_stream(self) -> Stream | None:
        if self._stream is None and not self._is_over and self._http.accepts(EVENT_STREAM):
            self._stream = Stream(is_open=True)
            self._serving = spawn(self._stream.serve(self._http, self._headers))
        return self._stream

    def _watch(self) -> None:
        self._http.gone().add_done_callback(self._hung_up)
        # A stream has keep-alives, without which clients give up on a long call.
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(KEEP_ALIVE_SECONDS, self._open_stream)

    def _hung_up(self, _: object) -> None:
        on_gone = self.on_gone
        self.close()
        if on_gone:
            on_gone()


def put(stream: Stream, message: bytes, *, may_drop: bool) -> bool:
    """Queues a message unless the client has left or is far behind. Whether it did."""
    if stream.has_ended or stream.is_backed_up:
        return False
    (stream.offer if may_drop else stream.put)(message)
    return True
