"""An agent that uses a stdio server's tool, and does not have that server's key."""

import asyncio
import os

from mcp import Client


async def main() -> None:
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        result = await client.call_tool("everything__get-sum", {"a": 2, "b": 3})
        print(result.content[0].text)
    print("EXAMPLE_KEY is", os.environ.get("EXAMPLE_KEY", "not set"))


asyncio.run(main())
