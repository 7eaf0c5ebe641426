"""Tools, and the bound Agent's prompt, from the pod's sidecar."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Any
from urllib.parse import urljoin

import httpx2
import mcp_types as types

from pillion_core import conventions
from pillion_core.mcp import names, protocol
from pillion_runtime.agent.connection import CONNECT_SECONDS, Connection, ServerError
from pillion_runtime.agent.errors import PermanentError, ToolsUnavailableError
from pillion_runtime.agent.task import Overrides
from pillion_runtime.agent.toolbox import MAX_NAME_LENGTH, BoundTool, Listing, Warn

_PORTABLE = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}")
# A restarted sidecar is back within this time, and a running task is worth the wait.
_RESTART_PAUSES = (0.5, 1, 2, 4, 8)


class SidecarToolbox:
    def __init__(self, url: str, warn: Warn) -> None:
        self._url = url
        self._warn = warn
        self._connection = Connection(url, use_proxies=False)
        self._http = httpx2.AsyncClient(trust_env=False, timeout=CONNECT_SECONDS)

    async def connect(self) -> None:
        await _list(self._connection, {})
        # The status is for people and may change its shape, so nothing depends on it.
        with contextlib.suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
            status = (await self._http.get(urljoin(self._url, "/status"))).json()
            for server in status["servers"]:
                if server["state"] != "ready":
                    reason = server.get("reason") or server["state"]
                    self._warn(f"going on without the tools of {server['name']}: {reason}")
            for problem in status["problems"]:
                self._warn(f"the sidecar reports: {problem}")

    async def system_prompt(self) -> str:
        try:
            response = await self._http.get(urljoin(self._url, "/agent"))
            if response.status_code == 404:
                raise PermanentError(
                    "AGENT_SYSTEM_PROMPT is not set (the agent's instructions), and the pod has "
                    f"no {conventions.AGENT_ANNOTATION} annotation to take them from"
                )
            prompt = str(response.raise_for_status().json()["prompt"]).strip()
        except (httpx2.HTTPError, ValueError, LookupError, TypeError):
            raise ToolsUnavailableError("the sidecar does not have the pod's Agent yet") from None
        if not prompt:
            raise PermanentError(
                "AGENT_SYSTEM_PROMPT is not set, and the pod's Agent has no prompt"
            )
        return prompt

    @contextlib.asynccontextmanager
    async def for_task(self, overrides: Overrides) -> AsyncIterator[Listing]:
        if not overrides:
            yield partial(_list_patiently, self._connection, overrides)
            return
        # The SDK's client remembers its latest list, and overrides can change what is listed.
        own = Connection(self._url, use_proxies=False)
        try:
            yield partial(_list_patiently, own, overrides)
        finally:
            await own.close()

    async def close(self) -> None:
        await self._connection.close()
        await self._http.aclose()


async def _list_patiently(connection: Connection, overrides: Overrides) -> dict[str, BoundTool]:
    for pause in _RESTART_PAUSES:
        with contextlib.suppress(ToolsUnavailableError):
            return await _list(connection, overrides)
        await asyncio.sleep(pause)
    return await _list(connection, overrides)


async def _list(connection: Connection, overrides: Overrides) -> dict[str, BoundTool]:
    meta: Any = {conventions.OVERRIDES_META: overrides} if overrides else None
    try:
        # Any other server would see every override, apply none, and use its shared credential.
        if overrides and await connection.server_name() != protocol.IMPLEMENTATION["name"]:
            raise PermanentError("overrides: AGENT_MCP_URL is not a Pillion sidecar")
        listed = await connection.list_tools(meta)
    except ServerError as error:
        if overrides and error.code == types.INVALID_PARAMS:
            raise PermanentError(str(error)) from None
        raise ToolsUnavailableError(f"no tool list from AGENT_MCP_URL: {error}") from None
    return {
        _portable(tool.name): BoundTool(tool, partial(connection.call_tool, tool.name, meta=meta))
        for tool in listed
    }


def _portable(name: str) -> str:
    """The sidecar has prefixed the name, but it may be set to allow longer ones than models do."""
    if _PORTABLE.fullmatch(name):
        return name
    server, _, tool = name.partition(names.SEPARATOR)
    return names.prefixed(server, tool, MAX_NAME_LENGTH)
