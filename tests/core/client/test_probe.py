import json

import pytest
from aiohttp import web

from pillion_core import server_errors
from pillion_core.client.http.network import proxy_for
from pillion_core.client.probe import probe
from pillion_core.config import ServerConfig
from tests.support.scripted import Scripted, status, tool
from tests.support.waiting import eventually


@pytest.fixture
async def server():
    server = await Scripted().start()
    yield server
    await server.stop()


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_a_wrongly_configured_transport_is_found_out(server, era):
    server.era = era
    wrong = ServerConfig(
        "a", url=server.url, transport="http" if era == "sse" else "sse", timeout=6
    )
    assert await probe(wrong) == [tool("echo")]


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_probes_leave_nothing_open(server, era, count):
    server.era, transport = era, "sse" if era == "sse" else "http"
    for _ in range(count):
        assert await probe(ServerConfig("a", url=server.url, transport=transport)) == [tool("echo")]
    await eventually(lambda: not server.sessions and not server._runner.server.connections)


async def test_a_session_opened_for_a_refused_probe_is_closed(server):
    async def refuse(call):
        server.sessions.add("stray")
        return web.Response(status=400, headers={"Mcp-Session-Id": "stray"})

    server.next["server/discover"].append(refuse)
    await probe(ServerConfig("a", url=server.url))
    await eventually(lambda: not server.sessions)


async def test_failures_have_their_own_types_and_quote_no_body(server):
    server.next["tools/list"].append(status(500, "hunter2"))
    with pytest.raises(server_errors.ListingFailed, match=r"HTTP 500 Internal Server Error$"):
        await probe(ServerConfig("a", url=server.url))
    server.always["*"] = status(401, **{"WWW-Authenticate": "Bearer"})
    with pytest.raises(server_errors.Unauthorized) as refusal:
        await probe(ServerConfig("a", url=server.url))
    assert refusal.value.challenges == ["Bearer"]


@pytest.mark.parametrize(
    "values", [[0] * 300_000, [json.loads("[" * 100 + "]" * 100)] * 6000], ids=["wide", "nested"]
)
async def test_a_list_of_too_many_values_is_refused(server, values):
    server.tools = [tool("echo", annotations={"x": values})]
    with pytest.raises(server_errors.ListingFailed, match="more than 250000 values"):
        await probe(ServerConfig("a", url=server.url))


async def test_a_refused_address_is_never_connected_to(server):
    def guard(address):
        raise server_errors.AddressRefused(f"not {address}")

    for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
        with pytest.raises(server_errors.AddressRefused):
            await probe(ServerConfig("a", url=url), guard)
    assert server.calls == []


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_proxied"),
    [
        ("https://a.example/", "", True),
        ("https://a.example/", "*", False),
        ("https://a.example/", "other, .EXAMPLE", False),
        ("https://notexample/", "example", True),
        ("https://a.example:8443/", "a.example:8443", False),
        ("https://a.example/", "a.example:8443", True),
        ("https://192.0.2.7/", "192.0.2.0/24", False),
        ("http://docs.team.svc:80/", "", False),
        ("http://localhost:80/", "", False),
    ],
)
def test_the_egress_proxy_follows_the_variables(monkeypatch, url, no_proxy, is_proxied):
    for name, value in {
        "HTTPS_PROXY": "egress:3128",
        "http_proxy": "egress:3128",
        "NO_PROXY": no_proxy,
    }.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == ("http://egress:3128" if is_proxied else None)
