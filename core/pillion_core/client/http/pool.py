"""The sockets of one route, kept open between requests."""

import asyncio
import time

from pillion_core.client.http.dialing import Dialer
from pillion_core.client.http.sockets import HttpSocket

# A request that meets the server closing an idle connection has an unknown outcome, so let go
# first: uvicorn and Node close after 5 s, and the load balancers behind TLS after a minute.
_IDLE_SECONDS = {"http": 4.0, "https": 30.0}


class Pool:
    """Owns every open socket of a route. The one used last is used next, so the others expire."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._idle_seconds = _IDLE_SECONDS[dialer.route.origin.scheme]
        self._open: set[HttpSocket] = set()
        # Each with the time at which it expires, the earliest first.
        self._idle: dict[HttpSocket, float] = {}
        self._sweep: asyncio.TimerHandle | None = None

    def take(self) -> HttpSocket | None:
        """An idle socket, if there is one."""
        while self._idle:
            socket, expires = self._idle.popitem()
            if time.monotonic() < expires and not socket.transport.is_closing():
                return socket
            socket.transport.abort()
        return None

    async def connect(self) -> HttpSocket:
        socket = await self._dialer.dial()
        if socket.transport.is_closing():
            raise ConnectionResetError
        socket.owner = self
        self._open.add(socket)
        return socket

    def keep(self, socket: HttpSocket) -> None:
        self._idle[socket] = time.monotonic() + self._idle_seconds
        if self._sweep is None:
            self._sweep_later()

    def forget(self, socket: HttpSocket) -> None:
        self._open.discard(socket)
        self._idle.pop(socket, None)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for socket in [*self._open]:
            socket.transport.abort()

    def _sweep_later(self) -> None:
        self._sweep = asyncio.get_running_loop().call_later(self._idle_seconds, self._drop_expired)

    def _drop_expired(self) -> None:
        self._sweep, now = None, time.monotonic()
        for socket in [socket for socket, expires in self._idle.items() if expires <= now]:
            del self._idle[socket]
            socket.transport.abort()
        if self._idle:
            self._sweep_later()
