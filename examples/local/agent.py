"""An agent with no key and no Pillion library: it knows one variable."""

import asyncio
import os

from mcp import Client


async def main() -> None:
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        for tool in (await client.list_tools()).tools:
            print(tool.name)
        result = await client.call_tool("docs__search", {"query": "sidecars"})
        print(result.content[0].text)


asyncio.run(main())
