"""Tools, and the bound Agent's prompt, from the pod's sidecar."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import urljoin, urlsplit

import aiohttp
import msgspec

from pillion_core import conventions
from pillion_core.client.http import tls
from pillion_core.client.http.network import Network
from pillion_core.mcp import names, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_core.text import visible
from pillion_runtime.agent.errors import PermanentError, TaskError, ToolsUnavailableError
from pillion_runtime.agent.models.results import CallResult
from pillion_runtime.agent.task import Task
from pillion_runtime.agent.tools.session import CONNECT_SECONDS, Session
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Warn, no_tools

# The lower of the two providers' limits.
MAX_NAME_LENGTH = 64
_PORTABLE = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}")
# A restarted sidecar is back within this time, so a call that could not be sent waits for it.
_RESTART_PAUSES = (0.5, 1, 2, 4, 8)
_OF_ONE_AGENT = re.compile(r"(/agents/[^/]+)?")
_ASKS_FOR_SEARCH = {conventions.TOOL_SEARCH_META: wire.raw("enabled")}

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
    # A sidecar that knows nothing of users leaves it out.
    identity: str | msgspec.UnsetType | None = msgspec.UNSET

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

    @property
    def knows_users(self) -> bool:
        return all(s.identity is not msgspec.UNSET or s.state == "withheld" for s in self.servers)

    def is_gated(self, name: str) -> bool:
        """Whether it may need approval. The page lacks the tools that only a run can list."""
        tools = (tool for server in self.servers for tool in server.tools)
        is_free = any(tool.name == name and not tool.approval for tool in tools)
        return any(server.approval for server in self.servers) and not is_free


class ModelCard(msgspec.Struct):
    """How to call a Model through the sidecar, or why that cannot be done."""

    name: str
    error: str = ""
    api: Literal["openai", "anthropic"] = "openai"
    model: str = ""
    path: str = ""
    properties: dict[str, Any] = {}


class AgentPage(msgspec.Struct, rename="camel"):
    """The sidecar's `/agent` page."""

    prompt: str
    name: str = ""
    model: ModelCard | None = None
    output_schema: dict[str, Any] | None = None


class SidecarToolbox:
    """The endpoint at `AGENT_MCP_URL`: the sidecar, or any MCP server that stands in for it."""

    def __init__(self, network: Network, url: str, warn: Warn) -> None:
        self._url = url
        # In a pod that serves several Agents, each has its own pages beside its tools.
        self._prefix = (match := _OF_ONE_AGENT.match(urlsplit(url).path)) and match[0]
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
        if status := await self._get("/status", _Status, {}):
            for fault in status.faults():
                is_general = fault in status.problems
                prefix = "the sidecar reports:" if is_general else "going on without the tools of"
                self._warn(f"{prefix} {fault}")

    async def agent(self, headers: Mapping[str, str]) -> AgentPage | None:
        not_ready = "the sidecar does not have the pod's Agent yet"
        return await self._get("/agent", AgentPage, headers, not_ready)

    @contextlib.contextmanager
    def for_task(self, task: Task) -> Iterator[Listing]:
        own = {conventions.OVERRIDES_META: task.overrides, conventions.USER_META: task.user_jwt}
        meta = {key: wire.raw(value) for key, value in own.items() if value}
        with contextlib.closing(self._new_session(task.sidecar_headers)) as session:
            yield partial(self._list, task, session, meta, {})

    async def close(self) -> None:
        await self._http.close()

    async def _list(
        self, task: Task, session: Session, own: Fields, found: dict[str, Tool], search: bool
    ) -> dict[str, Tool]:
        """`own` is the task's credentials as `_meta`. `found` is what its searches have given."""
        read_status = partial(self._get, "/status", _Status, task.sidecar_headers)
        if own:
            _check_can_act_for(task, await read_status())
        is_first = not session.listings
        session.meta = own | _ASKS_FOR_SEARCH if search else own
        tools = await _tools_of(session)
        if searching := tools.get(conventions.SEARCH_TOOL):
            call = partial(_search, searching, session, found)
            tools[conventions.SEARCH_TOOL] = replace(searching, call=call)
        else:
            # An older sidecar would pass the request for search on to its servers.
            session.meta = own
        # The sidecar keeps listing the tools of a server that is down, so its status decides.
        if status := await read_status():
            faults = status.faults()
            if task.target and is_first and faults:
                # An answer that was found without some of its tools would pass for a whole one.
                raise TaskError(
                    "not all tools are there: " + visible("; ".join(faults), limit=1000)
                )
            session.is_gated = status.is_gated
            wants_own = any(s.required_overrides or s.reason for s in status.servers)
            is_empty = tools.keys() <= {conventions.READ_RESULT_TOOL}
            if is_empty and faults and not own:
                raise ToolsUnavailableError(no_tools(faults))
            # Waiting does not bring a credential, so that failure counts against the task.
            if is_empty and (own or wants_own):
                raise TaskError(no_tools(["check the task's user_jwt and overrides", *faults]))
        return found | {_portable(name): tool for name, tool in tools.items()}

    async def _get(
        self, path: str, page: type[_T], headers: Mapping[str, str], not_ready: str | None = None
    ) -> _T | None:
        """None if there is no such page. With `not_ready`, HTTP 503 means that."""
        url = urljoin(self._url, f"{self._prefix}{path}")
        try:
            async with self._http.get(url, headers=headers, allow_redirects=False) as response:
                if response.status == 503:
                    raise ToolsUnavailableError(not_ready or "the sidecar is stopping")
                if response.status != 200 or response.content_type != "application/json":
                    return None
                return msgspec.json.decode(await response.read(), type=page)
        except (aiohttp.ClientError, TimeoutError):
            raise ToolsUnavailableError(f"no answer from {path} at AGENT_MCP_URL") from None
        except ValueError:
            return None


def _check_can_act_for(task: Task, status: _Status | None) -> None:
    """Anything else would see the task's credentials, apply none, and use its shared one."""
    if status is None:
        field = "user_jwt" if task.user_jwt else "overrides"
        raise PermanentError(f"{field}: AGENT_MCP_URL is not a Pillion sidecar")
    if task.user_jwt and not status.knows_users:
        raise PermanentError("user_jwt: the sidecar is too old to act for a user; upgrade Pillion")


async def _search(
    tool: Tool, session: Session, found: dict[str, Tool], arguments: dict[str, Any]
) -> CallResult:
    """Keeps what a search finds, so that a call of it is known to be a read or a write."""
    result = await tool.call(arguments)
    answer = wire.decode(wire.raw(result.structured_content), Fields) or {}
    for fields in wire.read(answer, "tools", list[Fields]) or ():
        name = wire.read(fields, "name", str) or ""
        found[name] = replace(session.tool(name, fields), is_listed=False)
    return result


async def _tools_of(session: Session) -> dict[str, Tool]:
    try:
        return await session.tools()
    except RpcError as error:
        # Only a listing with overrides or a user gives this error, so the task may be the cause.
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
