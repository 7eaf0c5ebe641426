"""Finding the protocol era that a server speaks, and serving modern clients."""

import pytest

from tests.bridge.bridges import META, Client, messages
from tests.interop.eras import LEGACY, MODERN
from tests.support.waiting import eventually


@pytest.mark.parametrize("flags", [[], ["--shared"]])
@pytest.mark.parametrize("habit", ["ordinary", "exits-on-probe", "ignores-probe"])
async def test_a_legacy_server_is_served_whatever_a_probe_does_to_it(faulty, connect, flags, habit):
    bridge = faulty(*flags, habits=[habit])
    refusal = await (await connect(bridge, MODERN)).post("server/discover")
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, -32600)
    assert await (await connect(bridge)).call("count") == 1


async def test_a_server_that_refuses_newer_versions_is_offered_older_ones(faulty, connect):
    client = await connect(faulty("--shared", habits=["only-2024"]))
    assert (await client.call("hello"))["protocolVersion"] == "2024-11-05"


@pytest.mark.parametrize("habit", ["ordinary", "exits-on-probe"])
async def test_a_modern_call_never_reaches_a_legacy_server(faulty, connect, habit):
    bridge = faulty(habits=[habit])
    client = await connect(bridge, MODERN)
    for _ in range(2):
        assert (await client.attempt("count")).status_code == 400
    assert len(bridge.journal("server/discover")) == 1
    assert not bridge.journal("tools/call")


@pytest.mark.parametrize(
    ("habit", "flags"), [("modern", []), ("modern", ["--shared"]), ("both", ["--shared"])]
)
async def test_modern_clients_share_one_process(faulty, connect, habit, flags):
    bridge = faulty(*flags, habits=[habit])
    one, two = await connect(bridge, MODERN), await connect(bridge, MODERN)
    assert (await one.post("server/discover")).json()["result"]["supportedVersions"] == [MODERN]
    assert [await one.call("count"), await two.call("count")] == [1, 2]
    assert len(bridge.running()) == 1


@pytest.mark.parametrize("flags", [[], ["--shared"]])
async def test_a_server_of_both_eras_serves_clients_that_know_only_one(faulty, connect, flags):
    bridge = faulty(*flags, habits=["both"])
    for version in (MODERN, LEGACY):
        assert await (await connect(bridge, version)).call("count") == 1


@pytest.mark.parametrize("flags", [[], ["--shared"]])
async def test_a_legacy_client_gets_a_modern_servers_refusal(faulty, http, flags):
    refusal = await Client(http, faulty(*flags, habits=["modern"]).url).initialize()
    assert messages(refusal)[0]["error"]["code"] == -32022


async def test_hanging_up_cancels_a_modern_call(faulty, connect):
    bridge = faulty(habits=["modern"])
    params = {"name": "wait", "arguments": {"path": "/never"}, "_meta": {"progressToken": "t"}}
    async with (await connect(bridge, MODERN)).streaming("tools/call", params) as stream:
        assert (await anext(stream))["params"]["progressToken"] == "t"
    (cancelled,) = await eventually(lambda: bridge.journal("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == bridge.journal("tools/call")[0]["id"]


async def test_a_subscription_bears_its_clients_id_to_its_end(faulty, connect):
    client = await connect(faulty(habits=["modern"]), MODERN)
    wanted = {"notifications": {"toolsListChanged": True}}
    *notices, end = messages(await client.post("subscriptions/listen", wanted, "mine"))
    tags = [each["params"]["_meta"] for each in notices] + [end["result"]["_meta"]]
    assert tags == [{f"{META}subscriptionId": "mine"}] * 3


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
async def test_a_header_that_differs_from_the_body_is_refused(faulty, connect, header):
    bridge = faulty(habits=["modern"])
    client = await connect(bridge, MODERN)
    request = client.request("tools/call", {"name": "count"})
    request["headers"][header] = "other"
    refusal = await client.http.post(**request)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, -32020)
    assert not bridge.journal("tools/call")
