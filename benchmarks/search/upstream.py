"""`upstream PORT FILE`: serves each list in that JSON file as a modern server at `/NAME`."""

import json
import sys
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks.protocol import MODERN

LISTS = json.loads(Path(sys.argv[2]).read_text())


async def answer(request: web.Request) -> web.Response:
    message = await request.json()
    results: dict[str, dict[str, Any]] = {
        "server/discover": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}},
        "tools/list": {"tools": LISTS[request.match_info["name"]], "ttlMs": 60_000},
    }
    result = {"resultType": "complete", **results[message["method"]]}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


app = web.Application()
app.router.add_post("/{name}", answer)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, backlog=1024)
