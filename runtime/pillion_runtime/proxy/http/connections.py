"""Listens on a port, and bounds its connections.

One sweep over the connections finds those that have stalled, which spares every request a timer.
"""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable

from pillion_core import log
from pillion_core.memory import Budget
from pillion_runtime.proxy.http.exchange import TEXT, Http
from pillion_runtime.proxy.http.sockets import AgentSocket

_BACKLOG = 2048
_CLOSING_SECONDS = 2.0

App = Callable[[Http], Awaitable[None]]


class Listener:
    """Owns one port's connections, and the tasks that answer their requests."""

    _server: asyncio.Server

    def __init__(self, app: App, most: int, budget: Budget) -> None:
        self.budget = budget
        self._app = app
        self._most = most
        self._loop = asyncio.get_running_loop()
        self._sockets: set[AgentSocket] = set()
        self._tasks: dict[Http, asyncio.Task[None]] = {}

    async def open(self, bound: socket.socket) -> None:
        self._server = await self._loop.create_server(
            lambda: AgentSocket(self), sock=bound, backlog=_BACKLOG
        )

    def add(self, socket: AgentSocket) -> None:
        self._sockets.add(socket)
        # Just past the limit, the answer is 503. Well past it, not even headers are read.
        if len(self._sockets) > 2 * self._most:
            socket.transport.abort()

    def forget(self, socket: AgentSocket) -> None:
        self._sockets.discard(socket)

    def answer(self, http: Http, socket: AgentSocket) -> None:
        is_full = len(self._sockets) >= self._most or len(self._tasks) >= self._most
        app = _turn_away if is_full else self._app
        self._tasks[http] = self._loop.create_task(self._run(app, http, socket))

    def drop_stalled(self) -> None:
        now = time.monotonic()
        for each in [*self._sockets]:
            each.drop_if_stalled(now)

    async def close(self) -> None:
        self._server.close()
        for each in [*self._sockets]:
            each.close_when_answered()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_CLOSING_SECONDS)
        for task in self._tasks.values():
            task.cancel()

    async def _run(self, app: App, http: Http, socket: AgentSocket) -> None:
        try:
            await app(http)
        except Exception as error:
            log.bug("a request failed", error)
            if not http.started:
                await http.respond(500, b"It failed; the log says where\n", content_type=TEXT)
        finally:
            del self._tasks[http]
            # Only the end of the connection tells a client that a response will not be completed.
            if http in socket.unanswered:
                socket.transport.abort()


async def listen(app: App, bound: socket.socket, most: int, budget: Budget) -> Listener:
    listener = Listener(app, most, budget)
    await listener.open(bound)
    return listener


async def _turn_away(http: Http) -> None:
    http.is_last = True
    await http.respond(503, b"This port has too many connections\n", content_type=TEXT)
