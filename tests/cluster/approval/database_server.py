"""A server on the official SDK that demands a key, and keeps a ledger of the calls that reach it.

It runs in a pod. `GET /ledger` gives each call with its time of arrival, and `DELETE` empties that.
"""

import json
import os
import time

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from starlette.requests import Request
from starlette.responses import JSONResponse

server = MCPServer("db", log_level="WARNING")
ledger = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def count_rows(table: str) -> str:
    return f"{table} has 3 rows"


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def delete_rows(table: str, where: dict | None = None) -> str:
    return f"deleted from {table}"


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def drop_table(table: str) -> str:
    return f"dropped {table}"


tools = server.streamable_http_app(host="0.0.0.0")


async def app(scope, receive, send):
    if scope["type"] != "http":
        return await tools(scope, receive, send)
    request = Request(scope, receive)
    if scope["path"] == "/ledger":
        if request.method == "DELETE":
            ledger.clear()
        return await JSONResponse(ledger)(scope, receive, send)
    if request.headers.get("X-Api-Key") != os.environ["KEY"]:
        return await JSONResponse("no key", 401)(scope, receive, send)
    body = await request.body()
    # The ledger is written before the SDK sees the call, so it also has those that the SDK refuses.
    if b'"tools/call"' in body:
        params = json.loads(body)["params"]
        ledger.append({"tool": params["name"], "arguments": params["arguments"], "at": time.time()})
    unread = [{"type": "http.request", "body": body}]

    async def replay():
        return unread.pop() if unread else await receive()

    return await tools(scope, replay, send)


if __name__ == "__main__":
    uvicorn.run(app, host="0.0.0.0", port=8000, log_level="warning")
