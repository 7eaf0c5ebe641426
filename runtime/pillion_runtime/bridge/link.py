"""JSON-RPC with one process of the server.

Requests go out under the link's own ids and progress tokens, so that those of two clients never
cross. A request is written once: if the process ends first, the request fails.
"""

import asyncio
import itertools
from collections.abc import Mapping
from typing import Protocol

from msgspec import Raw

from pillion_core import log
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.text import visible
from pillion_runtime.bridge import stdout
from pillion_runtime.bridge.child.family import Family
from pillion_runtime.bridge.child.lines import TooLong
from pillion_runtime.bridge.child.process import Process
from pillion_runtime.bridge.credentials import Credentials
from pillion_runtime.bridge.settings import Program

MAX_CALLS = 1024
MAX_UNSENT_BYTES = 2 * wire.MAX_MESSAGE_BYTES
LISTEN = "subscriptions/listen"
_UNKNOWN = "the outcome is unknown, as the server may have acted"


class Ended(RpcError):
    """The process ended before it answered."""

    def __init__(self, how: str) -> None:
        super().__init__(wire.INTERNAL_ERROR, f"The server {how} before it answered; {_UNKNOWN}")
        self.how = how


class Outlet(Protocol):
    """The way back to the client that made a request."""

    def send(self, message: bytes, *, may_drop: bool) -> bool:
        """Whether the message is on its way."""


class Audience(Protocol):
    """A session, which takes what the server says outside any request."""

    def hear(self, message: Message) -> None: ...

    def end(self) -> None: ...


class Call:
    """A request in flight. Its `answer` becomes None if it is cancelled."""

    __slots__ = ("answer", "id", "link", "method", "origin", "outlet", "token")

    def __init__(self, link: "Link", number: int, request: Message, outlet: Outlet | None) -> None:
        self.link = link
        self.id = number
        self.method = request.method or ""
        self.outlet = outlet
        # The client's own id and progress token.
        self.origin = request.id
        self.token: Raw | None = None
        self.answer: asyncio.Future[Fields | RpcError | None] = link.loop.create_future()

    def cancel(self) -> None:
        if self.link.settle(self.id, None):
            self.link.write(wire.notification(protocol.CANCELLED, {"requestId": self.id}))


