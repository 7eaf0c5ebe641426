"""Discovery, login and refresh work with a private CA and through an egress proxy."""

import asyncio
import contextlib

import pytest

from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import World
from tests.support.kube.certificates import Authority


@pytest.fixture(params=["root", "without key usage", "intermediate"])
def ca(request):
    parent = Authority("root") if request.param == "intermediate" else None
    return Authority(parent=parent, has_key_usage=request.param != "without key usage")


@pytest.fixture
def remote(ca):
    with Remote(tls=ca.issue("CN=notes", ["127.0.0.1"])).running() as running:
        yield running


@pytest.fixture
async def tunnelled(monkeypatch):
    """The local ports of the connections that HTTPS_PROXY has made."""
    ports = set()

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def tunnel(reader, writer):
        target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target.split(b":")[1])
        ports.add(far_writer.get_extra_info("sockname")[1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    yield ports
    server.close()


async def test_every_step_uses_the_ca_and_the_proxy(remote, ca, tunnelled):
    world = World()
    world.apply(remote.url, ca=ca.certificate)
    await world.login()
    world.make_due()
    await world.maintain()
    assert (await world.probe()).authorization.state == "Authorized"
    assert len(remote.refreshes) == 1
    assert (await world.logout()).json()["revoked"]
    assert remote.peers <= tunnelled


async def test_a_provider_that_is_not_trusted_gets_no_refresh_token(remote, ca):
    world = World()
    world.apply(remote.url, ca=ca.certificate)
    await world.login()
    world.apply(remote.url, ca=Authority("other").certificate)
    world.make_due()
    await world.maintain()
    assert not remote.refreshes
    world.apply(remote.url, ca=ca.certificate)
    await world.maintain()
    assert len(remote.refreshes) == 1
