"""A scripted broker for Queries, in a thread. The real one is in tests/cluster."""

import asyncio
import itertools
import ssl
import threading
from collections import defaultdict

import msgspec
from aiohttp import web

from pillion_core import conventions, query_seal
from pillion_core.broker_api import CA_KEY
from pillion_core.query_api import Assignment, Lease, Lost, Standing, Taken
from tests.support.kube.certificates import Authority
from tests.support.processes import free_port
from tests.support.waiting import eventually, wait_until

KEY = b"0123456789abcdef0123456789abcdef"


class QueryBroker:
    """It offers each Query once. `told[name]` is what it heard of that one, as (step, body)."""

    def __init__(self, folder):
        self._port, self._authority, self._folder = free_port(), Authority(), folder
        self._numbers, self._waiting = itertools.count(1), []
        (folder / "token").write_text("the-pods-token")
        self.flags = (
            f"--broker-url=https://127.0.0.1:{self._port}",
            f"--broker-token={folder}/token",
        )
        self.told = defaultdict(list)
        self._given = {}
        # While set, it does not say which Query it has given out.
        self.is_slow = False
        # By Query: why its lease has ended. A renewal hears only of the first kind.
        self.canceled, self.lost_unnoticed = {}, {}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._listen())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def be_trusted_beside(self, config):
        config.with_name(CA_KEY).write_text(self._authority.certificate)
        config.with_name(conventions.TASK_KEY).write_bytes(KEY)

    def offer(self, plan, key=KEY):
        name = f"query-{next(self._numbers)}"
        self._waiting.append((name, query_seal.seal(plan, key, name)))
        return name

    def heard(self, name, step):
        return [body for each, body in self.told[name] if each == step]

    def ending(self, name):
        return wait_until(lambda: self.heard(name, "settle"), f"the end of {name}")[0]

    async def _listen(self):
        tls, pair = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._folder / "pair"
        pair.write_text("".join(self._authority.issue("CN=b", ["127.0.0.1"])))
        tls.load_cert_chain(pair)
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def _handle(self, request):
        step, body = request.path.rpartition("/")[2], await request.json()
        if step == "take" and not body["revision"]:
            answer = Taken(self._given.get(body["id"]))
        elif step == "take":
            await _for_a_while(lambda: self._waiting, body.get("wait", 0))
            answer = Taken()
            if self._waiting:
                name, sealed = self._waiting.pop(0)
                answer = Taken(Assignment(Lease(name, body["id"]), name, sealed, 1, 30))
                self._given[body["id"]] = answer.assignment
                self.told[name].append(("take", body))
                await _for_a_while(lambda: not self.is_slow, 60)
        elif step == "renew":
            await _for_a_while(lambda: _lost(body["leases"], self.canceled), body["wait"])
            answer = Standing(_lost(body["leases"], self.canceled))
        else:
            self.told[body["lease"]["query"]].append((step, body))
            answer = Standing(_lost([body["lease"]], self.canceled | self.lost_unnoticed))
        return web.Response(body=msgspec.json.encode(answer))


def _lost(leases, reasons):
    return tuple(Lost(Lease(**it), reasons[it["query"]]) for it in leases if it["query"] in reasons)


async def _for_a_while(condition, seconds):
    waiting = asyncio.create_task(eventually(condition))
    try:
        await asyncio.wait([waiting], timeout=seconds)
    finally:
        waiting.cancel()