class Link:
    """Owns a process and its requests in flight. Creating one starts it, or raises OSError."""

    def __init__(self, family: Family, program: Program, credentials: Credentials) -> None:
        self.loop = asyncio.get_running_loop()
        self.calls: dict[int, Call] = {}
        self.audience: set[Audience] = set()
        # Whether the process belongs to one session. If not, nothing says whom it is addressing.
        self.is_private = False
        # The server's answer to the handshake.
        self.hello: Fields = {}
        # How the process ended, or is ending.
        self.ending: str | None = None
        self._ids = itertools.count(1)
        self._credentials = credentials
        self.process = Process(family, program, credentials.in_log, self)

    def send(self, request: Message, outlet: Outlet | None = None) -> Call:
        if len(self.calls) >= MAX_CALLS:
            raise _busy(f"The server has {MAX_CALLS} requests in flight, the most")
        self._check_backlog()
        call = Call(self, next(self._ids), request, outlet)
        params: Mapping[str, object] = request.params or {}
        meta = wire.read(request.params or {}, "_meta", Fields)
        if meta and "progressToken" in meta:
            call.token = meta["progressToken"]
            params = {**params, "_meta": {**meta, "progressToken": call.id}}
        self.calls[call.id] = call
        if self.ending:
            self.settle(call.id, Ended(self.ending))
        self.write(wire.request(call.id, call.method, params))
        return call

    async def ask(self, method: str, params: Fields) -> Fields:
        """A request of the bridge's own. Raises the server's error, or `Ended`."""
        outcome = await self.send(Message(method=method, params=params)).answer
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome or {}

    def pass_on(self, message: Message) -> None:
        """Sends a client's notification, or its answer to a request of the server's."""
        self._check_backlog()
        if message.method is not None:
            self.write(wire.notification(message.method, message.params))
        else:
            self.write(wire.response(message.id, _outcome(message)))

    def write(self, message: bytes) -> None:
        self.process.write(wire.one_line(message) + b"\n")

    def settle(self, number: int, outcome: Fields | RpcError | None) -> bool:
        """Ends a call. False if it had ended before."""
        call = self.calls.pop(number, None)
        if call and not call.answer.done():
            call.answer.set_result(outcome)
        return call is not None

    def close(self) -> asyncio.Task[None]:
        """Fails the calls in flight and ends the process. The task ends when it is gone."""
        self._end("was stopped")
        self.process.stop()
        return self.process.gone

    def on_exit(self, how: str) -> None:
        if self.ending is None and self.hello:
            log.warning(
                f"the server {how}",
                pid=self.process.pid,
                calls_cut=len(self.calls),
                stderr=self.process.output.tail(),
            )
        self._end(how)

    def on_line(self, line: bytes | TooLong) -> None:
        found = stdout.read(line)
        if isinstance(found, stdout.Unreadable):
            problem = f"The server's answer {found.problem}; {_UNKNOWN}"
            self.settle(found.id, RpcError(wire.INTERNAL_ERROR, problem))
        elif not found or isinstance(line, TooLong):
            self.process.output.add("stdout", [line])
        else:
            self._credentials.remove_from(found, line)
            for message in found:
                if message.method is None:
                    self._on_response(message, line)
                elif message.id and message.id != wire.NULL:
                    self._on_request(message)
                else:
                    self._on_notice(message)

    def _check_backlog(self) -> None:
        if self.process.unsent_bytes > MAX_UNSENT_BYTES:
            raise _busy(f"The server has over {MAX_UNSENT_BYTES >> 20} MiB of unread input")

    def _end(self, how: str) -> None:
        if self.ending is None:
            self.ending = how
            for number in list(self.calls):
                self.settle(number, Ended(how))
            for session in list(self.audience):
                session.end()

    def _on_response(self, message: Message, line: bytes) -> None:
        if number := _own_number(message.id):
            self.settle(number, _outcome(message))
        else:
            self.process.output.add("stdout", [line])

    def _on_request(self, message: Message) -> None:
        if message.method == "ping":
            self.write(wire.response(message.id, {}))
        elif self.is_private and self.audience:
            next(iter(self.audience)).hear(message)
        else:
            method = visible(message.method or "", limit=80)
            refusal = RpcError(wire.METHOD_NOT_FOUND, f"No client can be asked for {method}")
            self.write(wire.response(message.id, refusal))

    def _on_notice(self, message: Message) -> None:
        method, params = message.method or "", message.params or {}
        meta = wire.read(params, "_meta", Fields) or {}
        if method == protocol.PROGRESS:
            call = self.calls.get(_own_number(params.get("progressToken")))
            if call and call.token:
                _notify(call, method, {**params, "progressToken": call.token})
        elif method == protocol.CANCELLED and not self.is_private:
            # This is one of the two ways in which a modern server ends a subscription.
            call = self.calls.get(_own_number(params.get("requestId")))
            if call and call.method == LISTEN:
                self.settle(call.id, {"resultType": revisions.COMPLETE})
        elif protocol.SUBSCRIPTION_KEY in meta:
            if call := self.calls.get(_own_number(meta[protocol.SUBSCRIPTION_KEY])):
                _notify(call, method, revisions.notice(params, call.origin))
        elif method == protocol.LOG_MESSAGE and not self.is_private:
            # Nothing ties a log notice to a call, so it is passed on only if there is just one.
            calls = [call for call in self.calls.values() if call.method != LISTEN]
            if len(calls) == 1:
                _notify(calls[0], method, params)
        else:
            for session in self.audience:
                session.hear(message)


def _notify(call: Call, method: str, params: Fields) -> None:
    if call.outlet:
        call.outlet.send(wire.notification(method, params), may_drop=True)


def _outcome(response: Message) -> Fields | RpcError:
    try:
        return response.outcome()
    except RpcError as error:
        return error.with_traceback(None)


def _own_number(value: Raw | None) -> int:
    """One of the link's ids or tokens, which some servers return as a string; else 0."""
    digits = bytes(value or b"").strip(b'"')
    return int(digits) if digits.isdigit() and len(digits) < 20 else 0


def _busy(message: str) -> RpcError:
    return RpcError(wire.INVALID_REQUEST, message, status=429)
