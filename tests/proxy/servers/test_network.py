"""Where requests go: redirects, endpoints, private CAs and egress proxies."""

import asyncio
import contextlib
import ssl
import tempfile

import pytest

from pillion_core.client.probe import probe
from pillion_core.config import ServerConfig
from tests.proxy.agents import failure_of, succeeded
from tests.support.kube.certificates import Authority
from tests.support.scripted import status


async def test_an_endpoint_is_resolved_and_must_keep_the_origin(rig):
    other, servers = await rig.server(), [await rig.server("sse") for _ in range(3)]
    servers[0].endpoint = "/a/b?x=1&session={}"
    servers[1].endpoint = f"http://127.0.0.1:{servers[1].port}/m?session={{}}"
    servers[2].endpoint = other.url + "?session={}"
    agent = await rig.agent(
        await rig.proxy([server.entry(f"s{n}") for n, server in enumerate(servers)])
    )
    assert await agent.names() == ["s0__echo", "s1__echo"]
    assert servers[0].got("tools/list")[0].http.path_qs == "/a/b?x=1&session=s1"
    assert f"another origin, {other.url}," in failure_of(await agent.call("s2__echo"))
    assert other.calls == []


async def test_a_redirect_is_followed_within_the_origin_only(rig):
    server, other = await rig.server(), await rig.server()

    async def add_slash(call):
        if call.http.path == "/mcp":
            return await status(307, Location="/mcp/")(call)
        return None

    server.always["*"] = add_slash
    agent = await rig.agent(await rig.proxy([server.entry(headers={"X-Key": "hunter2"})]))
    assert succeeded(await agent.call("one__echo"))
    (call,) = server.got("tools/call")
    assert (call.http.path, call.http.headers["X-Key"]) == ("/mcp/", "hunter2")
    server.next["tools/call"] += [
        status(307, Location=f"{other.url}{end}") for end in ("", "/hunter2")
    ]
    assert other.url in failure_of(await agent.call("one__echo"))
    assert "hunter2" not in failure_of(await agent.call("one__echo"))
    assert other.calls == []
    server.always["tools/call"] = status(307, Location="/again")
    assert "redirected more than" in failure_of(await agent.call("one__echo"))


async def test_a_refused_host_name_names_the_setting(rig):
    server = await rig.server()
    server.always["*"] = status(421, "Invalid Host header")
    agent = await rig.agent(await rig.proxy([server.entry()]))
    assert "allowed_hosts" in failure_of(await agent.call("one__echo"))


@pytest.fixture
async def private(rig, tmp_path):
    """A server behind a private CA, and that CA."""
    authority = Authority()
    pair = authority.issue("CN=server", ["127.0.0.1"])
    (tmp_path / "pair.pem").write_text(pair.certificate + pair.key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "pair.pem")
    return await rig.server(tls=context), authority.certificate


async def test_a_private_ca_serves_only_the_server_that_names_it(rig, private):
    server, ca = private
    entries = [
        server.entry("with", ca=ca),
        server.entry("without"),
        server.entry("junk", ca="junk"),
    ]
    agent = await rig.agent(await rig.proxy(entries))
    assert succeeded(await agent.call("with__echo"))
    assert "spec.pillion.tls.ca" in failure_of(await agent.call("without__echo"))
    assert "not a PEM" in failure_of(await agent.call("junk__echo"))
    server.next["tools/call"].append(status(307, Location=server.url.replace("https", "http")))
    assert "another origin" in failure_of(await agent.call("with__echo"))


async def test_calls_and_probes_go_through_the_egress_proxy(rig, private, monkeypatch):
    (server, ca), tunnels = private, []

    async def pipe(source, sink):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(65536):
                sink.write(data)

    async def tunnel(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as egress:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{egress.sockets[0].getsockname()[1]}")
        entry = server.entry(ca=ca, headers={"X-Key": "hunter2"})
        exempt = await rig.proxy([entry], env={"NO_PROXY": "example.test, 127.0.0.0/8"})
        assert succeeded(await (await rig.agent(exempt)).call("one__echo"))
        assert tunnels == []
        checked = []
        assert await probe(ServerConfig("one", url=server.url, ca=ca), checked.append)
        assert (len(tunnels) > 0, [str(address) for address in checked]) == (True, ["127.0.0.1"])
        tunnels.clear()
        assert succeeded(await (await rig.agent(await rig.proxy([entry]))).call("one__echo"))
        assert tunnels[0].startswith(b"CONNECT 127.0.0.1:%d " % server.port)
        assert b"hunter2" not in b"".join(tunnels)


async def test_a_server_may_listen_on_a_unix_socket(rig):
    with tempfile.TemporaryDirectory() as folder:
        server, path = await rig.server(up=False), f"{folder}/mcp.sock"
        await server.start(path)
        proxy = await rig.proxy([server.entry(socket=path, url="http://localhost/mcp")])
        assert succeeded(await (await rig.agent(proxy)).call("one__echo"))
