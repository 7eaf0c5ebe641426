"""Bad input gets a quick, clear refusal, and other calls go on."""

import asyncio
import json
import signal

import aiohttp
import pytest

from pillion_core.mcp.wire import MAX_MESSAGE_BYTES
from tests.proxy.agents import failure_of, succeeded
from tests.support.processes import pillion
from tests.support.scripted import event, hang, text
from tests.support.waiting import eventually

CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%b}'
GOOD = CALL % b'{"name":"one__echo"}'
REFUSED = [
    (b"", 400, "not valid JSON"),
    (b"{", 400, "not valid JSON"),
    (b"\xff", 400, "UTF-8"),
    (b"[]", 400, "batch"),
    (b"7", 400, "object"),
    (b'{"id":1,"method":"ping"}', 400, "jsonrpc"),
    (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', 400, "id"),
    (b'{"jsonrpc":"2.0","id":1,"method":7}', 400, "method"),
    (b'{"jsonrpc":"2.0","id":1}', 400, "method"),
    (CALL % b"[]", 400, "params"),
    (CALL % b'{"name":7}', 200, "name"),
    (CALL % b'{"name":"one__echo","arguments":[]}', 200, "object"),
    (CALL % b'{"name":"one__echo","arguments":{"a":%b}}' % (b"[" * 100_000), 400, "200 levels"),
    (CALL % b'{"name":"%b"}' % (b"x" * MAX_MESSAGE_BYTES), 413, "16 MiB"),
]
AMBIGUOUS = [
    CALL % b'{"name":"one__other","name":"one__echo"}',
    CALL % b'{"name":"one__echo","Name":"other"}',
    CALL % b'{"name":"one__echo","n\\u0061me":"other"}',
    CALL % '{"name":"one__echo","argument\u017f":{}}'.encode(),
    GOOD[:-1] + b',"Params":{"name":"other"}}',
    GOOD[:-1] + b',"method":"ping"}',
]


async def refusal(agent, body, headers=None):
    async with agent.post(body, headers) as response:
        return response.status, (await response.json())["error"]["message"]


async def raw_connection(proxy, head, body=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.url.rpartition(":")[2])
    writer.write(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n" + head + body)
    return reader, writer


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_malformed_and_oversized_requests(rig):
    server, proxy, agent = await rig.path()
    for body, status, word in REFUSED:
        code, message = await refusal(agent, body)
        assert (code, word in message) == (status, True), (body[:80], message)
    for headers, status in (
        ({"Origin": "http://localhost.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:7411"}, 421),
        ({"Content-Type": "text/plain"}, 415),
        ({"Mcp-Session-Id": "guess"}, 404),
        ({"MCP-Protocol-Version": "1999-01-01"}, 400),
    ):
        assert (await refusal(agent, GOOD, headers))[0] == status, headers
    reader, writer = await raw_connection(proxy, b"X-Endless: " + b"x" * 70_000)
    assert b"64 KiB" in await reader.read()
    writer.close()
    assert server.got("tools/call") == []
    assert succeeded(await agent.call("one__echo", headers={"Origin": "http://localhost:3000"}))


async def test_a_key_twice_or_in_another_case_is_refused(rig):
    server, _, agent = await rig.path()
    for body in AMBIGUOUS:
        code, message = await refusal(agent, body)
        assert (code, "twice or in another letter case" in message) == (400, True), body
    assert server.got("tools/call") == []


async def test_an_endless_reply_fails_that_call(rig):
    server, _, agent = await rig.path()

    def endless(first, chunk):
        async def step(call):
            stream = await call.stream(first)
            for _ in range(200):
                await stream.write(chunk)
            await hang(call)

        return step

    ping = event({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}})
    server.next["tools/call"] += [endless(b"data: ", b"x" * (1 << 20)), endless(b"", ping * 1000)]
    assert "16 MiB" in failure_of(await agent.call("one__echo"))
    assert "without answering" in failure_of(await agent.call("one__echo"))
    assert succeeded(await agent.call("one__echo"))


async def test_too_many_sessions_in_use(rig):
    _, proxy, _ = await rig.path("legacy", "modern")
    streams = [await rig.http.get(f"{proxy.url}/sse") for _ in range(513)]
    assert [stream.status for stream in streams] == [200] * 512 + [429]
    assert succeeded(await (await rig.agent(proxy, "modern")).call("one__echo"))
    for stream in streams:
        stream.close()


async def test_a_stuck_server_cannot_take_every_call(rig):
    stuck, fine = await rig.server(), await rig.server()
    stuck.always["tools/call"] = hang
    agent = await rig.agent(await rig.proxy([stuck.entry("stuck"), fine.entry("fine")]))
    agent.tasks += [asyncio.create_task(agent.call("stuck__echo")) for _ in range(256)]
    await eventually(lambda: len(stuck.got("tools/call")) == 256)
    assert "256 calls" in failure_of(await agent.call("stuck__echo"))
    assert succeeded(await agent.call("fine__echo"))


async def test_a_reader_that_stalls_holds_the_server_back_instead_of_filling_memory(rig):
    server, _, agent = await rig.path()
    sent = []

    async def chatty(call):
        stream = await call.stream()
        params = {"level": "info", "data": "x" * (1 << 20)}
        for number in range(60):
            await stream.write(
                event({"jsonrpc": "2.0", "method": "notifications/message", "params": params})
            )
            sent.append(number)
        await stream.write(event(call.answer(text("done"))))
        return stream

    server.next["tools/call"].append(chatty)
    async with agent.post(GOOD) as unread:
        for _ in range(100):
            assert succeeded(await agent.call("one__echo"))
        assert len(sent) < 50
        assert (await unread.read()).count(b"notifications/message") == 60


async def test_a_notice_right_behind_a_large_one_is_not_dropped(rig):
    server, _, agent = await rig.path()

    async def chatty(call):
        notices = [
            event({"jsonrpc": "2.0", "method": "notifications/message", "params": params})
            for params in ({"level": "info", "data": "x" * size} for size in (1 << 20, 1) * 5)
        ]
        stream = await call.stream()
        await stream.write(b"".join([*notices, event(call.answer(text("done")))]))
        return stream

    server.next["tools/call"].append(chatty)
    async with agent.post(GOOD) as reply:
        assert (await reply.read()).count(b"notifications/message") == 10


@pytest.mark.parametrize("era", ["modern", "sse"])
async def test_sigterm_lets_calls_in_flight_finish(rig, era):
    server, proxy, agent = await rig.path("legacy", era)
    await agent.listen()
    release = asyncio.Event()

    async def held(call):
        await release.wait()

    server.next["tools/call"].append(held)
    call = asyncio.create_task(agent.call("one__echo"))
    await eventually(lambda: server.got("tools/call"))
    proxy.popen.send_signal(signal.SIGTERM)
    await eventually(lambda: proxy.log("finishing the calls in flight"))
    assert "shutting down" in (await agent.call("one__echo"))["error"]["message"]
    release.set()
    assert succeeded(await call)
    assert await asyncio.to_thread(proxy.popen.wait) == 0
    assert server.sessions == set()


async def test_a_start_that_cannot_work_ends_with_one_line(rig):
    taken = await rig.server()
    for flags, word in (
        (["--port", taken.port], "already in use"),
        (["--inline", json.dumps([{"name": "a"}])], "url"),
    ):
        done = pillion("proxy", "--config", "absent.json", *flags)
        assert done.returncode != 0
        assert word in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_large_calls_to_a_stuck_server_leave_room_for_others(rig):
    stuck, fine = await rig.server(), await rig.server()
    stuck.always["tools/call"] = hang
    agent = await rig.agent(await rig.proxy([stuck.entry("stuck"), fine.entry("fine")]))
    large = {"text": "x" * (9 << 20)}
    agent.tasks += [asyncio.create_task(agent.call("stuck__echo", large)) for _ in range(2)]
    await eventually(lambda: len(stuck.got("tools/call")) == 2)
    assert "24 MiB" in failure_of(await agent.call("stuck__echo", large))
    assert succeeded(await agent.call("fine__echo", large))


async def test_endless_trailers_end_the_connection_on_the_admin_port(rig):
    proxy = await rig.proxy([])
    _, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(b"POST /healthz HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            writer.write(b"X-Trailer: %b\r\n" % (b"x" * 60_000))
            await writer.drain()
    writer.close()
    assert (await proxy.metrics())["pillion_proxy_config_valid"] == 1


@pytest.mark.long
async def test_peers_that_stall_are_dropped(rig):
    server, proxy, agent = await rig.path()

    async def large(call):
        return text("x" * (15 << 20))

    server.next["tools/call"].append(large)
    halves = [await raw_connection(proxy, head) for head in (b"", b"Content-Length: 9\r\n\r\n{")]
    async with agent.post(GOOD) as unread:
        for reader, writer in halves:
            assert await reader.read() == b""
            writer.close()
        # SIGTERM waits for answers to leave, so this ends only once the reader has been dropped.
        proxy.popen.terminate()
        assert await asyncio.to_thread(proxy.popen.wait) == 0
        with pytest.raises(aiohttp.ClientPayloadError):
            await unread.read()


@pytest.mark.parametrize(
    "odd", [{"error": "boom"}, {"result": "text"}, {"id": None, "error": {"code": -32700}}]
)
async def test_an_odd_answer_on_a_shared_stream_ends_its_call(rig, odd):
    server, _, agent = await rig.path("sse")

    async def answer(call):
        return {"jsonrpc": "2.0", "id": call.message["id"], **odd}

    server.next["tools/call"].append(answer)
    assert not succeeded(await agent.call("one__echo"))
    assert succeeded(await agent.call("one__echo"))


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_the_plain_routes_count_towards_the_bytes_in_flight(rig):
    stuck = await rig.server()
    stuck.always["tools/call"] = hang
    proxy = await rig.proxy([stuck.entry(name) for name in "abc"])
    agent = await rig.agent(proxy)

    async def call(server):
        body = {"name": f"{server}__echo", "arguments": {"text": "x" * (14 << 20)}}
        async with rig.http.post(f"{proxy.url}/mcp/tools/call", json=body) as response:
            return response.status, await response.text()

    agent.tasks += [asyncio.create_task(call(name)) for name in "ab"]
    await eventually(lambda: len(stuck.got("tools/call")) == 2)
    status, message = await call("c")
    assert (status, "40 MiB" in message) == (429, True)
