"""`notifications/tasks`, for the tasks that a listen request names.

Few servers send such notices, and a stream can drop one. So the proxy polls, and a server's notice
only brings the next poll forward. What the client is told takes the way of `tasks/get`.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pillion_core.background import spawn
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.memory import Allowance
from pillion_core.server_errors import ServerError
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls.tasks.task import FIRST_PAUSE_SECONDS, Task, has_ended
from pillion_runtime.proxy.methods.tasks import requests, states
from pillion_runtime.proxy.servers.registry import ServerRegistry

MAX_TASKS = 100
# Some servers stamp each answer anew.
_NO_NEWS = ("resultType", "lastUpdatedAt", "ttlMs", "_meta")

Deliver = Callable[[Fields], Awaitable[None]]


@dataclass
class Watched:
    """A task, the id that its client knows it by, and what that client has been told."""

    task: Task
    identifier: str
    due: float = 0.0
    told: bytes = b""


class Watch(Peer):
    """Owns one listener's tasks at one server. It polls them in turn, to bound its memory."""

    def __init__(self, registry: ServerRegistry) -> None:
        # By the server's own id.
        self.tasks: dict[str, Watched] = {}
        self._registry = registry
        self._news = asyncio.Event()

    @property
    def identifiers(self) -> list[str]:
        return [watched.identifier for watched in self.tasks.values()]

    async def run(self, deliver: Deliver) -> None:
        listening = spawn(next(iter(self.tasks.values())).task.listen([*self.tasks], self))
        try:
            while self.tasks:
                own_id, watched = min(self.tasks.items(), key=lambda item: item[1].due)
                if (wait := watched.due - time.monotonic()) > 0:
                    await self._rest(wait)
                elif not await self._goes_on(watched, deliver):
                    del self.tasks[own_id]
        finally:
            listening.cancel()

    def notify(self, method: str, params: Fields) -> None:
        watched = self.tasks.get(wire.read(params, "taskId", str) or "")
        if method == protocol.TASK_CHANGED and watched:
            watched.due = min(watched.due, time.monotonic() + FIRST_PAUSE_SECONDS)
            self._news.set()

    async def _rest(self, seconds: float) -> None:
        self._news.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()

    async def _goes_on(self, watched: Watched, deliver: Deliver) -> bool:
        task = watched.task
        # Set before the poll, so that a notice which comes during it is not lost.
        watched.due, allowance = (
            time.monotonic() + task.next_pause,
            Allowance(self._registry.sidecar.network.budget),
        )
        try:
            state = await task.poll(allowance)
            if state and (digest := _digest(state)) != watched.told:
                watched.told = digest
                await deliver(
                    await states.shown(self._registry, task.call, watched.identifier, state)
                )
        except (ServerError, RpcError):
            return False
        finally:
            allowance.release()
        return not (state and has_ended(state))


def watches(registry: ServerRegistry, call: Call, wanted: Fields) -> list[Watch]:
    """One for each server. An id that is not the caller's is left out."""
    requests.require_extension(call)
    identifiers = wire.read(wanted, "taskIds", list[str])
    if identifiers is None or len(identifiers) > MAX_TASKS:
        raise RpcError(wire.INVALID_PARAMS, f"taskIds must be a list of up to {MAX_TASKS} ids")
    by_server: dict[str, Watch] = {}
    for identifier in identifiers:
        if task := requests.find(registry, call, identifier):
            watch = by_server.setdefault(task.call.server.name, Watch(registry))
            watch.tasks[task.reference.own_id] = Watched(task, identifier)
    return [*by_server.values()]


def _digest(state: Fields) -> bytes:
    news = {name: value for name, value in state.items() if name not in _NO_NEWS}
    return hashlib.sha256(wire.encode(news)).digest()
