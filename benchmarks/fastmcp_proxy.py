"""`fastmcp_proxy.py PORT SETTINGS`: FastMCP's proxy at its best. Runs in FastMCP's own venv.

SETTINGS is JSON: `servers` (name to `url` and `transport`), `timeout`, and `shared`, which keeps
one connected client for each server. Without it each call connects anew, FastMCP's default.
"""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
import uvloop
from fastmcp import Client, FastMCP
from fastmcp.client.transports import SSETransport, StreamableHttpTransport
from fastmcp.server.providers.proxy import ProxyProvider


def always(client: Client[Any]) -> Callable[[], Client[Any]]:
    return lambda: client


async def main(port: int, settings: dict[str, Any]) -> None:
    proxy = FastMCP("peer", dereference_schemas=False)
    async with contextlib.AsyncExitStack() as stack:
        for name, server in settings["servers"].items():
            transport = SSETransport if server["transport"] == "sse" else StreamableHttpTransport
            # The servers are plain HTTP, and each connection would otherwise load a CA bundle.
            client = Client(transport(server["url"], verify=False), timeout=settings["timeout"])
            if settings["shared"]:
                factory = always(await stack.enter_async_context(client))
            else:
                factory = client.new
            # It joins a namespace and a name with one underscore.
            proxy.add_provider(ProxyProvider(factory), namespace=f"{name}_")
        app = proxy.http_app(path="/mcp", json_response=True)
        config = uvicorn.Config(app, port=port, access_log=False, log_level="warning", ws="none")
        await uvicorn.Server(config).serve()


uvloop.run(main(int(sys.argv[1]), json.loads(sys.argv[2])))
