"""The sidecar's process: two ports, the config file, and an orderly end."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import socket
from collections.abc import Awaitable, Callable

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pillion_core import background, log
from pillion_core.errors import PillionError
from pillion_core.upstream.network import Network
from pillion_runtime.proxy import tracing
from pillion_runtime.proxy.admin import Admin
from pillion_runtime.proxy.app import App
from pillion_runtime.proxy.config_file import ConfigFile
from pillion_runtime.proxy.http import Receive, Scope, Send
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.settings import Settings

POLL_SECONDS = 0.2
MAX_HEADER_BYTES = 64 << 10
MAX_CONNECTIONS = 4096
# Longer than clients keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 120
_GOODBYE_SECONDS = 1.0


class _BoundedHeaders(HttpToolsProtocol):
    """uvicorn's fast parser would gather a request's headers without end."""

    _head_bytes: int | None = None

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEADER_BYTES:
                self.send_400_response(f"The headers are larger than {MAX_HEADER_BYTES >> 10} KiB")


def run(settings: Settings) -> None:
    sockets = _bind("127.0.0.1", settings.port), _bind(settings.admin_host, settings.admin_port)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * MAX_CONNECTIONS)), hard)
        )
    tracing.configure()
    # What the imports made lives for ever, so the collector need not look at it again.
    gc.freeze()
    # Calls make many short-lived objects and no cycles, which the default would keep scanning.
    gc.set_threshold(20_000)
    # Freeing a block this large teaches glibc to recycle smaller ones, not map each afresh.
    bytes(4 << 20)
    uvloop.run(_serve(settings, *sockets))


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise PillionError(f"cannot listen on {host} port {port}: {reason}") from None


async def _serve(settings: Settings, main: socket.socket, admin: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, _on_signal, stop, number)
    async with Network() as network:
        hub = Hub(settings, network)
        config_file = ConfigFile(settings.config, hub)
        config_file.check()
        if hub.plan is None and config_file.error is None:
            log.warning("waiting for the config file", path=str(settings.config))
        app = App(hub, config_file)
        servers = [await _listen(app, main), await _listen(Admin(hub, config_file, app), admin)]
        log.info("listening", port=main.getsockname()[1], admin_port=admin.getsockname()[1])
        upkeep = background.spawn(_keep_up(hub, config_file))
        await stop.wait()
        log.info("finishing the calls in flight")
        await app.drain()
        upkeep.cancel()
        hub.close()
        await asyncio.gather(*(server.shutdown() for server in servers))
        await background.settle(_GOODBYE_SECONDS)


def _on_signal(stop: asyncio.Event, number: int) -> None:
    if stop.is_set() and number == signal.SIGINT:
        raise SystemExit(128 + number)
    stop.set()


async def _listen(
    app: Callable[[Scope, Receive, Send], Awaitable[None]], listener: socket.socket
) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_BoundedHeaders,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    return server


async def _keep_up(hub: Hub, config_file: ConfigFile) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            config_file.check()
        except Exception as error:
            log.bug("applying the config failed", error)
        for service in hub.services.values():
            service.forget_overrides()
