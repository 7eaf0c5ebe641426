"""The bridge's process: its listener, the server's first start, and an orderly end."""

import asyncio
import contextlib
import signal
import socket
import time

import uvloop

from pillion_core import background, log
from pillion_runtime.bridge import listening
from pillion_runtime.bridge.child.family import Family
from pillion_runtime.bridge.endpoints.app import App
from pillion_runtime.bridge.pool import Pool
from pillion_runtime.bridge.settings import Settings
from pillion_runtime.proxy.http import connections, heap

MAX_CONNECTIONS = 4096
# Less than the 30 s that Kubernetes gives a pod to stop, with room to end the processes.
DRAIN_SECONDS = 20.0
_SWEEP_SECONDS = 1.0


def run(settings: Settings) -> None:
    """Returns after a signal. Raises if the server does not start."""
    with listening.opened(settings.address, settings.key is not None) as listener:
        heap.configure()
        uvloop.run(_serve(settings, listener))


async def _serve(settings: Settings, listener: socket.socket) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    async with Family() as family:
        pool = Pool(settings, family)
        app = App(settings, pool)
        address = listener.getsockname()
        server = await connections.listen(app, listener, MAX_CONNECTIONS, app.budget)
        if settings.address.path:
            log.info("listening", socket=address)
        else:
            log.info("listening", host=address[0], port=address[1])

        async def keep_up() -> None:
            await asyncio.shield(pool.first_start)
            sweeper = heap.Sweeper()
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                app.sessions.end_idle()
                server.drop_stalled()
                sweeper.sweep(time.monotonic())

        upkeep = background.spawn(keep_up())
        try:
            await _until_signal(upkeep, signals)
            log.info("finishing the calls in flight")
            await _until_signal(background.spawn(app.drain(DRAIN_SECONDS)), signals)
        finally:
            await pool.close()
            await server.close()


async def _until_signal(work: asyncio.Task[None], signals: asyncio.Queue[None]) -> None:
    """Waits for the work to end or fail, and cancels it if a signal comes first."""
    signalled = asyncio.create_task(signals.get())
    await asyncio.wait((work, signalled), return_when=asyncio.FIRST_COMPLETED)
    signalled.cancel()
    work.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await work
