"""A server that writes whatever bytes a test gives it, and clients of it on both event loops."""

import asyncio
import contextlib
import re
import ssl

import pytest
import uvloop
from yarl import URL

from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.config import ServerConfig
from tests.support.kube.certificates import Authority


def pytest_asyncio_loop_factories(config, item):
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


def answer(body=b"{}", headers=b""):
    return b"HTTP/1.1 200 OK\r\n%bContent-Length: %d\r\n\r\n%b" % (headers, len(body), body)


async def whole(response):
    chunks = []
    while chunk := await response.next_chunk():
        chunks.append(chunk)
    return b"".join(chunks)


class RawServer:
    """Meets each request with the next of `script`: bytes, or a function of its streams."""

    def __init__(self):
        self.script = []
        # The number of the connection, and the head, of each request.
        self.requests = []
        self.accepted = 0
        self.open = set()

    async def serve(self, reader, writer):
        self.accepted += 1
        number = self.accepted
        self.open.add(writer)
        with contextlib.suppress(OSError, EOFError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                self.requests.append((number, head))
                step = self.script.pop(0) if self.script else answer()
                if callable(step):
                    await step(reader, writer)
                    continue
                length = re.search(rb"Content-Length: (\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                writer.write(step)
        writer.transport.abort()
        self.open.discard(writer)

    @property
    def connections(self):
        return [number for number, _ in self.requests]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A private CA's certificate, and a server's context for 127.0.0.1 under it."""
    issuer, file = Authority(), tmp_path_factory.mktemp("tls") / "pair.pem"
    pair = issuer.issue("CN=server", ["127.0.0.1"])
    file.write_text(pair.certificate + pair.key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(file)
    return issuer.certificate, context


@pytest.fixture
async def raw(authority):
    started = []

    async def start(scheme="http"):
        server, tls = RawServer(), authority[1] if scheme == "https" else None
        listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls)
        server.port = listener.sockets[0].getsockname()[1]
        server.url = f"{scheme}://127.0.0.1:{server.port}/mcp"
        started.append((listener, server))
        return server

    yield start
    for listener, server in started:
        listener.close()
        for writer in server.open:
            writer.transport.abort()


@pytest.fixture
async def sender(authority):
    """Gives, for a URL, a function that sends one request to it."""
    async with Network() as network:

        def to(url, **fields):
            server = ServerConfig("a", url=url, **{"ca": authority[0], **fields})
            client = HttpClient(network, server, URL(url))

            def send(method="POST", body=b"{}", headers=None, before_send=None):
                return client.send(method, URL(url), headers or {}, body, before_send)

            return send

        yield to
