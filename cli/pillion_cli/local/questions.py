"""The local proxy's requests for approval, as the process that started it sees them."""

import contextlib
import socket

import msgspec

from pillion_core import broker_api, shown_arguments
from pillion_core.broker_api import Request
from pillion_core.text import visible
from pillion_runtime.proxy.approval.local import Question, Reply


class Questions:
    """Owns this process's end of the socket to the proxy. Use it with `with`."""

    def __init__(self) -> None:
        self._socket, self.proxy_end = socket.socketpair()
        self._unread = b""
        # By id, oldest first.
        self.open: dict[str, Request] = {}
        self.has_ended = False

    def __enter__(self) -> "Questions":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """From here on, the proxy refuses gated calls."""
        self.has_ended = True
        self.open.clear()
        self._socket.close()
        self.proxy_end.close()

    def hang_up(self) -> None:
        """As `close`, but for a thread other than the one that waits to `receive`."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> None:
        """Waits until the proxy writes, and brings `open` up to date."""
        data = b""
        with contextlib.suppress(OSError):
            data = self._socket.recv(1 << 20)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            question = msgspec.json.decode(line, type=Question)
            if question.request:
                self.open[question.id] = question.request
            else:
                self.open.pop(question.id, None)
        if not data:
            self.close()

    def answer(self, identifier: str, is_approved: bool, reason: str = "") -> None:
        del self.open[identifier]
        reply = Reply(identifier, is_approved, reason[: broker_api.MAX_REASON_LENGTH])
        with contextlib.suppress(OSError):
            self._socket.sendall(msgspec.json.encode(reply) + b"\n")


def title(request: Request) -> str:
    return f"{visible(request.tool, limit=256)} on {visible(request.server)}"


def describe(request: Request) -> str:
    """All that a person needs in order to decide."""
    then = "sent anyway" if request.proceeds_on_timeout else "refused"
    return (
        f"Approval needed: {title(request)}\n"
        f"{shown_arguments.indented(request.arguments)}\n"
        f"With no answer within {request.timeout_seconds:g} s of the call, it is {then}."
    )
