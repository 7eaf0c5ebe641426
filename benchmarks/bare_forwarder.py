"""`bare_forwarder PORT URL`: the proxy's HTTP server and client, with none of its work between."""

import asyncio
import socket
import sys

import uvloop
from yarl import URL

from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.config import ServerConfig
from pillion_core.memory import Budget
from pillion_runtime.proxy.http import connections, heap
from pillion_runtime.proxy.http.exchange import Http

PORT, TARGET = int(sys.argv[1]), URL(sys.argv[2])
PASSED = (b"mcp-", b"content-type", b"accept")
CLIENT = HttpClient(Network(), ServerConfig("only", url=str(TARGET)), TARGET)


async def forward(http: Http) -> None:
    sent = {k.decode(): v.decode() for k, v in http.headers.items() if k.startswith(PASSED)}
    response = await CLIENT.send("POST", TARGET, sent, await http.body(), None)
    chunks = []
    while chunk := await response.next_chunk():
        chunks.append(chunk)
    session = [(b"mcp-session-id", value.encode()) for value in response.every("mcp-session-id")]
    await http.respond(response.status, b"".join(chunks), session, response.media_type.encode())


async def serve() -> None:
    await connections.listen(forward, socket.create_server(("127.0.0.1", PORT)), 4096, Budget())
    await asyncio.Event().wait()


heap.configure()
uvloop.run(serve())
