"""Lists each server's tools again and again, as the controller does on a cluster."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from pillion_controller.probing import catalogue, probes
from pillion_controller.reconcilers import status
from pillion_core import log
from pillion_core.config import ServerConfig
from pillion_core.server_errors import ServerError
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts import duration


@dataclass(frozen=True)
class Target:
    """An MCPServer, and how to reach it."""

    resource: MCPServer
    server: ServerConfig


@dataclass(frozen=True)
class Listing:
    """What a server last said. Through an outage its last tools stay, and None means never."""

    tools: list[Json] | None = None
    error: ServerError | None = None
    # The patterns of its policy that fit none of the tools.
    unmatched: tuple[str, ...] = ()


class Listings:
    """Owns a thread on which each server has a task, so that one that hangs delays no other."""

    def __init__(
        self, targets: Mapping[str, Target], on_tools: Callable[[str, list[Json]], None]
    ) -> None:
        self._targets, self._on_tools = targets, on_tools
        self._wakes = {name: asyncio.Event() for name in targets}
        self._loop = asyncio.new_event_loop()
        self.latest = {name: Listing() for name in targets}

    @contextlib.contextmanager
    def polling(self) -> Iterator[None]:
        task = self._loop.create_task(self._poll_all())
        thread = threading.Thread(target=self._run, args=(task,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(task.cancel)
            # A name lookup that hangs must not hold up the exit.
            thread.join(2)

    def hurry(self, name: str) -> None:
        # A proxy may still log a call after the loop has closed.
        with contextlib.suppress(RuntimeError):
            if wake := self._wakes.get(name):
                self._loop.call_soon_threadsafe(wake.set)

    def _run(self, task: asyncio.Task[None]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([task]))

    async def _poll_all(self) -> None:
        turns = asyncio.Semaphore(catalogue.TURNS)
        async with asyncio.TaskGroup() as group:
            for name in self._targets:
                group.create_task(self._poll(name, turns))
            await asyncio.Future()

    async def _poll(self, name: str, turns: asyncio.Semaphore) -> None:
        failures, wake = 0, self._wakes[name]
        interval = duration.seconds(self._targets[name].resource.spec.poll_interval)
        while True:
            wake.clear()
            self.latest[name] = listing = await self._visit(name, turns)
            failures = failures + 1 if listing.error else 0
            # However many calls fail, the server is not asked more often than this.
            await asyncio.sleep(probes.SHORTEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(probes.pause(interval, failures)):
                    await wake.wait()

    async def _visit(self, name: str, turns: asyncio.Semaphore) -> Listing:
        target = self._targets[name]
        try:
            tools = (await catalogue.probe(target.server, None, turns)).tools()
            self._on_tools(name, tools)
        except ServerError as error:
            return replace(self.latest[name], error=error.detached())
        except Exception as error:
            log.bug("listing a server's tools failed", error, server=name)
            return Listing(error=ServerError("the console met an internal error; see its terminal"))
        names = [tool["name"] for tool in tools]
        return Listing(tools, unmatched=status.unmatched_patterns(target.resource, names))
