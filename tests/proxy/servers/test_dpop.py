"""When a sidecar repeats a request for a DPoP nonce, and who pays for DPoP."""

import json
import subprocess
import sys

import jwt
import pytest
from aiohttp import web

from pillion_core.client.http import dpop
from tests.proxy.agents import succeeded
from tests.support.scripted import status, text, tool

WRITE = tool("push", annotations={"readOnlyHint": False})
BOUND = {"bearer": "the-bound-token", "dpopKey": dpop.new_key()}


def asks_for(nonce):
    return {"WWW-Authenticate": 'DPoP error="use_dpop_nonce"', "DPoP-Nonce": nonce}


def nonces(server):
    proofs = [call.http.headers["DPoP"] for call in server.got("tools/call")]
    server.calls.clear()
    return [jwt.decode(proof, options={"verify_signature": False}).get("nonce") for proof in proofs]


@pytest.mark.parametrize("era", ["legacy", pytest.param("sse", marks=pytest.mark.long)])
async def test_a_write_is_sent_again_only_if_it_was_turned_away_for_its_nonce(rig, era):
    server, _, agent = await rig.path(era, offers=[WRITE], **BOUND)
    steps = server.next["tools/call"]

    steps += [status(401, **asks_for("a")), status(401, **asks_for("b"))]
    assert succeeded(await agent.call("one__push"))
    assert nonces(server) == [None, "a", "b"]

    steps.append(status(500, **asks_for("c")))
    assert not succeeded(await agent.call("one__push"))
    assert nonces(server) == ["b"]

    async def ran_and_asked(call):
        return web.json_response(call.answer(text("done")), status=401, headers=asks_for("d"))

    steps.append(ran_and_asked)
    assert "both answered the call" in json.dumps(await agent.call("one__push"))
    assert nonces(server) == ["c"]


@pytest.mark.long
async def test_a_server_that_refuses_every_nonce_is_not_asked_for_ever(rig):
    server, _, agent = await rig.path(offers=[WRITE], **BOUND)
    server.next["tools/call"] += [status(401, **asks_for(f"n{count}")) for count in range(9)]
    assert not succeeded(await agent.call("one__push"))
    assert len(nonces(server)) == 1 + dpop.MAX_REPEATS


def test_the_sidecar_loads_no_cryptography_until_a_server_needs_it():
    code = "import sys, pillion_runtime.proxy.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pillion_core.client.http.origin" in loaded
    assert not {"jwt", "cryptography", "pillion_core.client.http.dpop"} & set(loaded)
