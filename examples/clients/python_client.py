"""The official Python client: python python_client.py TOOL ARGUMENTS"""

import asyncio
import json
import os
import sys

from mcp import Client


async def main(tool: str, arguments: str) -> None:
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        listed = await client.list_tools()
        print("tools:", *sorted(tool.name for tool in listed.tools))
        result = await client.call_tool(tool, json.loads(arguments))
        print("result:", *(part.text for part in result.content if part.type == "text"))


asyncio.run(main(*sys.argv[1:]))
