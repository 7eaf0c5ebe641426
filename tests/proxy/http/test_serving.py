"""The HTTP server, on raw sockets: framing, order, limits, and the end of a connection."""

import asyncio
import random
import socket
import time

import pytest

from pillion_core.memory import Budget
from pillion_runtime.proxy.http import connections, sockets
from pillion_runtime.proxy.http.exchange import Gone
from tests.support.waiting import eventually

LARGE = random.Random(0).randbytes(1 << 20) * 12
CLOSE = b"Connection: close\r\n"


class Port:
    def __init__(self):
        self.seen, self.finished, self.writers = [], [], []

    async def app(self, http):
        self.seen.append(http)
        if http.path == "/unread":
            await http.respond(404, b"no")
        elif http.path == "/large":
            await http.respond(200, LARGE)
        elif http.path == "/split":
            await http.respond(200, b"x", [(b"x-a", b"1\r\nx-injected: 1")])
        elif http.path == "/half":
            await http.start_stream()
            await http.write(b"half")
        elif http.path == "/held":
            await http.gone()
        else:
            try:
                await http.respond(200, b"<%b>" % await http.body())
            except Gone:
                return
        self.finished.append(http.path)

    async def connect(self, data=b""):
        reader, writer = await asyncio.open_connection(*self.address)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def said_to(self, data):
        return await (await self.connect(data))[0].read()

    def sweep_after(self, seconds):
        for each in [*self.listener._sockets]:
            each.drop_if_stalled(time.monotonic() + seconds)


@pytest.fixture
async def port():
    made, bound = Port(), socket.create_server(("127.0.0.1", 0))
    made.address = bound.getsockname()
    made.listener = await connections.listen(made.app, bound, 4, Budget())
    yield made
    for writer in made.writers:
        writer.transport.abort()
    await made.listener.close()


def post(body=b"", path=b"/", headers=b""):
    return b"POST %b HTTP/1.1\r\nContent-Length: %d\r\n%b\r\n%b" % (path, len(body), headers, body)


def bodies(said):
    return [part.partition(b"\r\n\r\n")[2] for part in said.split(b"HTTP/1.1 ")[1:]]


@pytest.mark.parametrize("seed", range(10))
async def test_pipelined_requests_are_answered_in_order_however_they_are_cut(port, seed):
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n1\r\nc\r\n0\r\n\r\n"
    unread = post(post(b"smuggled"), b"/unread")
    data = post(b"a") + chunked + unread + post(b"d", headers=CLOSE)
    cuts = sorted(random.Random(seed).sample(range(len(data)), seed * 3))
    reader, writer = await port.connect()
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        writer.write(data[start:end])
        await asyncio.sleep(0)
    assert bodies(await reader.read()) == [b"<a>", b"<bc>", b"no", b"<d>"]


async def test_a_long_pipeline_is_cut_off_and_the_rest_never_runs(port):
    said = await port.said_to(post(b"a") * 100)
    assert len(bodies(said)) == len(port.seen) == sockets.MAX_PIPELINED
    assert said.count(b"connection: close") == 1


@pytest.mark.parametrize(
    "bad",
    [
        b"nonsense\r\n\r\n",
        b"GET /\xff HTTP/1.1\r\n\r\n",
        post(b"ab", headers=b"Content-Length: 1\r\n"),
        post(b"0\r\n\r\n", headers=b"Transfer-Encoding: chunked\r\n"),
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\nzz\r\n",
    ],
)
async def test_what_is_not_http_is_refused_but_never_in_place_of_an_answer(port, bad):
    assert (await port.said_to(bad)).startswith(b"HTTP/1.1 400 ")
    assert bodies(await port.said_to(post(b"a") + bad + post(b"b"))) == [b"<a>"]
    assert port.finished == ["/"]


@pytest.mark.parametrize(
    "last",
    [
        post(headers=CLOSE),
        b"GET / HTTP/1.0\r\n\r\n",
        b"GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
    ],
)
async def test_nothing_runs_after_a_connections_last_request(port, last):
    assert bodies(await port.said_to(last + post(b"more"))) == [b"<>"]
    assert len(port.seen) == 1


async def test_a_trailer_is_no_header_of_this_request_or_the_next(port):
    first = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nOrigin: a\r\n\r\n"
    await port.said_to(first + post(path=b"/a%20b?c=%20", headers=b"X: 1\r\nx: 2 \r\n" + CLOSE))
    assert [b"origin" in http.headers for http in port.seen] == [False, False]
    http = port.seen[1]
    assert (http.path, http.query, http.repeated) == ("/a b", b"c=%20", [b"x"])


async def test_a_client_that_waits_to_be_invited_is_invited_or_hung_up_on(port):
    expecting = b"POST %b HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-Continue\r\n\r\n"
    reader, writer = await port.connect(expecting % b"/")
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    writer.write(b"a" + expecting % b"/unread")
    assert bodies(await reader.read()) == [b"<a>", b"no"]


async def test_head_gets_no_body(port):
    said = await port.said_to(b"HEAD /unread HTTP/1.1\r\n\r\n" + post(b"a", headers=CLOSE))
    assert bodies(said) == [b"", b"<a>"]


async def test_a_response_that_cannot_be_made_or_completed_is_never_taken_for_whole(port):
    said = await port.said_to(post(path=b"/split", headers=CLOSE))
    assert said.startswith(b"HTTP/1.1 500 ")
    assert b"injected" not in said
    assert (await port.said_to(post(path=b"/half"))).endswith(b"4\r\nhalf\r\n")


async def test_a_large_body_arrives_whole_and_a_large_answer_waits_for_its_reader(port):
    assert (await port.said_to(post(LARGE, headers=CLOSE))).endswith(b"<%b>" % LARGE)
    reader, _ = await port.connect(post(path=b"/large", headers=CLOSE))
    await eventually(lambda: any(each.backlog for each in port.listener._sockets))
    assert "/large" not in port.finished
    assert (await reader.read()).endswith(b"\r\n\r\n" + LARGE)


async def test_a_hang_up_is_seen(port):
    _, writer = await port.connect(post() + post(path=b"/held"))
    await eventually(lambda: len(port.seen) == 2)
    writer.close()
    await eventually(lambda: "/held" in port.finished)


async def test_stalled_and_idle_peers_are_dropped_but_not_one_that_awaits_its_answer(port):
    port.listener._most = 100
    stalled = [await port.connect(data) for data in (b"", b"POST / HT", post(b"ab")[:-1])]
    await port.connect(post(path=b"/large"))
    await port.connect(post(path=b"/held"))
    idle, _ = await port.connect(post(b"a"))
    await idle.readuntil(b"<a>")
    await eventually(lambda: len(port.seen) == 4)
    port.sweep_after(sockets.STALL_SECONDS + 1)
    assert [await reader.read() for reader, _ in stalled] == [b""] * 3
    await eventually(lambda: "/large" in port.finished)
    assert len(port.listener._sockets) == 2
    port.sweep_after(sockets.KEEP_ALIVE_SECONDS + 1)
    assert await idle.read() == b""
    assert "/held" not in port.finished


async def test_too_many_connections_get_503(port):
    for _ in range(3):
        await port.connect()
    assert (await port.said_to(post())).startswith(b"HTTP/1.1 503 ")
    assert port.seen == []
