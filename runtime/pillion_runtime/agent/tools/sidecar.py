"""Tools, and the bound Agent's prompt, from the pod's sidecar."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin

import aiohttp
import msgspec

from pillion_core import conventions
from pillion_core.client.http import tls
from pillion_core.client.http.network import Network
from pillion_core.mcp import names, wire
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import ServerError
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.task import Task
from pillion_runtime.agent.tools.session import CONNECT_SECONDS, Session
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Warn, no_tools

# The lower of the two providers' limits.
MAX_NAME_LENGTH = 64
_PORTABLE = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}")
# A restarted sidecar is back within this time, so a call that could not be sent waits for it.
_RESTART_PAUSES = (0.5, 1, 2, 4, 8)

_T = TypeVar("_T")


class _ToolStatus(msgspec.Struct):
    """One tool that the pod may call."""

    name: str = ""
    approval: bool = False


class _ServerStatus(msgspec.Struct, rename="camel"):
    """One server on the sidecar's `/status` page."""

    name: str
    state: str
    reason: str | None = None
    # Whether any of its tools may need approval.
    approval: bool = False
    tools: list[_ToolStatus] = []
    withheld_tools: list[msgspec.Raw] = []
    required_overrides: list[str] = []

    @property
    def problem(self) -> str | None:
        if self.state != "ready":
            return f"{self.name}: {self.reason or self.state}"
        if self.withheld_tools and not self.tools:
            return f"{self.name}: all of its tools are withheld"
        return None


class _Status(msgspec.Struct):
    """The sidecar's `/status` page. Having these fields is what marks a Pillion sidecar."""

    selection: msgspec.Raw
    servers: list[_ServerStatus]
    problems: list[str]

    def faults(self) -> list[str]:
        """What keeps tools from the pod. Raises if that leaves it no server."""
        faults = [*filter(None, (server.problem for server in self.servers)), *self.problems]
        if faults and all(server.problem for server in self.servers):
            raise ToolsUnavailableError(no_tools(faults))
        return faults

    def gated(self, listed: Iterable[str]) -> set[str]:
        """Those that may need approval. The page lacks the tools that only a run can list."""
        if not any(server.approval for server in self.servers):
            return set()
        free = {tool.name for server in self.servers for tool in server.tools if not tool.approval}
        return set(listed) - free


class _Agent(msgspec.Struct):
    """The sidecar's `/agent` page."""

    prompt: str


class SidecarToolbox:
    """The endpoint at `AGENT_MCP_URL`: the sidecar, or any MCP server that stands in for it."""

    def __init__(self, network: Network, url: str, warn: Warn) -> None:
        self._url = url
        self._warn = warn
        self._new_session = partial(Session, network, "sidecar", url, pauses=_RESTART_PAUSES)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=tls.context(None) if url.lower().startswith("https") else True
            ),
            timeout=aiohttp.ClientTimeout(total=3 * CONNECT_SECONDS),
        )

    async def check(self) -> None:
        # Listing makes the sidecar ask its servers, so the status after it is current.
        with contextlib.closing(self._new_session()) as session:
            await _tools_of(session)
        if status := await self._get("/status", _Status):
            for fault in status.faults():
                is_general = fault in status.problems
                prefix = "the sidecar reports:" if is_general else "going on without the tools of"
                self._warn(f"{prefix} {fault}")

    async def system_prompt(self) -> str:
        agent = await self._get("/agent", _Agent, "the sidecar does not have the pod's Agent yet")
        if agent is None:
            raise PermanentError(
                "AGENT_SYSTEM_PROMPT is not set (the agent's instructions), and the pod has "
                f"no {conventions.AGENT_ANNOTATION} annotation to take them from"
            )
        if not agent.prompt.strip():
            raise PermanentError(
                "AGENT_SYSTEM_PROMPT is not set, and the pod's Agent has no prompt"
            )
        return agent.prompt.strip()

    @contextlib.contextmanager
    def for_task(self, task: Task) -> Iterator[Listing]:
        meta = {conventions.OVERRIDES_META: wire.raw(task.overrides)} if task.overrides else {}
        with contextlib.closing(self._new_session(meta=meta)) as session:
            yield partial(self._list, session, bool(task.overrides))

    async def close(self) -> None:
        await self._http.close()

    async def _list(self, session: Session, has_overrides: bool) -> dict[str, Tool]:
        # Any other server would see every override, apply none, and use its shared credential.
        if has_overrides and not await self._get("/status", _Status):
            raise PermanentError("overrides: AGENT_MCP_URL is not a Pillion sidecar")
        tools = await _tools_of(session)
        # The sidecar keeps listing the tools of a server that is down, so its status decides.
        if status := await self._get("/status", _Status):
            faults = status.faults()
            session.gated = status.gated(tools)
            wants_overrides = any(s.required_overrides or s.reason for s in status.servers)
            if not tools and faults and not has_overrides:
                raise ToolsUnavailableError(no_tools(faults))
            # Waiting does not bring a credential, so that failure counts against the task.
            if not tools and (has_overrides or wants_overrides):
                raise TaskError(no_tools(["check the task's overrides", *faults]))
        return {_portable(name): tool for name, tool in tools.items()}

    async def _get(self, path: str, page: type[_T], not_ready: str | None = None) -> _T | None:
        """None if there is no such page. With `not_ready`, HTTP 503 means that."""
        try:
            async with self._http.get(urljoin(self._url, path), allow_redirects=False) as response:
                if response.status == 503:
                    raise ToolsUnavailableError(not_ready or "the sidecar is stopping")
                if response.status != 200 or response.content_type != "application/json":
                    return None
                return msgspec.json.decode(await response.read(), type=page)
        except (aiohttp.ClientError, TimeoutError):
            raise ToolsUnavailableError(f"no answer from {path} at AGENT_MCP_URL") from None
        except ValueError:
            return None


async def _tools_of(session: Session) -> dict[str, Tool]:
    try:
        return await session.tools()
    except RpcError as error:
        # Only a listing with overrides gives this error, so the task itself may be the cause.
        kind = PermanentError if error.code == wire.INVALID_PARAMS else TaskError
        raise kind(error.message) from None
    except (ServerError, TimeoutError) as error:
        reason = str(error) or "it did not answer in time"
        raise ToolsUnavailableError(f"no tool list from AGENT_MCP_URL: {reason}") from None


def _portable(name: str) -> str:
    """The sidecar has prefixed the name, but it may be set to allow longer ones than models do."""
    if _PORTABLE.fullmatch(name):
        return name
    server, _, tool = name.partition(names.SEPARATOR)
    return names.prefixed(server, tool, MAX_NAME_LENGTH)
