"""Opening a socket, directly or through an egress proxy. A failure here is never "unknown"."""

import asyncio
import contextlib
import socket

import pytest

from pillion_core.client.http import dialing
from pillion_core.server_errors import ConnectFailed, NotRun
from tests.core.client.http.conftest import whole
from tests.support.processes import free_port

LOGIN = b"Proxy-Authorization: Basic dXNlcjpwQHNz\r\n"


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS: the loopback ports behind each name, and the names that were asked for."""
    ports, asked = {}, []

    async def addresses(url):
        asked.append(url.host)
        found = ports.get(url.host, [url.port] if url.host == "127.0.0.1" else [])
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port)) for port in found]

    monkeypatch.setattr(dialing, "_addresses", addresses)
    return ports, asked


def tunnel_to(port, greeting):
    async def pipe(source, sink):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(65536):
                sink.write(data)

    async def step(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(greeting)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    return step


async def test_a_burst_shares_one_look_up_and_passes_a_dead_address(raw, sender, names):
    server, (ports, asked) = await raw(), names
    send = sender("http://tools.test/mcp")
    with pytest.raises(ConnectFailed, match="the name does not resolve"):
        await send()
    ports["tools.test"] = [free_port(), server.port]
    await asyncio.gather(*(send() for _ in range(10)))
    assert (len(server.requests), asked) == (10, ["tools.test"] * 2)


async def test_each_failure_to_connect_names_its_cause(raw, sender):
    plain, secure = await raw(), await raw("https")
    with pytest.raises(ConnectFailed, match="connection refused; a loopback address means"):
        await sender(f"http://127.0.0.1:{free_port()}/")()
    # The plain server waits for the end of a head, and so never answers a handshake.
    with pytest.raises(ConnectFailed, match=r"within 0\.05 s$"):
        await sender(plain.url.replace("http", "https"), timeout=0.05)()
    with pytest.raises(NotRun, match=r"its address is not trusted \(it is for another name\)"):
        await sender(secure.url.replace("127.0.0.1", "localhost"), secret_url=True)()
    assert secure.requests == []


@pytest.mark.parametrize(
    ("host", "cause"),
    [("docs.team.svc", "its Service has no ready endpoints"), ("tools.test", "the server is down")],
)
async def test_a_refusal_has_the_causes_that_fit_the_address(sender, names, host, cause):
    names[0][host] = [free_port()]
    with pytest.raises(ConnectFailed, match=f"connection refused; {cause}, the port is wrong"):
        await sender(f"http://{host}/")()


async def test_a_socket_that_one_ca_vouched_for_is_not_lent_to_a_server_without_it(raw, sender):
    server = await raw("https")
    await whole(await sender(server.url)())
    with pytest.raises(NotRun, match="is not trusted"):
        await sender(server.url, ca=None)()


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("extra", [b"", b"Content-Length: 0\r\n"])
async def test_only_the_egress_proxy_gets_its_login(raw, sender, monkeypatch, scheme, extra):
    server, egress = await raw("https"), await raw(scheme)
    egress.script.append(tunnel_to(server.port, b"HTTP/1.0 200 OK\r\n%b\r\n" % extra))
    monkeypatch.setenv("https_proxy", f"{scheme}://user:p%40ss@127.0.0.1:{egress.port}")
    send = sender(server.url)
    assert [await whole(await send()) for _ in range(2)] == [b"{}", b"{}"]
    assert [LOGIN in head for _, head in egress.requests + server.requests] == [True, False, False]


async def test_plain_http_is_handed_to_the_egress_proxy_whole(raw, sender, monkeypatch, names):
    egress = await raw()
    monkeypatch.setenv("http_proxy", f"user:p%40ss@127.0.0.1:{egress.port}")
    await sender("http://tools.test:81/mcp?a=b")()
    ((_, head),) = egress.requests
    assert head.startswith(b"POST http://tools.test:81/mcp?a=b HTTP/1.1\r\nHost: tools.test:81\r\n")
    assert LOGIN in head


async def test_an_unusable_egress_proxy_is_named_without_its_url(raw, sender, monkeypatch, names):
    egress = await raw()
    egress.script.append(b"HTTP/1.1 407 Login\r\n\r\n")
    monkeypatch.setenv("https_proxy", f"127.0.0.1:{egress.port}")
    with pytest.raises(ConnectFailed, match=r"egress proxy: the proxy answered HTTP 407$"):
        await sender("https://tools.test/")()
    monkeypatch.setenv("https_proxy", "socks5://user:secret@127.0.0.1:1")
    with pytest.raises(NotRun, match=r"the proxy's URL is not an HTTP URL$"):
        sender("https://tools.test/")
