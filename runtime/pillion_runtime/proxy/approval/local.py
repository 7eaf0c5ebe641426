"""`pillion run` or the console as an approver, over a socket that only it and this process hold.

Each side writes a JSON object per line. The socket has no name and no port, so the agent's process
cannot connect to it.
"""

import asyncio
import contextlib
import itertools
import socket
import time

import msgspec

from pillion_core.background import spawn
from pillion_core.broker_api import Request, Ticket
from pillion_runtime.proxy.approval.approver import NoAnswer


class Question(msgspec.Struct, frozen=True):
    """From the proxy. With no request, it takes back the earlier question of that id."""

    id: str
    request: Request | None = None


class Reply(msgspec.Struct, frozen=True):
    """To the proxy: what the person said."""

    id: str
    is_approved: bool
    reason: str = ""


class LocalApprover:
    """Owns the proxy's end of the socket, and the questions that have no reply yet."""

    def __init__(self, channel: socket.socket) -> None:
        self._numbers = itertools.count(1)
        # By id: when the question times out, and its reply, which is None if nobody is there.
        self._open: dict[str, tuple[float, asyncio.Future[Reply | None]]] = {}
        self._streams = spawn(asyncio.open_connection(sock=channel))
        self._reading = spawn(self._read())

    async def open(self, request: Request) -> Ticket:
        if self._reading.done():
            raise _gone()
        ticket = Ticket(f"local-{next(self._numbers)}", "", "Pending", request.timeout_seconds)
        self._open[ticket.id] = time.monotonic() + request.timeout_seconds, asyncio.Future()
        await self._write(Question(ticket.id, request))
        return ticket

    async def decided(self, ticket: Ticket) -> Ticket:
        deadline, replied = self._open[ticket.id]
        await asyncio.wait([replied], timeout=deadline - time.monotonic())
        if not replied.done():
            await self.withdraw(ticket)
            return msgspec.structs.replace(ticket, phase="TimedOut")
        del self._open[ticket.id]
        if (reply := replied.result()) is None:
            raise _gone()
        phase = "Approved" if reply.is_approved else "Denied"
        return msgspec.structs.replace(ticket, phase=phase, reason=reply.reason)

    async def claim(self, ticket: Ticket) -> None:
        """Only this process has heard the reply, so no other can use it."""

    async def withdraw(self, ticket: Ticket) -> None:
        if self._open.pop(ticket.id, None):
            await self._write(Question(ticket.id))

    async def _write(self, question: Question) -> None:
        _, writer = await asyncio.shield(self._streams)
        if not self._reading.done():
            writer.write(msgspec.json.encode(question) + b"\n")

    async def _read(self) -> None:
        reader, _ = await self._streams
        with contextlib.suppress(OSError, ValueError):
            async for line in reader:
                reply = msgspec.json.decode(line, type=Reply)
                if (asked := self._open.get(reply.id)) and not asked[1].done():
                    asked[1].set_result(reply)
        for _, replied in self._open.values():
            if not replied.done():
                replied.set_result(None)


def _gone() -> NoAnswer:
    return NoAnswer(
        "the command that started this proxy no longer answers, so there is nobody to ask"
    )
