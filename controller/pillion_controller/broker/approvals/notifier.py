"""Posts a message about each pending request to the operator's webhook.

The replica that first writes Sending into the record sends it. The URL is a credential, so neither
it nor anything that the receiver or the HTTP client says is logged.
"""

import asyncio
import time
from pathlib import Path
from typing import Literal

import msgspec

from pillion_controller.broker import metrics
from pillion_controller.broker.approvals import message
from pillion_controller.broker.approvals.store import Store
from pillion_controller.machinery.loop import Loop
from pillion_core import config, log, server_errors, server_list
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.errors import ExpectedError
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.tool_approval import (
    Notification,
    ToolApproval,
    ToolApprovalStatus,
    seconds_of,
)

_ATTEMPT_SECONDS = 10
_PAUSES = (1, 4, 10)
# Longer than all attempts and pauses together, so only a replica that died is taken over from.
TAKE_OVER_SECONDS = 60
_MAX_URL_BYTES = 4096


class _Undelivered(ExpectedError):
    """The message says why, in the broker's own words. `may_repeat` if it surely was not posted."""

    def __init__(self, message: str, may_repeat: bool = False) -> None:
        super().__init__(message)
        self.may_repeat = may_repeat


class Notifier:
    """The loop that sends. It is apart from the upkeep, which a slow receiver must not hold up."""

    def __init__(self, store: Store, url_file: Path, with_arguments: bool) -> None:
        self._store, self._url_file, self._with_arguments = store, url_file, with_arguments
        self._loop = Loop("notifications", self._notify)
        store.listeners.append(self._loop.add)
        for result in ("sent", "failed"):
            metrics.NOTIFICATIONS.labels(result)

    async def run(self) -> None:
        await self._loop.run()

    async def _notify(self, key: Key) -> float | None:
        record = self._store.seen(key)
        # The upkeep's first write comes first, so that the two do not contend.
        if record is None or record.status.phase != "Pending" or record.spec.decision:
            return None
        if earlier := record.status.notification:
            if earlier.state != "Sending":
                return None
            if (left := seconds_of(earlier.at) + TAKE_OVER_SECONDS - time.time()) > 0:
                return left
        record = await self._store.write(record, _in_state("Sending", record))
        state: Literal["Sent", "Failed"] = "Sent"
        try:
            await self._deliver(msgspec.json.encode(message.about(record, self._with_arguments)))
        except _Undelivered as error:
            log.warning("cannot notify", object="/".join(key), reason=str(error))
            state = "Failed"
        metrics.NOTIFICATIONS.labels(state.lower()).inc()

        def finished(latest: ToolApproval, now: float) -> ToolApprovalStatus | None:
            noted = latest.status.notification
            return _in_state(state, latest) if noted and noted.state == "Sending" else None

        await self._store.advance(record, finished)
        return None

    async def _deliver(self, body: bytes) -> None:
        for pause in (*_PAUSES, None):
            try:
                await _post(self._url(), body)
                return
            except _Undelivered as error:
                if pause is None or not error.may_repeat:
                    raise
                await asyncio.sleep(pause)

    def _url(self) -> str:
        """Read each time, so that a changed Secret needs no restart."""
        try:
            with self._url_file.open("rb") as file:
                content = file.read(_MAX_URL_BYTES + 1)
        except OSError as error:
            cause = f"cannot read {self._url_file}: {error.strerror}; check the Secret and its key"
            raise _Undelivered(cause) from None
        url = content.decode("utf-8-sig", "replace").strip()
        if len(content) > _MAX_URL_BYTES or not server_list.is_http_url(url):
            raise _Undelivered(f"{self._url_file} must hold one http:// or https:// URL, to 4 KiB")
        return url


async def _post(url: str, body: bytes) -> None:
    peer = config.ServerConfig("notify", url=url, secret_url=True, timeout=_ATTEMPT_SECONDS / 2)
    headers = {"Content-Type": "application/json"}
    try:
        async with asyncio.timeout(_ATTEMPT_SECONDS), Network() as network:
            with await Origin(network, peer, {}).send("POST", headers, body) as response:
                status = response.status
    except server_errors.NotRun:
        raise _Undelivered("cannot connect to the webhook", may_repeat=True) from None
    except (server_errors.ServerError, TimeoutError):
        raise _Undelivered("the webhook gave no usable answer") from None
    if not 200 <= status < 300:
        raise _Undelivered(f"the webhook answered HTTP {status}", status in (429, 503))


def _in_state(
    state: Literal["Sending", "Sent", "Failed"], record: ToolApproval
) -> ToolApprovalStatus:
    notification = Notification(state=state, at=timestamp(time.time()))
    return record.status.model_copy(update={"notification": notification})
