"""The sidecar's process: two ports, the config file, and an orderly end."""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import time

import uvloop

from pillion_core import background, log, open_files
from pillion_core.client.http.network import Network
from pillion_core.errors import PillionError
from pillion_runtime.proxy.calls.stages import deadline
from pillion_runtime.proxy.endpoints import reply
from pillion_runtime.proxy.endpoints.admin import Admin
from pillion_runtime.proxy.endpoints.app import App
from pillion_runtime.proxy.http import connections, heap
from pillion_runtime.proxy.http.running import Running
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.settings import Settings, Sidecar
from pillion_runtime.proxy.telemetry import tracing

POLL_SECONDS = 0.2
MAX_CONNECTIONS = 4096
MAX_ADMIN_CONNECTIONS = 32
_GOODBYE_SECONDS = 1.0
_TICKS_PER_SWEEP = 10


def run(settings: Settings) -> None:
    sockets = _bind("127.0.0.1", settings.port), _bind(settings.admin_host, settings.admin_port)
    with contextlib.suppress(ValueError, OSError):
        open_files.allow(4 * MAX_CONNECTIONS)
    tracing.configure()
    heap.configure()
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
        registry = ServerRegistry(Sidecar(settings, network, Running()))
        config_file = ConfigFile(settings.config, registry)
        config_file.check()
        if registry.plan is None and config_file.error is None:
            log.warning("waiting for the config file", path=str(settings.config))
        app = _app(registry, config_file)
        ports = [
            await connections.listen(app, main, MAX_CONNECTIONS, network.budget),
            await connections.listen(
                Admin(registry, config_file, app), admin, MAX_ADMIN_CONNECTIONS, network.budget
            ),
        ]
        log.info("listening", port=main.getsockname()[1], admin_port=admin.getsockname()[1])
        upkeep = background.spawn(_keep_up(app, config_file, ports))
        await stop.wait()
        log.info("finishing the calls in flight")
        await app.drain()
        upkeep.cancel()
        registry.close()
        await asyncio.gather(*(port.close() for port in ports))
        await background.settle(_GOODBYE_SECONDS)


def _app(registry: ServerRegistry, config_file: ConfigFile) -> App:
    if not registry.settings.selection.agents:
        return App(registry, config_file)
    from pillion_runtime.proxy.executor.app import ExecutorApp

    return ExecutorApp(registry, config_file)


def _on_signal(stop: asyncio.Event, number: int) -> None:
    if stop.is_set() and number == signal.SIGINT:
        raise SystemExit(128 + number)
    stop.set()


async def _keep_up(app: App, config_file: ConfigFile, ports: list[connections.Listener]) -> None:
    sweeper = heap.Sweeper()
    for tick in itertools.count():
        await asyncio.sleep(POLL_SECONDS)
        reply.watch_pending()
        deadline.set_pending()
        try:
            config_file.check()
        except Exception as error:
            log.bug("applying the config failed", error)
        for server in app.servers():
            server.free_turns()
        if tick % _TICKS_PER_SWEEP == 0:
            for server in app.servers():
                server.sweep()
            for port in ports:
                port.drop_stalled()
            sweeper.sweep(time.monotonic())
