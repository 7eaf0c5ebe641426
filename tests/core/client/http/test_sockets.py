"""Which requests share a socket, and what each gets from it."""

import asyncio
import gzip
import random
import zlib

import pytest

from pillion_core.client.http import lingering, pool
from pillion_core.client.http.response import WAITING_BYTES
from pillion_core.server_errors import NotRun, OutcomeUnknown
from tests.core.client.http.conftest import answer, whole
from tests.support.waiting import eventually

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(params=["http", "https"])
async def server(raw, request):
    return await raw(request.param)


@pytest.fixture
def send(sender, server):
    return sender(server.url)


def then_close(data):
    async def step(reader, writer):
        await reader.readexactly(2)
        writer.write(data)
        writer.close()

    return step


async def test_requests_in_turn_share_a_socket(server, send):
    server.script += [
        b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + answer(b"one"),
        CHUNKED + b"3\r\ntwo\r\n0\r\nX: trailer\r\n\r\n",
        b"HTTP/1.1 204 No Content\r\n\r\n",
    ]
    assert [await whole(await send()) for _ in range(4)] == [b"one", b"two", b"", b"{}"]
    assert server.connections == [1] * 4


@pytest.mark.parametrize(
    "first",
    [answer() + answer(b"stray"), answer() + b"HTTP/1.", answer(headers=b"Connection: close\r\n")],
    ids=["second response", "start of one", "close"],
)
async def test_a_socket_that_may_hold_other_bytes_is_not_used_again(server, send, first):
    server.script.append(first)
    assert [await whole(await send()) for _ in range(2)] == [b"{}", b"{}"]
    assert server.connections == [1, 2]


async def test_bytes_on_an_idle_socket_close_it(server, send):
    await whole(await send())
    next(iter(server.open)).write(answer(b"stray"))
    await eventually(lambda: not server.open)
    assert await whole(await send()) == b"{}"


async def test_a_cancelled_request_leaves_its_answer_to_nobody(server, send):
    server.script.append(b"")
    waiting = asyncio.ensure_future(send())
    await eventually(lambda: server.requests)
    next(iter(server.open)).write(answer(b"late"))
    waiting.cancel()
    assert await whole(await send()) == b"{}"
    await eventually(lambda: len(server.open) == 1)


async def test_releasing_a_finished_response_spares_the_next_request(server, send):
    first = await send()
    await whole(first)
    server.script.append(CHUNKED)
    second = await send()
    first.close()
    next(iter(server.open)).write(b"2\r\nok\r\n0\r\n\r\n")
    assert await whole(second) == b"ok"


async def test_a_post_that_meets_a_closing_socket_is_not_repeated_but_a_get_is(server, send):
    async def hang_up(reader, writer):
        writer.transport.abort()

    server.script += [answer(), hang_up, answer(), hang_up]
    await whole(await send())
    with pytest.raises(OutcomeUnknown, match="lost before it answered"):
        await send()
    await whole(await send())
    assert await whole(await send("GET", None)) == b"{}"
    assert server.connections == [1, 1, 2, 2, 3]


async def test_nothing_is_sent_if_the_last_check_refuses(server, send):
    def refuse():
        raise NotRun("no")

    with pytest.raises(NotRun, match="no"):
        await send(before_send=refuse)
    await whole(await send())
    assert server.connections == [1]


async def test_an_idle_socket_is_closed(monkeypatch, server, sender):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", {"http": 0.01, "https": 0.01})
    await whole(await sender(server.url)())
    await eventually(lambda: not server.open)


async def test_a_body_with_no_length_ends_with_the_socket(server, send):
    server.script.append(then_close(b"HTTP/1.0 200 OK\n\nall of it"))
    assert await whole(await send()) == b"all of it"


@pytest.mark.parametrize("cut", [answer(b"abcdef")[:-3], CHUNKED + b"3\r\nabc\r\n"])
async def test_a_cut_body_gives_what_came_and_then_fails(server, send, cut):
    server.script.append(then_close(cut))
    response = await send()
    assert await response.next_chunk() == b"abc"
    assert not response.is_read
    with pytest.raises(OutcomeUnknown, match="before its answer was whole"):
        await response.next_chunk()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"SSH-2.0-server\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * (1 << 20), "over 128 KiB"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 50_000, "over 128 KiB"),
        (answer(b"not packed", b"Content-Encoding: gzip\r\n"), "not validly compressed"),
    ],
    ids=["other protocol", "endless header", "endless interims", "bad gzip"],
)
async def test_a_broken_answer_fails_with_its_cause(server, send, sent, cause):
    server.script.append(sent)
    with pytest.raises(OutcomeUnknown, match=cause):
        await whole(await send())


@pytest.mark.parametrize(
    ("coding", "pack"), [(b"gzip", gzip.compress), (b"deflate", zlib.compress)]
)
async def test_a_compressed_body_swells_only_a_piece_at_a_time(server, send, coding, pack):
    body = bytes(8 * WAITING_BYTES)
    server.script.append(answer(pack(body) + pack(b"end"), b"Content-Encoding: %b\r\n" % coding))
    response, chunks = await send(), []
    while chunk := await response.next_chunk():
        chunks.append(chunk)
    assert b"".join(chunks) == body + b"end"
    assert max(map(len, chunks)) == WAITING_BYTES


async def test_a_body_that_is_not_read_stays_with_the_sender(server, send):
    body = bytes(24 << 20)
    server.script.append(answer(body))
    response = await send()
    # Other requests give the socket many chances to be read.
    for _ in range(20):
        await whole(await send())
    first = await response.next_chunk()
    assert len(first) < 1 << 20
    assert first + await whole(response) == body


async def test_a_reader_with_room_ahead_gets_large_and_compressed_bodies_whole(server, send):
    body = random.Random(0).randbytes(3 << 19)
    packed = answer(gzip.compress(body, 1), b"Content-Encoding: gzip\r\n")
    for sent in (answer(body), packed):
        server.script.append(sent)
        response, chunks = await send(), []
        while chunk := await response.next_chunk(ahead=1 << 20):
            chunks.append(chunk)
        assert b"".join(chunks) == body


async def test_a_response_that_lingers_is_closed_unless_it_ends(monkeypatch, server, send):
    monkeypatch.setattr(lingering, "_ROUND_SECONDS", 0.01)
    waiting = lingering.Lingering()
    for _ in range(2):
        server.script.append(CHUNKED + b"3\r\nabc\r\n")
        waiting.add(await send())
        await eventually(lambda: not server.open)
    waiting.add(await send())
    await whole(await send())
    assert server.connections == [1, 2, 3, 3]


async def test_given_headers_replace_the_usual_ones_and_stay_on_their_lines(server, send):
    await send(headers={"host": "other", "USER-AGENT": "mine", "X": "ü"})
    assert server.requests[0][1].decode().split("\r\n") == [
        *("POST /mcp HTTP/1.1", "Accept: */*", "host: other", "USER-AGENT: mine", "X: ü"),
        *("Content-Length: 2", "", ""),
    ]
    for value in ("a\r\nY: b", "a\n", "a\0"):
        with pytest.raises(NotRun, match="control character"):
            await send(headers={"X": value})
    assert len(server.requests) == 1
