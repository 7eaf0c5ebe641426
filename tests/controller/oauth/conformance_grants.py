"""The client that the conformance suite runs for the exchange and workload modes.

Discovery, rendering, the exchange and the sidecar are Pillion's own. The Kubernetes API is in
memory, and the suite's token lies where the kubelet would put one. The suite's identity provider
publishes no keys, so a scripted broker vouches for its JWT and hands it to the real exchange.
"""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import msgspec
from aiohttp import web

from pillion_controller.broker.exchange.exchanges import Exchanges
from pillion_controller.broker.user import Trust, User
from pillion_controller.oauth.subject import Subject
from pillion_controller.render import identity
from pillion_core import config, conventions, user_api, workload
from pillion_core.client.http.addresses import is_loopback
from tests.controller.oauth.conformance_client import refuse_other_hosts
from tests.controller.oauth.world import World
from tests.support.proxy import Proxy
from tests.support.user_broker import UserBroker

SCENARIOS = ("enterprise-managed-authorization", "wif-jwt-bearer")


async def rendered(world, url, **oauth):
    """The server's entry for pods, once the controller has probed it."""
    world.apply(url, authorization=None, oauth=oauth)
    await world.probe()
    server, entry = await world.resolve()
    return identity.for_pods(entry, server, identity.Platform())


async def use_a_tool(entry, flag, headers=None, broker=None):
    entries = msgspec.to_builtins(config.build([entry]).servers)
    with contextlib.ExitStack() as stack:
        proxy = Proxy(entries, flag, env=broker and broker.env)
        if broker:
            broker.be_trusted_beside(proxy.config)
        await asyncio.to_thread(stack.enter_context, proxy)
        base = f"{proxy.url}/servers/notes/mcp/tools"
        async with httpx2.AsyncClient(headers=headers, timeout=30) as agent:
            answer = (await agent.post(f"{base}/list")).json()
            if tools := answer.get("tools"):
                call = {"name": tools[0]["name"], "arguments": {}}
                answer = (await agent.post(f"{base}/call", json=call)).json()
    return answer


async def as_a_pod(url, given):
    entry = await rendered(World(), url, mode="workload", clientID=given["client_id"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, workload.file_name(entry.identity.audience)).write_text(given["valid_jwt"])
        return await use_a_tool(entry, f"--workload-tokens={folder}")


async def as_a_user(url, given):
    world, exchanges = World(), Exchanges()
    world.put_secret("client", secret=given["client_secret"])
    entry = await rendered(
        world,
        url,
        mode="exchange",
        clientID=given["client_id"],
        clientSecretRef={"name": "client", "key": "secret"},
        exchange={"flow": "idJag", "idpClient": {"clientID": given["idp_client_id"]}},
    )
    subject = Subject(world.context, *await world.resolve())
    trust = Trust(given["idp_issuer"], (given["idp_client_id"],))
    user = User(trust.issuer, "demo", {}, time.time() + 600, given["idp_id_token"], trust)

    def reply(message):
        return web.Response(body=msgspec.json.encode(message))

    async def verify(body):
        return reply(user_api.Verified(user.issuer, user.subject, user.claims, 600))

    async def token(body):
        exchanged = await exchanges.token(subject, user, body.get("rejected", ""))
        return reply(user_api.Token(exchanged.usable_until - time.time(), exchanged.access_token))

    async with UserBroker().running() as broker:
        broker.always |= {"verify": verify, "token": token}
        return await use_a_tool(entry, broker.flag, {conventions.USER_HEADER: user.jwt}, broker)


async def main(url):
    assert is_loopback(url), url
    refuse_other_hosts()
    given = json.loads(os.environ["MCP_CONFORMANCE_CONTEXT"])
    print(answer := await (as_a_pod if "valid_jwt" in given else as_a_user)(url, given))
    return 0 if "content" in answer and not answer.get("isError") else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[-1])))
