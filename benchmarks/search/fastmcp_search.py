"""FastMCP's BM25 search with its defaults. Runs in FastMCP's own venv.

Reads `tools` and `queries` as JSON on stdin, and prints each query's names and seconds. Its client
is in the same process, so its times have no HTTP in them.
"""

import asyncio
import json
import sys
import time

from fastmcp import Client, FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool


async def main() -> None:
    given = json.load(sys.stdin)
    server = FastMCP("peer", transforms=[BM25SearchTransform()], dereference_schemas=False)
    for tool in given["tools"]:
        description, schema = tool.get("description"), tool.get("inputSchema", {})
        server.add_tool(Tool(name=tool["name"], description=description, parameters=schema))
    answers = []
    async with Client(server) as client:
        await client.call_tool("search_tools", {"query": "builds the index"})
        for query in given["queries"]:
            started = time.perf_counter()
            result = await client.call_tool("search_tools", {"query": query})
            seconds = time.perf_counter() - started
            answers.append(
                ([tool["name"] for tool in result.structured_content["result"]], seconds)
            )
    json.dump(answers, sys.stdout)


asyncio.run(main())
