"""Tells a client that its call is waiting, and keeps the server's later progress increasing."""

from msgspec import Raw

from pillion_core import conventions
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields

# Each notice must have a higher value than the last. A day's wait in steps this small stays below
# the values that a server reports afterwards, which therefore pass unchanged.
STEP = 1e-6


class Progress(Peer):
    """Stands between a call and its client, and owns the last progress value that was sent."""

    def __init__(self, client: Peer, token: Raw) -> None:
        self._client = client
        self._token = token
        self._last: float | None = None

    def waiting(self, name: str) -> None:
        self._tell(name, "waiting", f"Waiting for a person to approve this call ({name})")

    def released(self, name: str) -> None:
        self._tell(name, "released", "Sending the call")

    def notify(self, method: str, params: Fields) -> None:
        self._client.notify(
            method, self._checked(params) if method == protocol.PROGRESS else params
        )

    async def ask(self, method: str, params: Fields) -> Fields:
        return await self._client.ask(method, params)

    async def caught_up(self) -> None:
        await self._client.caught_up()

    def _tell(self, name: str, state: str, message: str) -> None:
        self._last = 0.0 if self._last is None else self._last + STEP
        params = {
            "progressToken": self._token,
            "progress": wire.raw(round(self._last, 9)),
            "message": wire.raw(message),
            "_meta": wire.raw({conventions.APPROVAL_META: {"name": name, "state": state}}),
        }
        self._client.notify(protocol.PROGRESS, params)

    def _checked(self, params: Fields) -> Fields:
        """A server's notice, which may neither go back nor pass for one about an approval."""
        meta = wire.read(params, "_meta", Fields) or {}
        if meta.pop(conventions.APPROVAL_META, None):
            params = {**params, "_meta": wire.raw(meta)}
        value = wire.read(params, "progress", float)
        if value is None or self._last is None:
            return params
        if value > self._last:
            self._last = value
            return params
        self._last += STEP
        return {**params, "progress": wire.raw(round(self._last, 9))}
