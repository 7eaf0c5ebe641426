"""The sidecar's client against a scripted broker. The real one is in tests/cluster."""

import asyncio
import ssl
from collections import defaultdict, deque

import pytest
from aiohttp import web

from pillion_core.broker_api import CA_KEY, Request
from pillion_core.client.http.network import Network
from pillion_runtime.proxy.approval import broker as client
from pillion_runtime.proxy.approval.approver import NoAnswer
from pillion_runtime.proxy.broker import Broker as BrokerClient
from tests.proxy.agents import failure_of, succeeded
from tests.proxy.approval.conftest import gated
from tests.support.kube.certificates import Authority
from tests.support.processes import free_port

REQUEST = Request("one", "delete", "{}", 300)


def ticket(phase, **fields):
    body = {"id": "delete-1", "namespace": "team", "phase": phase, "secondsLeft": 300, **fields}
    return lambda _: web.json_response(body)


def refusal(status, code):
    return lambda _: web.json_response({"code": code, "message": f"it is {code}"}, status=status)


def killed(request):
    request.transport.abort()
    return web.Response()


class Broker:
    """Answers each step from its queue in `next`, and otherwise approves at once."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token_file, self.ca_file = folder / "token", folder / CA_KEY
        self.token_file.write_text("first-token\n")
        self.next = defaultdict(deque)
        self.got = defaultdict(list)

    async def start(self):
        """Each start has a new CA."""
        self.authority = Authority()
        (self.folder / "pair").write_text("".join(self.authority.issue("CN=broker", ["127.0.0.1"])))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "pair")
        self.ca_file.write_text(self.authority.certificate)
        self.runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, ssl_context=tls).start()

    async def _handle(self, request):
        last = request.path.rpartition("/")[2]
        step = {"approvals": "open", "delete-1": "wait"}.get(last, last)
        self.got[step].append((request.headers["Authorization"], await request.read()))
        usual = ticket({"open": "Pending", "wait": "Approved"}.get(step, "Used"))
        return (self.next[step].popleft() if self.next[step] else usual)(request)


@pytest.fixture
async def broker(tmp_path):
    broker = Broker(tmp_path)
    await broker.start()
    yield broker
    await broker.runner.cleanup()


@pytest.fixture
async def approver(broker, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0)
    async with Network() as network:
        yield client.BrokerApprover(
            BrokerClient(network, broker.url, broker.token_file, broker.ca_file)
        )


@pytest.fixture
async def path(rig, broker):
    """A server, and an agent whose proxy asks the broker. Its gate proceeds at the timeout."""
    server = await rig.server("legacy", ("echo", "delete"))
    proxy = await rig.proxy(
        [gated(server, {"onTimeout": "proceed"})],
        f"--broker-token={broker.token_file}",
        env={"PILLION_BROKER_URL": broker.url, "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"},
    )
    proxy.config.with_name(CA_KEY).symlink_to(broker.ca_file)
    return server, await rig.agent(proxy)


async def test_a_lost_reply_at_any_step_is_asked_for_again_in_the_same_words(broker, path):
    server, agent = path
    broker.next["open"] += [killed, refusal(429, "rate-limited")]
    broker.next["wait"] += [killed, lambda _: web.Response(status=502), ticket("Pending")]
    broker.next["claim"] += [killed, refusal(503, "unavailable")]
    assert succeeded(await agent.call("one__delete"))
    for step in ("open", "claim"):
        assert len(broker.got[step]) == 3
        assert len(set(broker.got[step])) == 1
    assert len(server.got("tools/call")) == 1


async def test_nothing_is_sent_unless_the_broker_grants_the_claim(broker, path):
    server, agent = path
    for step, answer, expected in (
        ("open", refusal(401, "unauthenticated"), "the broker refused: it is unauthenticated"),
        ("wait", refusal(404, "not-found"), "the broker refused: it is not-found"),
        ("wait", ticket("Lapsed"), "its request ended as Lapsed"),
        ("wait", ticket("Used"), "its request ended as Used"),
        ("claim", refusal(409, "not-claimable"), "the broker refused: it is not-claimable"),
    ):
        broker.next[step].append(answer)
        assert expected in failure_of(await agent.call("one__delete"))
    assert server.got("tools/call") == []


async def test_a_new_token_and_a_new_ca_are_taken_up_without_a_restart(broker, approver):
    await approver.open(REQUEST)
    await broker.runner.cleanup()
    broker.token_file.write_text("second-token")
    await broker.start()
    await approver.open(REQUEST)
    assert [token for token, _ in broker.got["open"]] == [
        "Bearer first-token",
        "Bearer second-token",
    ]


async def test_the_token_goes_to_no_server_but_one_of_the_brokers_own_ca(
    broker, approver, monkeypatch
):
    system = broker.folder / "system.pem"
    system.write_text(broker.authority.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(system))
    broker.ca_file.write_text(Authority("another").certificate)
    with pytest.raises(NoAnswer, match=r"is not trusted \([^;]*\)$"):
        await approver.open(REQUEST)
    assert not broker.got


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda it: it.runner.cleanup(), "the broker is unavailable: cannot connect to 127.0.0.1"),
        (lambda it: asyncio.to_thread(it.ca_file.unlink), "the broker's CA, which the controller"),
        (lambda it: asyncio.to_thread(it.ca_file.write_text, "x"), "is not a PEM certificate"),
        (lambda it: asyncio.to_thread(it.token_file.unlink), "this pod's token for the broker is"),
    ],
)
async def test_a_broker_that_cannot_be_asked_gives_the_reason(broker, approver, spoil, expected):
    await spoil(broker)
    with pytest.raises(NoAnswer, match=expected):
        await approver.open(REQUEST)


async def test_a_broker_that_is_away_at_the_timeout_has_not_said_that_nobody_decided(
    broker, approver
):
    broker.next["open"].append(ticket("Pending", secondsLeft=0.2))
    pending = await approver.open(REQUEST)
    await broker.runner.cleanup()
    with pytest.raises(NoAnswer):
        await approver.decided(pending)
