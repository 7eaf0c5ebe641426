"""`bare_forwarder PORT URL`: the proxy's two HTTP libraries, with none of its work between them."""

import functools
import sys

import aiohttp
import uvicorn
from yarl import URL

from pillion_runtime.proxy.http.exchange import Receive, Scope, Send

PORT, TARGET = int(sys.argv[1]), URL(sys.argv[2])
PASSED = (b"mcp-", b"content-type", b"accept")


@functools.cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout(total=None)
    )


async def forward(scope: Scope, receive: Receive, send: Send) -> None:
    sent = {k.decode(): v.decode() for k, v in scope["headers"] if k.startswith(PASSED)}
    async with session().post(TARGET, data=(await receive())["body"], headers=sent) as response:
        body = await response.read()
    headers = [(k, v) for k, v in response.raw_headers if k.lower().startswith(PASSED)]
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(forward, port=PORT, lifespan="off", proxy_headers=False, log_level="error")
