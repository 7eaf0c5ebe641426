"""All of a sidecar's held calls, which together may take only a small part of its room."""

import contextlib
import secrets
from collections.abc import Iterator
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from pillion_core.broker_api import Request
from pillion_runtime.proxy.approval.approver import Approver, NoAnswer
from pillion_runtime.proxy.approval.inquiry import Inquiry, Waiter
from pillion_runtime.proxy.approval.rounds import Rounds
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.http.running import Running, Slots

# A quarter of one server's calls and a sixth of its bytes, so ungated calls always find room.
MAX_HELD = 64
MAX_HELD_BYTES = 4 << 20

_NOBODY = (
    "there is nobody to ask; in a cluster, set the chart's broker.enabled and restart this pod, "
    "or else use pillion run on a terminal"
)
_STOPPING = "the sidecar is stopping"


class Desk:
    """Owns the open inquiries, by the identity of their calls, and the open input rounds."""

    def __init__(self, approver: Approver | None, running: Running) -> None:
        self.rounds = Rounds()
        self._approver = approver
        self._running = running
        self._held = Slots(MAX_HELD, MAX_HELD_BYTES)
        self._inquiries: dict[bytes, Inquiry] = {}
        running.on_drain.append(self._close)

    @contextlib.contextmanager
    def hold(
        self, identity: bytes, request: Request, arguments: Raw, http: Http
    ) -> Iterator[tuple[Inquiry, Waiter]]:
        """Opens a request for the call, or joins that of an identical one. Raises `NoAnswer`."""
        if self._approver is None:
            raise NoAnswer(_NOBODY)
        if self._running.is_draining:
            raise NoAnswer(_STOPPING)
        inquiry = self._inquiries.get(identity)
        # A cancelled call's request counts until its grace ends. Otherwise a client that cancels in
        # a loop could keep any number of requests on their way to the broker.
        if (inquiry is None and len(self._inquiries) >= MAX_HELD) or not self._held.take(http):
            raise NoAnswer(
                f"this pod may have {MAX_HELD} calls waiting or just cancelled, "
                f"of {MAX_HELD_BYTES >> 20} MiB together"
            )
        if inquiry is None:
            # Calls are joined here, where their credentials are known. The scope keeps the broker
            # from joining any others.
            request = replace(request, scope=secrets.token_urlsafe(16))
            forget = partial(self._inquiries.pop, identity)
            inquiry = Inquiry(self._approver, request, arguments, forget)
            self._inquiries[identity] = inquiry
        waiter = inquiry.join(http)
        try:
            yield inquiry, waiter
        finally:
            inquiry.leave(waiter)
            self._held.release(http)

    def _close(self) -> None:
        for inquiry in [*self._inquiries.values()]:
            inquiry.give_up(_STOPPING)
