"""What an agent sees of a stdio server, with the sidecar in front of the bridge."""

import asyncio
import contextlib
import json

import mcp
import pytest
from mcp import MCPError

from pillion_runtime.proxy.servers.server import REST_SECONDS
from tests.bridge.bridges import published
from tests.interop.clients import Kind, answering, connect, text
from tests.interop.eras import LEGACY
from tests.interop.ready import ready_proxy
from tests.support.waiting import eventually

KEY = "the-key-of-the-bridge"
WITH_KEY = {"PILLION_BRIDGE_KEY": KEY}

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


def proxy_to(bridge):
    headers = {"Authorization": f"Bearer {KEY}"}
    return ready_proxy([{"name": "stdio", "url": bridge.ready().url, "headers": headers}])


async def outcome(client, tool):
    """The text of a result or of an error."""
    try:
        return (await client.call_tool(f"stdio__{tool}")).content[0].text
    except MCPError as error:
        return str(error)


async def test_two_agents_get_a_process_each_for_as_long_as_they_stay(faulty):
    bridge = faulty(habits=["both"], env=WITH_KEY)
    with proxy_to(bridge) as proxy:
        async with contextlib.AsyncExitStack() as stack:
            one, two = [
                await stack.enter_async_context(mcp.Client(f"{proxy.url}/mcp")) for _ in range(2)
            ]
            assert [await outcome(client, "count") for client in (one, one, two)] == ["1", "2", "1"]
            pids = {json.loads(await outcome(client, "pid")) for client in (one, two)}
        await eventually(lambda: pids.isdisjoint(bridge.running()))


async def test_an_agent_learns_of_a_crash_and_can_then_go_on(faulty):
    bridge = faulty(env=WITH_KEY)
    with proxy_to(bridge) as proxy:
        async with mcp.Client(f"{proxy.url}/mcp") as client:
            assert await outcome(client, "count") == "1"
            assert "outcome is unknown" in await outcome(client, "crash")
            assert "lost" in await outcome(client, "count")
            assert await outcome(client, "count") == "1"
    called = [entry["params"]["name"] for entry in bridge.journal("tools/call")]
    assert called == ["count", "crash", "count"]


async def test_a_published_server_can_ask_the_agent(bridge):
    with proxy_to(bridge(published("everything"), env=WITH_KEY)) as proxy:
        async with connect(Kind("legacy", LEGACY), proxy.url, **answering("the agent")) as client:
            await client.list_tools()
            for tool, arguments in (
                ("trigger-sampling-request", {"prompt": "tea"}),
                ("trigger-elicitation-request", {}),
                ("get-roots-list", {}),
            ):
                assert "the agent" in text(await client.call_tool(f"stdio__{tool}", arguments))


@pytest.mark.long
@pytest.mark.timeout(240)
async def test_a_conversation_that_was_left_gives_its_place_to_a_live_one(faulty):
    bridge = faulty("--max-sessions=2", env=WITH_KEY)
    with proxy_to(bridge) as proxy:
        async with mcp.Client(f"{proxy.url}/mcp") as client:

            async def count(conversation):
                meta = {"pillion.dev/session": conversation}
                try:
                    return text(await client.call_tool("stdio__count", meta=meta))
                except MCPError as error:
                    return str(error)

            assert [await count(name) for name in ("left", "paused")] == ["1", "1"]
            assert "the most" in await count("new")
            await asyncio.sleep(REST_SECONDS + 5)
            assert await count("paused") == "2"
            assert await count("new") == "1"
            # The paused one has its stream again, so it keeps its place.
            assert "the most" in await count("newer")
            assert await count("paused") == "3"
