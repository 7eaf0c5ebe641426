"""An agent's view from inside its pod: the official client, and only the pod's environment."""

import json

_PROGRAM = """
import asyncio, json, os, sys
from mcp import Client

async def main(calls):
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        tools = sorted(tool.name for tool in (await client.list_tools()).tools)
        results = [await client.call_tool(*call) for call in calls]
    texts = [{"text": each.content[0].text, "isError": each.is_error} for each in results]
    print(json.dumps({"tools": tools, "results": texts}))

asyncio.run(main(json.loads(sys.argv[1])))
"""


def use_tools(kubectl, pod, *calls):
    """Lists, then makes each (tool, arguments) call: {"tools": [name], "results": [result]}."""
    return kubectl.python(pod, _PROGRAM, json.dumps(calls))
