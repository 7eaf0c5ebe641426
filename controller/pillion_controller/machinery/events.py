"""Kubernetes Events. Nothing depends on them, so none is waited for, and a failed one is lost."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from pillion_core import log
from pillion_core.text import visible
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources import conditions
from pillion_kube.resources.base import Metadata, timestamp
from pillion_kube.resources.conditions import Condition
from pillion_kube.resources.kinds import EVENT, Json, Kind

_MAX_WAITING = 5000
_MAX_MESSAGE = 1000


class Events:
    """A bounded queue of Events, and the task that writes them."""

    def __init__(self, kube: Kube, component: str = "pillion-controller") -> None:
        self._kube, self._component = kube, component
        self._waiting: asyncio.Queue[Json] = asyncio.Queue(_MAX_WAITING)

    def emit(self, kind: Kind, about: Metadata, reason: str, message: str, warning: bool) -> None:
        message, now = visible(message, limit=_MAX_MESSAGE), timestamp(time.time())
        say = log.warning if warning else log.info
        say(message, kind=kind.name, object=f"{about.namespace}/{about.name}", reason=reason)
        event = {
            "metadata": {
                "generateName": f"{about.name[:50].rstrip('.-')}-",
                "namespace": about.namespace,
            },
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(asyncio.QueueFull):
            self._waiting.put_nowait(event)

    def transitions(
        self, kind: Kind, about: Metadata, before: Sequence[Condition], after: Sequence[Condition]
    ) -> None:
        for condition in conditions.transitions(before, after):
            warning = condition.status == "False" or condition.type == conditions.RENDERED
            self.emit(kind, about, condition.reason, condition.message, warning)

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            try:
                await self._kube.create(EVENT, event)
            except KubeError as error:
                log.warning("cannot record an Event", error=str(error))
