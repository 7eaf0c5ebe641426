"""Tools straight from the servers in `AGENT_MCP_SERVERS`, for an agent with no sidecar."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from pillion_core.client.http.network import Network
from pillion_core.config import InlineServer
from pillion_core.mcp import names
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import HttpStatus, ServerError
from pillion_core.text import visible
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.task import Task
from pillion_runtime.agent.tools.session import Session
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Warn, no_tools

_LONGEST_PAUSE = 5


class _Server:
    """Whether a server answers under one set of headers. While it is down, it is probed."""

    def __init__(self, name: str, new_session: Callable[[], Session], warn: Warn) -> None:
        self.name = name
        self.new_session = new_session
        # Why it gives no tools, and whether that is for want of the right credential.
        self.problem: str | None = None
        self.wants_credential = False
        self._warn = warn
        self._recovery: asyncio.Task[None] | None = None

    async def tools(self, session: Session) -> dict[str, Tool]:
        """Empty at once while the server is down, so that it holds up no turn."""
        listed = {} if self.problem else await self._list(session)
        return {names.prefixed(self.name, name): tool for name, tool in listed.items()}

    async def probe(self) -> None:
        with contextlib.closing(self.new_session()) as session:
            await self._list(session)

    def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def _list(self, session: Session) -> dict[str, Tool]:
        try:
            listed = await session.tools()
        except (ServerError, RpcError) as error:
            if not self.problem:
                self._warn(f"going on without the tools of {self.name}: {error}")
                self.close()
                self._recovery = asyncio.create_task(self._recover())
            self.problem = f"{self.name}: {error}"
            self.wants_credential = isinstance(error, HttpStatus) and error.status in (401, 403)
            return {}
        if self.problem:
            self._warn(f"the tools of {self.name} are back")
        self.problem, self.wants_credential = None, False
        return listed

    async def _recover(self) -> None:
        pause = 0.5
        while self.problem:
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            await self.probe()


class DirectToolbox:
    """The servers of `AGENT_MCP_SERVERS`. Tasks share only the knowledge of which are down."""

    def __init__(self, network: Network, entries: Sequence[InlineServer], warn: Warn) -> None:
        self._openers = {e.name: partial(Session, network, e.name, e.url) for e in entries}
        self._warn = warn
        self._servers = {name: _Server(name, new, warn) for name, new in self._openers.items()}

    async def check(self) -> None:
        servers = self._servers.values()
        if not servers:
            self._warn("there are no tools: neither AGENT_MCP_URL nor AGENT_MCP_SERVERS names any")
            return
        await asyncio.gather(*(server.probe() for server in servers if not server.problem))
        # A server that wants a credential is up, and a task may bring one.
        if all(server.problem and not server.wants_credential for server in servers):
            raise ToolsUnavailableError(no_tools([server.problem for server in servers]))

    @contextlib.contextmanager
    def for_task(self, task: Task) -> Iterator[Listing]:
        if task.user_jwt:
            raise PermanentError("user_jwt: only a Pillion sidecar can act for a user")
        if unknown := sorted(task.overrides.keys() - self._servers.keys()):
            raise PermanentError(
                f'overrides: AGENT_MCP_SERVERS has no server "{visible(unknown[0], limit=100)}"'
            )

        def warn(text: str) -> None:
            self._warn(task.redact(text))

        own = {
            name: _Server(name, partial(self._openers[name], headers), warn)
            for name, headers in task.overrides.items()
        }
        sessions = {server: server.new_session() for server in (self._servers | own).values()}
        try:
            yield lambda _search: _list(sessions)
        finally:
            for server in own.values():
                server.close()
            for session in sessions.values():
                session.close()

    async def close(self) -> None:
        for server in self._servers.values():
            server.close()


async def _list(sessions: Mapping[_Server, Session]) -> dict[str, Tool]:
    lists = await asyncio.gather(*(server.tools(session) for server, session in sessions.items()))
    tools = {name: tool for listed in lists for name, tool in listed.items()}
    failed = [server for server in sessions if server.problem]
    if failed and not tools:
        # Waiting does not bring a credential, so that failure counts against the task.
        kind = TaskError if all(s.wants_credential for s in failed) else ToolsUnavailableError
        raise kind(no_tools([server.problem for server in failed]))
    return tools
