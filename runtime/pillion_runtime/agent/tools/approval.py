"""Follows the sidecar's notices about a call that waits for a person's approval."""

from typing import Self

from pillion_core import conventions, log
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.agent import clock


class ApprovalWatch(Peer):
    """Keeps the attempt's clock stopped while one call is held. Use it with `with`."""

    def __init__(self) -> None:
        self._clock = clock.current.get(None)
        self._is_waiting = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._clock:
            self._clock.resume(self)
        self._clock = None

    def notify(self, method: str, params: Fields) -> None:
        meta = wire.read(params, "_meta", Fields) or {}
        notice = wire.read(meta, conventions.APPROVAL_META, dict[str, str])
        if method != protocol.PROGRESS or notice is None or self._clock is None:
            return
        was_waiting, self._is_waiting = self._is_waiting, notice.get("state") == "waiting"
        if not self._is_waiting:
            self._clock.resume(self)
        elif not was_waiting:
            name = visible(notice.get("name", ""))
            log.info("waiting for approval", approval=name)
            self._clock.stop(self, f"waiting for approval: {name}")
