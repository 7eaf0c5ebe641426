"""npm's server-everything, which is built on the TypeScript SDK, on the aggregate endpoint.

Only named tools are called: others fetch a public URL or return the environment.
"""

import os
import subprocess
import sys

import mcp_types as types
import pytest

from tests.interop import clients
from tests.interop.clients import answering, connect, heard, text, watching
from tests.interop.eras import LEGACY, MODERN
from tests.interop.ready import ready_proxy
from tests.interop.tools import node_package, private_network
from tests.support.processes import ROOT, Process, free_port
from tests.support.waiting import eventually

DOCUMENT = "demo://resource/static/document/features.md"
# The last legacy-only release listens on every interface, so this file runs again for it, in a
# network of its own. The variable names the network that it must not be in.
OUTER_NETWORK = os.environ.get("INTEROP_OUTER_NETWORK")

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
every_client = pytest.mark.parametrize("kind", clients.KINDS[:3], ids=lambda kind: kind.name)


def this_network():
    return os.readlink("/proc/self/ns/net")


@pytest.fixture(scope="module", params=["http", "sse"])
def transport(request):
    return request.param


@pytest.fixture(scope="module")
def revision(transport):
    return MODERN if transport == "http" and not OUTER_NETWORK else LEGACY


@pytest.fixture(scope="module")
def proxy(
    transport,
):
    assert not OUTER_NETWORK or this_network() != OUTER_NETWORK
    package = node_package("everything-legacy" if OUTER_NETWORK else "everything")
    mode, path = {"http": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[transport]
    port = free_port()
    server = {"name": "npm", "url": f"http://127.0.0.1:{port}/{path}", "transport": transport}
    with (
        Process(*package, mode, port=port, env={"HOST": "127.0.0.1", "PORT": str(port)}),
        ready_proxy([server]) as proxy,
    ):
        yield proxy


@pytest.mark.long
def test_the_last_legacy_only_release():
    if sys.platform != "linux":
        pytest.skip("needs network namespaces")
    node_package("everything-legacy")
    command = sys.executable, "-m", "pytest", "-q", __file__, "-k", "not legacy_only_release"
    env = {**os.environ, "INTEROP_OUTER_NETWORK": this_network(), "CI": "true"}
    assert subprocess.run([*private_network(), *command], env=env, cwd=ROOT).returncode == 0


async def test_the_revision_is_detected(proxy, revision):
    assert (await proxy.status())["servers"][0]["protocolVersion"] == revision


@every_client
async def test_tools_and_progress(proxy, kind):
    steps = []

    async def report(progress, total, message):
        steps.append((progress, total))

    async with connect(kind, proxy.url) as client:
        assert "npm__echo" in [tool.name for tool in (await client.list_tools()).tools]
        echo = await client.call_tool("npm__echo", {"message": "a\u2028b é"})
        weather = await client.call_tool("npm__get-structured-content", {"location": "Chicago"})
        await client.call_tool(
            "npm__trigger-long-running-operation",
            {"duration": 0.03, "steps": 3},
            progress_callback=report,
        )
        await eventually(lambda: len(steps) == 3, "three steps")

    assert text(echo) == "Echo: a\u2028b é"
    assert "temperature" in weather.structured_content
    assert steps == [(1, 3), (2, 3), (3, 3)]


@every_client
async def test_prompts_resources_and_completion(proxy, kind):
    async with connect(kind, proxy.url) as client:
        prompt = await client.get_prompt("npm__args-prompt", {"city": "Lima"})
        resources = (await client.list_resources()).resources
        document = await client.read_resource(DOCUMENT)
        dynamic = await client.read_resource("demo://resource/dynamic/text/7")
        completed = await client.complete(
            types.PromptReference(name="npm__completable-prompt"),
            {"name": "department", "value": "Eng"},
        )

    assert "Lima" in prompt.messages[0].content.text
    assert DOCUMENT in [resource.uri for resource in resources]
    assert document.contents[0].text.startswith("#")
    assert "Resource 7" in dynamic.contents[0].text
    assert completed.completion.values == ["Engineering"]


@every_client
async def test_resource_updates(proxy, kind):
    trigger = "npm__toggle-subscriber-updates" if OUTER_NETWORK else "npm__trigger-resource-update"
    async with connect(kind, proxy.url) as client, watching(client, DOCUMENT):

        async def arrived():
            await client.call_tool(trigger, {"uri": DOCUMENT})
            return heard(client, "resources/updated")

        assert (await eventually(arrived, "an update"))[0].uri == DOCUMENT


@every_client
async def test_elicitation_sampling_and_roots(proxy, kind):
    async with connect(kind, proxy.url, **answering("me")) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert "npm__trigger-sampling-request" in names
        sampled = await client.call_tool("npm__trigger-sampling-request", {"prompt": "tea"})
        elicited = await client.call_tool("npm__trigger-elicitation-request")
        roots = await client.call_tool("npm__get-roots-list")

    assert "tea by me" in text(sampled)
    assert " by me" in text(elicited)
    assert "root of me" in text(roots)
