"""When a server is probed, and what becomes of the result."""

import asyncio
from ipaddress import ip_address

import pytest

from pillion_controller.probing import probes
from pillion_controller.probing.catalogue import Catalogue
from pillion_controller.probing.finding import Finding
from pillion_controller.probing.hooks import Context
from pillion_core.config import Overrides, ServerConfig
from pillion_kube.resources.mcpserver import MCPServer
from tests.support.kube.manifests import mcp_server
from tests.support.scripted import Scripted, rpc_error, status
from tests.support.waiting import eventually

SERVER = MCPServer.parse(mcp_server("docs", pollInterval="0s"))
TARGET = ServerConfig("docs", url="http://docs.invalid/mcp")


class Authorizer:
    def __init__(self):
        self.verdicts = []

    async def assess(self, server, target, error):
        return self.verdicts.pop() if self.verdicts else Finding()


@pytest.fixture
def authorizer():
    return Authorizer()


@pytest.fixture
async def outcome(monkeypatch, authorizer):
    """Has the server probed by a given function, and waits for the outcome."""
    running = probes.Probes(Context(None, None, None), authorizer, lambda key: None)

    async def conclude(probe, stamp=1):
        async def listing(target, guard, turns):
            return Catalogue.of({tool["name"]: tool for tool in await probe(target, guard)})

        monkeypatch.setattr(probes, "probe", listing)
        return await eventually(lambda: running.latest(SERVER, TARGET, stamp))

    monkeypatch.setattr(probes, "SHORTEST_PAUSE", 0.01)
    yield conclude
    running.stop(SERVER.key)


@pytest.mark.parametrize(
    ("address", "reason", "cause"),
    [("169.254.0.1", "ClientCreationFailed", "link-local"), ("127.0.0.1", "NotProbed", "loopback")],
)
async def test_the_guard_sees_what_a_name_resolves_to(outcome, address, reason, cause):
    async def probe(target, guard):
        guard(ip_address(address))
        return []

    failure = (await outcome(probe)).finding.failure
    assert failure.reason == reason
    assert cause in failure.message


async def test_a_result_from_before_a_new_token_is_not_published(outcome, authorizer):
    listings = [[{"name": "with the new token"}], []]

    async def probe(target, guard):
        return listings.pop()

    authorizer.verdicts = [None]
    assert (await outcome(probe)).catalogue.tools() == [{"name": "with the new token"}]


async def test_a_change_cuts_a_hanging_probe_short(outcome):
    started = asyncio.Event()

    async def hang(target, guard):
        started.set()
        await asyncio.Future()

    async def answer(target, guard):
        return [{"name": "search"}]

    first = asyncio.create_task(outcome(hang))
    await started.wait()
    first.cancel()
    assert (await outcome(answer, stamp=2)).finding.tool_count == 1


async def test_a_bug_in_a_probe_is_a_failure_that_shows_no_text(outcome, capsys):
    async def probe(target, guard):
        raise ValueError("hunter2")

    failure = (await outcome(probe)).finding.failure
    assert "internal error" in failure.message
    assert "hunter2" not in failure.message + capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "reply", "headers", "reason"),
    [
        ("*", status(400), {}, "PerRunCredentials"),
        ("*", status(401), {}, "PerRunCredentials"),
        ("*", status(403), {"X-Gateway-Key": "shared"}, "PerRunCredentials"),
        ("initialize", rpc_error(200, -32001, "who are you?"), {}, "PerRunCredentials"),
        ("tools/list", rpc_error(200, -32001, "who are you?"), {}, "PerRunCredentials"),
        ("tools/list", status(503), {}, "ToolListingFailed"),
        ("tools/list", status(400), {}, "PerRunCredentials"),
        ("tools/list", status(401), {}, "PerRunCredentials"),
        ("tools/list", status(403), {}, "PerRunCredentials"),
        ("*", status(401), {"authorization": "Bearer for-listing"}, "ClientCreationFailed"),
        ("*", status(404), {}, "ClientCreationFailed"),
        ("*", status(503), {}, "ClientCreationFailed"),
    ],
)
async def test_a_refusal_is_no_fault_if_the_probe_lacks_what_runs_must_set(
    authorizer, method, reply, headers, reason
):
    docs = await Scripted().start()
    docs.always[method] = reply
    required = Overrides(require=("Authorization",))
    target = ServerConfig("docs", url=docs.url, headers=headers, overrides=required)
    context = Context(None, None, None, allow_loopback=True)
    running = probes.Probes(context, authorizer, lambda key: None)
    try:
        found = await eventually(lambda: running.latest(SERVER, target, 1))
    finally:
        running.stop(SERVER.key)
        await docs.stop()
    assert found.finding.failure.reason == reason, found.finding.failure.message


async def test_a_403_to_a_configured_header_names_that_header(authorizer):
    docs, headers = await Scripted().start(), {"X-Key": "hunter2"}
    docs.always["*"] = status(403)
    server = MCPServer.parse(mcp_server("docs", headers=headers))
    target = ServerConfig("docs", url=docs.url, headers=headers)
    running = probes.Probes(Context(None, None, None, True), authorizer, lambda key: None)
    try:
        found = await eventually(lambda: running.latest(server, target, 1))
    finally:
        running.stop(server.key)
        await docs.stop()
    assert found.finding.failure.message.endswith(
        "403 Forbidden to the header configured in spec.headers (X-Key), so check its value"
    )
