"""The sample over HTTP, which can demand an API key and fail now and then, as real servers do."""

import hmac
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pillion_runtime.samples.tools import Sample

KEY_HEADER = "X-Api-Key"


def build(
    name: str,
    *,
    host: str = "127.0.0.1",
    transport: str = "http",
    key: Callable[[], str] | None = None,
    fail_every: int | None = None,
    description_file: Path | None = None,
) -> ASGIApp:
    """Serves `/mcp`, or `/sse` for that transport. `key` is asked on every request."""
    sample = Sample(name, description_file)
    # The SDK checks the Host header only if `host` is loopback, so Service names work in a pod.
    app: ASGIApp = (sample.sse_app if transport == "sse" else sample.streamable_http_app)(host=host)
    if fail_every:
        app = _Flaky(app, fail_every)
    return _KeyRequired(app, key) if key else app


class _KeyRequired:
    """Answers 401 unless the request has the key."""

    def __init__(self, app: ASGIApp, key: Callable[[], str]) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            given = Headers(scope=scope).get(KEY_HEADER, "").encode("latin-1")
            if not (given and hmac.compare_digest(given, self._key().strip().encode())):
                app = PlainTextResponse(f"{KEY_HEADER} is missing or wrong", 401)
        await app(scope, receive, send)


class _Flaky:
    """Answers the first tool call with 503, and every `period`th after it."""

    def __init__(self, app: ASGIApp, period: int) -> None:
        self._app, self._period, self._calls = app, period, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self._app(scope, receive, send)
            return
        first = await receive()
        app = self._app
        # Clients put the method before the arguments, so the first chunk has it.
        if b'"tools/call"' in first.get("body", b""):
            if self._calls % self._period == 0:
                app = PlainTextResponse("try again", 503)
            self._calls += 1
        unread = [first]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await app(scope, replay, send)
