"""Every kind of official client with every kind of official server, on the aggregate endpoint."""

import asyncio
import sys
import uuid

import mcp_types as types
import pytest
from mcp import MCPError

from tests.interop import clients, sdk_servers
from tests.interop.clients import answering, connect, heard, text, watching
from tests.interop.eras import LEGACY, MODERN
from tests.interop.ready import ready_proxy
from tests.support.processes import ROOT, Process, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


def pairs(applies=lambda client, server: True, *, always=False):
    """Runs a test for each pair. Pairs with a revision before 2025-11-25 are `long` by default."""
    cases = [
        pytest.param(
            client,
            server,
            id=f"{client.name} to {server.name}",
            marks=[] if always or min(client.revision, server.revision) >= LEGACY else [LONG],
        )
        for client in clients.KINDS
        for server in sdk_servers.KINDS
        if applies(client, server)
    ]
    return pytest.mark.parametrize(("kind", "server"), cases)


LONG = pytest.mark.long


def streams(client, server):
    return not server.json_replies


def has_session(client, server):
    return not server.stateless


def can_ask(client, server):
    return server.revision == MODERN or not (server.json_replies or server.stateless)


@pytest.fixture(scope="module")
def proxy():
    port = free_port()
    servers = [
        {"name": kind.name, "url": kind.url(port), "transport": kind.transport}
        for kind in sdk_servers.KINDS
    ]
    with (
        Process(sys.executable, "-m", sdk_servers.__name__, port, port=port, cwd=ROOT),
        ready_proxy(servers) as proxy,
    ):
        yield proxy


@pytest.fixture
def key():
    return uuid.uuid4().hex


async def call(client, server, tool, **arguments):
    return await client.call_tool(f"{server.name}__{tool}", arguments)


async def wait_for_signal(client, server, signal):
    async def has_happened():
        return text(await call(client, server, "has_happened", signal=signal)) == "true"

    await eventually(has_happened, signal)


async def test_each_servers_revision_and_transport_are_detected(proxy):
    servers = (await proxy.status())["servers"]
    found = {each["name"]: (each["protocolVersion"], each["transport"]) for each in servers}
    assert found == {kind.name: (kind.revision, kind.transport) for kind in sdk_servers.KINDS}


@pairs(always=True)
async def test_tools(proxy, kind, server):
    async with connect(kind, proxy.url) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        added = await call(client, server, "add", a=2**70, b=1)
        failed = await call(client, server, "fail")
        routed = await call(client, server, "route", owner=" Zoë ")

    tool = tools[f"{server.name}__add"]
    assert tool.description == "Adds two numbers."
    assert tool.input_schema["required"] == ["a", "b"]
    assert tool.annotations.read_only_hint
    assert added.structured_content == {"total": 2**70 + 1, "server": server.name}
    assert failed.is_error
    assert "out of paper" in failed.content[0].text
    assert text(routed) == " Zoë "


@pairs(lambda client, server: server.name in ("modern", "legacy"), always=True)
async def test_content_that_the_clients_revision_lacks_becomes_text(proxy, kind, server):
    async with connect(kind, proxy.url) as client:
        audio, link = (await call(client, server, "media")).content

    assert audio.type == ("audio" if kind.revision >= "2025-03-26" else "text")
    assert link.type == ("resource_link" if kind.revision >= "2025-06-18" else "text")
    assert f"{server.name}://docs/readme" in link.model_dump_json()


@pairs()
async def test_prompts_resources_and_completion(proxy, kind, server):
    name = server.name
    greet, readme, pages = f"{name}__greet", f"{name}://docs/readme", f"{name}://pages/{{number}}"
    async with connect(kind, proxy.url) as client:
        assert greet in [each.name for each in (await client.list_prompts()).prompts]
        prompt = await client.get_prompt(greet, {"person": "you"})
        assert prompt.messages[0].content.text == f"{name} greets you"

        assert readme in [each.uri for each in (await client.list_resources()).resources]
        assert (await client.read_resource(readme)).contents[0].text == f"readme of {name}"

        templates = (await client.list_resource_templates()).resource_templates
        assert pages in [each.uri_template for each in templates]
        page = await client.read_resource(f"{name}://pages/7")
        assert page.contents[0].text == f"page 7 of {name}"

        for reference, argument, own_name in [
            (types.PromptReference(name=greet), "person", "greet"),
            (types.ResourceTemplateReference(uri=pages), "number", pages),
        ]:
            result = await client.complete(reference, {"name": argument, "value": "4"})
            assert result.completion.values == [f"{name} {own_name} 4"]


@pytest.mark.parametrize("kind", clients.KINDS, ids=lambda kind: kind.name)
async def test_what_no_server_has_gets_the_error_of_the_clients_era(proxy, kind):
    async with connect(kind, proxy.url) as client:
        with pytest.raises(MCPError) as resource:
            await client.read_resource("nowhere://docs/readme")
        with pytest.raises(MCPError) as prompt:
            await client.get_prompt("greet")

    assert resource.value.code == (-32602 if kind.revision == MODERN else -32002)
    assert prompt.value.code == -32602


