import asyncio
import contextlib

import aiohttp
import pytest

from tests.proxy.agents import Agent
from tests.support.proxy import Proxy
from tests.support.scripted import Scripted


class Rig:
    """Starts servers, proxies and agents that end with the test."""

    def __init__(self, stack, http):
        self.http = http
        self.proxies = []
        self._stack = stack

    async def server(self, *arguments, up=True, **options):
        server = Scripted(*arguments, **options)
        self._stack.push_async_callback(server.stop)
        return await server.start() if up else server

    async def proxy(self, *arguments, **options):
        proxy = Proxy(*arguments, **options)
        # In a thread, since the servers that it connects to run in this loop.
        self.proxies.append(await asyncio.to_thread(self._stack.enter_context, proxy))
        return proxy

    async def agent(self, proxy, era="legacy", path="/mcp", headers=None, **options):
        agent = Agent(self.http, proxy.url + path, era, headers)
        self._stack.push_async_callback(_cancel, agent.tasks)
        return await agent.connect(**options)

    async def path(
        self, server_era="legacy", era="legacy", *, env=None, offers=("echo",), **fields
    ):
        """One server named "one", a proxy and an agent that has listed its tools."""
        server = await self.server(server_era, offers)
        proxy = await self.proxy([server.entry(**fields)], env=env)
        agent = await self.agent(proxy, era)
        await agent.names()
        return server, proxy, agent


async def _cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
async def rig():
    async with contextlib.AsyncExitStack() as stack:
        connector = aiohttp.TCPConnector(limit=0)
        rig = Rig(
            stack, await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        )
        yield rig
        for proxy in rig.proxies:
            assert '"exception"' not in proxy.output
            assert "Traceback" not in proxy.output
