"""The console's HTTP server: on loopback, behind the guard, on a thread of its own."""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path

import click
from aiohttp import web
from aiohttp.typedefs import Handler

from pillion_cli.console import api, guard
from pillion_cli.console.source import Source
from pillion_core.errors import PillionError

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
# aiohttp would log a malformed request's first line, which holds the token.
_SILENT = logging.Logger("console", logging.CRITICAL + 1)


class Console:
    """One run's addresses, and the application that answers at them."""

    def __init__(self, source: Source, port: int) -> None:
        self._source, self._port = source, port
        self._token = secrets.token_urlsafe(24)
        self._ticket: str | None = None
        self.url = f"http://127.0.0.1:{port}/{self._token}/"

    def single_use_url(self) -> str:
        """An address for a browser's command line, which other users of the machine can read."""
        self._ticket = secrets.token_urlsafe(24)
        return f"http://127.0.0.1:{self._port}/{self._ticket}"

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[self._guarded, _explained], client_max_size=api.MAX_BODY_BYTES
        )
        app.on_response_prepare.append(_confine)
        app.add_routes(api.Api(self._source).routes(f"/{self._token}/api"))
        app.router.add_get(f"/{self._token}", self._to_page)
        app.router.add_get(f"/{self._token}/{{file:.*}}", _static_files())
        return app

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        hosts, origins = (request.headers.getall(name, []) for name in ("Host", "Origin"))
        if refusal := guard.foreign(hosts, origins, self._port):
            return web.Response(status=refusal.status, text=refusal.message)
        if guard.starts_with(request.path, self._token):
            return await handler(request)
        if self._ticket and guard.starts_with(request.path, self._ticket):
            self._ticket = None
            return await self._to_page(request)
        return web.Response(status=guard.NO_TOKEN.status, text=guard.NO_TOKEN.message)

    async def _to_page(self, request: web.Request) -> web.Response:
        return web.Response(status=303, headers={"Location": f"/{self._token}/"})


@contextlib.contextmanager
def serving(source: Source, port: int = 0) -> Iterator[Console]:
    """Serves until the block ends. Port 0 is any free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise PillionError(
            f"cannot listen on 127.0.0.1:{port}: {cause}; choose another with --port"
        ) from None
    console, done = Console(source, listener.getsockname()[1]), asyncio.Event()
    app, runner = console.application(), asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()

    def serve() -> None:
        with listener, runner:
            runner.run(_serve(app, listener, done))

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield console
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join(2)


async def _serve(app: web.Application, listener: socket.socket, done: asyncio.Event) -> None:
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_SILENT,
        handler_cancellation=True,
        auto_decompress=False,
        shutdown_timeout=0.05,
    )
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await done.wait()
    await runner.cleanup()


def _static_files() -> Handler:
    """A request's path is only ever a key of this table, and never reaches the file system."""
    files = {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in _STATIC.rglob("*")
        if path.suffix in _TYPES
    }

    async def handle(request: web.Request) -> web.Response:
        if (found := files.get(request.match_info["file"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")

    return handle


async def _confine(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.HEADERS)


@web.middleware
async def _explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PillionError as error:
        return api.refusal(error)
    except web.HTTPRequestEntityTooLarge:
        return api.failure(413, f"the request is larger than {api.MAX_BODY_BYTES >> 20} MiB")
    except web.HTTPException as error:
        return api.failure(error.status, error.reason)
    except Exception as error:
        # An unforeseen error's text could quote anything, so only its type and place are told.
        kind, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        click.echo(f"Warning: a request failed with {kind}:\n{frames}", err=True)
        return api.failure(500, f"the console failed with {kind}; its terminal says where")
