"""The benchmark's figures count only if it notices a wrong reply."""

import json

import pytest
from aiohttp import test_utils, web

from benchmarks.client import CallFailed, WrongReply, connect
from benchmarks.protocol import expected_text

RIGHT = expected_text(7, 100)


def answer(text=RIGHT, request_id=1, **fields):
    result = {"content": [{"type": "text", "text": text}], **fields}
    return f"data: {json.dumps({'jsonrpc': '2.0', 'id': request_id, 'result': result})}\n\n"


async def outcome(body):
    async def reply(_):
        return web.Response(text=body, content_type="text/event-stream")

    async with (
        test_utils.RawTestServer(reply) as server,
        connect(str(server.make_url("/")), "modern") as client,
    ):
        try:
            return await client.call("read", 7, 100)
        except (CallFailed, WrongReply) as error:
            return type(error)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(answer(), None, id="right"),
        pytest.param("", WrongReply, id="none"),
        pytest.param(answer() * 2, WrongReply, id="two"),
        pytest.param(answer(request_id=2), WrongReply, id="another id"),
        pytest.param(answer(expected_text(8, 100)), WrongReply, id="another call's result"),
        pytest.param(answer(RIGHT[:-1]), WrongReply, id="cut short"),
        pytest.param(answer(isError=True), CallFailed, id="tool error"),
    ],
)
async def test_a_reply_is_judged(body, expected):
    assert await outcome(body) is expected
