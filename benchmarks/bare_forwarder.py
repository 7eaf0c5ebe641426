"""`bare_forwarder PORT URL`: the proxy's HTTP server and client, with none of its work between."""

import sys

import uvicorn
from yarl import URL

from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.config import ServerConfig
from pillion_runtime.proxy.http.exchange import Receive, Scope, Send

PORT, TARGET = int(sys.argv[1]), URL(sys.argv[2])
PASSED = (b"mcp-", b"content-type", b"accept")
CLIENT = HttpClient(Network(), ServerConfig("only", url=str(TARGET)), TARGET)


async def forward(scope: Scope, receive: Receive, send: Send) -> None:
    sent = {k.decode(): v.decode() for k, v in scope["headers"] if k.startswith(PASSED)}
    response = await CLIENT.send("POST", TARGET, sent, (await receive())["body"], None)
    chunks = []
    while chunk := await response.next_chunk():
        chunks.append(chunk)
    body = b"".join(chunks)
    headers = [(b"content-length", b"%d" % len(body))]
    for name in ("content-type", "mcp-session-id"):
        headers += [(name.encode(), value.encode()) for value in response.every(name)]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(forward, port=PORT, lifespan="off", proxy_headers=False, log_level="error")
