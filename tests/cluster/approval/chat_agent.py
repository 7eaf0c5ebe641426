"""An agent that serves many people through one client of the official SDK's. It runs in a pod.

A POST to it holds a tool's name, or none for the list, and the JWTs of the users who ask. It
answers with what each of them got.
"""

import asyncio
import os

from aiohttp import web
from mcp import Client

AT_ONCE = 8


async def main():
    turns = asyncio.Semaphore(AT_ONCE)

    async def ask(tool, jwt):
        meta = {"pillion.dev/user": jwt} if jwt else None
        async with turns:
            if tool is None:
                return [each.name for each in (await client.list_tools(meta=meta)).tools]
            return (await client.call_tool(tool, {}, meta=meta)).content[0].text

    async def answer(request):
        tool, jwts = await request.json()
        return web.json_response(await asyncio.gather(*(ask(tool, jwt) for jwt in jwts)))

    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        await web.TCPSite(runner, port=8000).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
