"""Puts the same tools and queries to a real proxy and to FastMCP."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from benchmarks.environments import python_with
from benchmarks.programs import CORES, HERE, Pillion, Program
from benchmarks.search.dataset import Lists
from pillion_core import conventions
from pillion_core.client import listing
from pillion_core.config import ServerConfig
from pillion_core.errors import PillionError
from pillion_core.mcp import names, wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.methods.search import shelves
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers.catalog import Catalog
from tests.support.processes import free_port
from tests.support.waiting import eventually

# The names that one search found, and the seconds that it took.
Answer = tuple[list[str], float]


class Searcher:
    """A client of a proxy's plain JSON routes."""

    def __init__(self, http: aiohttp.ClientSession, proxy: Pillion) -> None:
        self._http, self._url = http, proxy.url

    async def listed(self, tool_search: str) -> list[dict[str, Any]]:
        tools: list[dict[str, Any]] = json.loads(await self._post("list", tool_search))["tools"]
        return tools

    async def search(self, query: str) -> Answer:
        started = time.perf_counter()
        body = await self._post("call", name=conventions.SEARCH_TOOL, arguments={"query": query})
        seconds = time.perf_counter() - started
        return [tool["name"] for tool in json.loads(body)["structuredContent"]["tools"]], seconds

    async def first_search(self) -> tuple[float, float]:
        """The seconds that it takes, and the longest that another request takes meanwhile."""
        first, waits = asyncio.create_task(self.search("builds the index")), [0.0]
        while not first.done():
            started = time.perf_counter()
            await self._post("call", "disabled", name="none")
            waits.append(time.perf_counter() - started)
            await asyncio.sleep(0.01)
        return first.result()[1], max(waits)

    async def _post(self, action: str, tool_search: str = "enabled", **body: object) -> bytes:
        url, headers = f"{self._url}/tools/{action}", {conventions.TOOL_SEARCH_HEADER: tool_search}
        async with self._http.post(url, json=body, headers=headers) as response:
            return await response.read()


@contextlib.asynccontextmanager
async def pillion(lists: Lists) -> AsyncIterator[Searcher]:
    """Yields once the proxy has every server's list."""
    port = free_port()
    servers = [ServerConfig(name, url=f"http://127.0.0.1:{port}/{name}") for name in lists]
    async with contextlib.AsyncExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "lists.json")
        file.write_text(json.dumps(lists))
        command = sys.executable, "-m", "benchmarks.search.upstream", port, file
        stack.enter_context(Program(*command, port=port, core=CORES[0]))
        proxy = stack.enter_context(Pillion(servers))
        searcher = Searcher(await stack.enter_async_context(aiohttp.ClientSession()), proxy)

        async def has_all() -> bool:
            return len(await searcher.listed("disabled")) == sum(map(len, lists.values()))

        await eventually(has_all, "the proxy to list every tool")
        yield searcher


def fastmcp(lists: Lists, queries: list[str]) -> list[Answer]:
    """It is given the tools under the names that Pillion shows, which hold the server's."""
    tools = [
        {**tool, "name": names.prefixed(server, tool["name"])}
        for server, listed in lists.items()
        for tool in listed
    ]
    python = python_with(HERE / "fastmcp-requirements.txt")
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    run = subprocess.run(
        ["taskset", "-c", str(CORES[-1]), python, "-P", HERE / "search/fastmcp_search.py"],
        input=json.dumps({"tools": tools, "queries": queries}),
        capture_output=True,
        text=True,
        env=os.environ | quiet,
    )
    if run.returncode:
        raise PillionError(f"FastMCP's search failed: {run.stderr[-2000:]}")
    return msgspec.json.decode(run.stdout, type=list[Answer])


async def index_mebibytes(lists: Lists) -> float:
    """The most that indexing has allocated at once, beyond the lists that a proxy has anyway."""
    catalogs = {}
    for server, tools in lists.items():
        items = {tool["name"]: wire.decode(wire.raw(tool), Fields) or {} for tool in tools}
        catalogs[server] = Catalog(listing.TOOLS, items, server, names.MAX_LENGTH, True)
    grants = {server: Grant(ServerConfig(server)) for server in lists}
    tracemalloc.start()
    try:
        for server, catalog in catalogs.items():
            await shelves.of(catalog, grants[server], is_prefixed=True).filling
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
