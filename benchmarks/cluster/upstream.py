"""`upstream PORT TOOLS`: the benchmark's servers, on the node's address where pods can reach them.

`GET /keys` tells when each caller first sent each `X-Api-Key` with a tool call.
"""

import asyncio
import sys
import time

import uvloop
from aiohttp import web

from benchmarks import upstream
from tests.support.kube.node import NODE_IP
from tests.support.processes import ROOT, Process, free_port


class Upstream(Process):
    def __init__(self, tools: int) -> None:
        port = free_port()
        self.origin = f"http://{NODE_IP}:{port}"
        command = sys.executable, "-m", "benchmarks.cluster.upstream", port, tools
        super().__init__(*command, port=port, cwd=ROOT)


async def serve(port: int, tools: int) -> None:
    del upstream.DEFINITIONS[tools:]
    servers = upstream.Servers(None)
    first_use: dict[str, dict[str, float]] = {}

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/keys":
            return web.json_response(first_use)
        if "X-Api-Key" in request.headers and request.headers.get("Mcp-Method") == "tools/call":
            callers = first_use.setdefault(request.headers["X-Api-Key"], {})
            callers.setdefault(str(request.remote), time.time())
        return await servers.handle(request)

    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    for host in (NODE_IP, "127.0.0.1"):
        await web.TCPSite(runner, host, port, backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
