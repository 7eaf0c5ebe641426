"""An agent that makes several calls at once, each by its own route. It runs in a pod.

Its argument is a JSON list of {"route", "tool", "arguments"}, each with an optional "patience" in
seconds. It prints each call's result, with the progress messages that came before it.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, MCPError
from mcp.client.sse import sse_client

CLIENTS = {
    "default": lambda place: Client(f"{place}/mcp"),
    "legacy": lambda place: Client(f"{place}/mcp", mode="legacy"),
    "modern": lambda place: Client(f"{place}/mcp", mode="2026-07-28"),
    "sse": lambda place: Client(sse_client(f"{place}/sse"), mode="legacy"),
}
# Each is also served for the one server, as "db/legacy" and so on.
ROUTES = [f"{at}{way}" for at in ("", "db/") for way in ("legacy", "modern", "sse", "plain")]


async def call(route, tool, arguments, patience=None):
    server, _, way = route.rpartition("/")
    place = os.environ["AGENT_MCP_URL"].removesuffix("/mcp")
    place, name = (f"{place}/servers/{server}", tool) if server else (place, f"db__{tool}")
    if way == "plain":
        async with httpx2.AsyncClient(timeout=None) as http:
            body = {"name": name, "arguments": arguments}
            result = (await http.post(f"{place}/mcp/tools/call", json=body)).json()
        return {"text": result["content"][0]["text"], "isError": result.get("isError", False)}
    notices = []

    async def note(progress, total, message):
        notices.append(message)

    async with CLIENTS[way](place) as client:
        try:
            result = await client.call_tool(name, arguments, patience, note)
        except MCPError as error:
            return {"gaveUp": str(error)}
    return {"text": result.content[0].text, "isError": result.is_error, "notices": notices}


async def main(calls):
    print(json.dumps(await asyncio.gather(*(call(**each) for each in calls))))


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
