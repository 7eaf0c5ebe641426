"""`http_server PORT LEDGER`: the benchmark's servers, with credentials, faults and a ledger."""

import asyncio
import sys
from typing import Any

import uvloop
from aiohttp import web

from benchmarks.soak import work
from benchmarks.soak.plan import SLOW_SECONDS
from benchmarks.upstream import Servers


class Calls:
    """Stands before each call, and leaves in its arguments the text to answer with."""

    def __init__(self, ledger: str) -> None:
        self._work = work.Work(ledger)

    async def inflict(self, request: web.BaseRequest, call: dict[str, Any]) -> web.Response | None:
        given, server = call["arguments"], request.path.rpartition("/")[2]
        n, token = given["n"], request.headers["Authorization"].removeprefix("Bearer ")
        _, subject, generation, _ = token.split(".")
        # So a rotation revokes the old tokens before the proxy has the new ones.
        if int(generation) < given["generation"]:
            self._work.note(n, server, given["party"], "401")
            return web.Response(status=401, text=f"{token} is revoked")
        if fault := self._work.next_fault(n, given["faults"]):
            self._work.note(n, server, given["party"], fault)
        if fault == "429":
            return web.Response(status=429, headers={"Retry-After": "1"}, text=token)
        if fault == "503":
            return web.Response(status=503, text=token)
        session = request.headers.get("Mcp-Session-Id") or request.query.get("session")
        party = self._work.party_of(session, given["party"])
        if call["name"] == work.WRITE and fault != "cut before":
            self._work.note(n, server, party, work.WRITE)
        if fault in ("cut before", "cut after") and request.transport:
            request.transport.abort()
            return web.Response()
        if fault == "504":
            return web.Response(status=504, text=token)
        if fault == "slow":
            await asyncio.sleep(SLOW_SECONDS)
        if fault == "stall":
            await asyncio.Event().wait()
        text = work.answer(n, given["size"], server, party, subject) + token * given["echoes"]
        call["arguments"] = {"n": n, "size": 0, "mark": text}
        return None


async def main(port: str, ledger: str) -> None:
    servers = Servers(Calls(ledger))

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if request.path.startswith("/.well-known"):
            return web.Response(status=404)
        if "Authorization" not in request.headers:
            return web.Response(status=401)
        return await servers.handle(request)

    runner = web.ServerRunner(web.Server(handle, access_log=None, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
