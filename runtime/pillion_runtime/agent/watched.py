"""An HTTP client for the MCP SDK that tells what the SDK hides: statuses, sizes, ended streams."""

from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any

import httpx2

MAX_MESSAGE_BYTES = 32 << 20

# The SDK sends each request in its caller's context, so this finds the caller of a refused one.
_refusals: ContextVar[list[int]] = ContextVar("refusals")


class TooLargeError(httpx2.ReadError):
    pass


def collect_refusals() -> list[int]:
    """A list that receives the error statuses of this task's requests from now on."""
    _refusals.set([])
    return _refusals.get()


class Http(httpx2.AsyncClient):
    on_failed_post: Callable[[], None] = staticmethod(lambda: None)
    on_stream_end: Callable[[], None] = staticmethod(lambda: None)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        failed = request.method == "POST"
        try:
            response = await super().send(request, **options)
            failed = failed and response.is_error
        finally:
            if failed:
                self.on_failed_post()
        if response.is_error:
            _refusals.get([]).append(response.status_code)
        is_events = "text/event-stream" in response.headers.get("content-type", "")
        response.stream = _Body(response.stream, self, is_events)
        return response


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, client: Http, is_events: bool) -> None:
        self._stream = stream
        self._client = client
        self._is_events = is_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self._stream:
                size += len(chunk)
                # The SDK limits the size of each event, but not of JSON.
                if size > MAX_MESSAGE_BYTES and not self._is_events:
                    raise TooLargeError("the reply is too large")
                yield chunk
        finally:
            if self._is_events:
                self._client.on_stream_end()

    async def aclose(self) -> None:
        await self._stream.aclose()