@pairs(streams)
async def test_logs_reach_the_caller_alone_at_its_level(proxy, kind, server, key):
    async with (
        connect(kind, proxy.url, log_level="info") as client,
        connect(kind, proxy.url, log_level="debug") as other,
    ):
        if kind.revision != MODERN:
            await client.set_logging_level("info")
            await other.set_logging_level("debug")
        await call(client, server, "chatter", text=key)
        await call(other, server, "chatter", text="other")
        await eventually(lambda: heard(client, "message") and len(heard(other, "message")) >= 2)

    assert [log.data for log in heard(client, "message")] == [f"loud {key}"]
    assert [log.data for log in heard(other, "message")] == ["quiet other", "loud other"]


@pairs(lambda client, server: client.revision == MODERN and streams(client, server))
async def test_a_modern_client_gets_no_logs_unasked(proxy, kind, server):
    async with connect(kind, proxy.url) as client:
        assert text(await call(client, server, "chatter", text="x")) == "said"
    assert heard(client, "message") == []


@pairs(streams)
async def test_progress_reaches_its_own_client_while_the_call_runs(proxy, kind, server, key):
    # Fresh clients choose the same request ids and progress tokens.
    async def hold(client, key):
        reports = []

        async def report(*progress):
            reports.append(progress)

        name = f"{server.name}__hold"
        task = asyncio.create_task(client.call_tool(name, {"key": key}, progress_callback=report))
        await eventually(lambda: reports, "progress")
        return task, reports

    async with connect(kind, proxy.url) as one, connect(kind, proxy.url) as two:
        held = {each: await hold(client, each) for client, each in [(one, key), (two, key + "2")]}
        for each, (task, reports) in held.items():
            await call(one, server, "release", key=each)
            assert text(await task) == each
            assert reports == [(1, 2, each)]


@pairs(has_session)
async def test_cancelling_stops_that_call_alone_on_the_server(proxy, kind, server, key):
    async with connect(kind, proxy.url) as one, connect(kind, proxy.url) as two:
        doomed = asyncio.create_task(call(one, server, "hold", key=key))
        spared = asyncio.create_task(call(two, server, "hold", key=key + "2"))
        await wait_for_signal(one, server, f"started {key}")
        await wait_for_signal(two, server, f"started {key}2")

        doomed.cancel()

        await wait_for_signal(one, server, f"cancelled {key}")
        await call(one, server, "release", key=key + "2")
        assert text(await spared) == key + "2"


@pairs(has_session)
async def test_list_changes_are_announced(proxy, kind, server, key):
    extra = f"extra{key[:8]}"
    async with connect(kind, proxy.url) as client, watching(client):
        await client.list_tools()
        await client.list_prompts()
        await client.list_resources()

        # Nothing tells a legacy client that its notice stream is open, so repeat the change.
        async def announced():
            await call(client, server, "offer", name=f"{extra}-{uuid.uuid4().hex[:4]}")
            return all(
                heard(client, f"{k}/list_changed") for k in ("tools", "prompts", "resources")
            )

        async def listed():
            lists = [await client.list_tools(), await client.list_prompts()]
            return all(
                extra in each.model_dump_json() for each in [*lists, await client.list_resources()]
            )

        await eventually(announced, "three notices", interval=0.1)
        await eventually(listed, "the new entries")


@pairs(has_session)
async def test_resource_updates_reach_subscribers_alone(proxy, kind, server, key):
    first, second = (f"{server.name}://pages/{key}{n}" for n in (1, 2))

    async def update(client, uri):
        async def arrived():
            await call(client, server, "touch", uri=uri)
            return heard(client, "resources/updated")

        await eventually(arrived, f"an update of {uri}")

    async with connect(kind, proxy.url) as one, connect(kind, proxy.url) as two:
        async with watching(one, first), watching(two, second):
            await update(one, first)
            await update(two, second)
        assert {each.uri for each in heard(one, "resources/updated")} == {first}
        assert {each.uri for each in heard(two, "resources/updated")} == {second}


@pairs(has_session)
async def test_a_subscription_outlives_another_clients(proxy, kind, server, key):
    uri = f"{server.name}://pages/{key}"
    async with connect(kind, proxy.url) as stays, watching(stays, uri):
        async with connect(kind, proxy.url) as leaves, watching(leaves, uri):
            pass

        async def arrived():
            await call(stays, server, "touch", uri=uri)
            return heard(stays, "resources/updated")

        assert (await eventually(arrived, "an update"))[0].uri == uri


@pairs(can_ask)
async def test_a_servers_requests_reach_the_client_that_called(proxy, kind, server):
    both_asked = asyncio.Barrier(2)
    async with (
        connect(kind, proxy.url, **answering("one", both_asked)) as one,
        connect(kind, proxy.url, **answering("two", both_asked)) as two,
    ):
        has_elicitation = min(kind.revision, server.revision) >= "2025-06-18"
        for tool in ("elicit", "sample") if has_elicitation else ("sample",):
            results = await asyncio.gather(
                call(one, server, tool, topic="tea"), call(two, server, tool, topic="coffee")
            )
            assert [text(each) for each in results] == ["tea by one", "coffee by two"]
        results = await asyncio.gather(call(one, server, "roots"), call(two, server, "roots"))
        assert [text(each) for each in results] == ["root of one", "root of two"]


@pairs(lambda client, server: server.name in ("modern", "legacy", "legacy-sse"))
async def test_a_request_that_cannot_be_answered_fails_the_call(proxy, kind, server):
    async with connect(kind, proxy.url) as client:
        try:
            outcome = await call(client, server, "elicit", topic="tea")
            assert outcome.is_error
            message = outcome.content[0].text
        except MCPError as error:
            message = error.message
    assert "elicitation" in message.lower()
