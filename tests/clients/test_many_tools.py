"""The official SDKs, with 527 tools of 70 servers behind the proxy and a result of 5 MB."""

import hashlib
import itertools
import shutil
import subprocess
from pathlib import Path

import pytest
from mcp.server.mcpserver import MCPServer

from pillion_runtime.samples import background
from tests.clients.test_examples import installed
from tests.interop import clients
from tests.support.processes import require_tool
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

MORE = "pillion.dev/result"
LOG = "".join(f"{number:08} étape terminée \U0001f600\r\n" for number in range(160_000))
VERBS = ("create", "delete", "export", "get", "list", "search", "share", "update")
THINGS = ("build", "comment", "file", "invoice", "issue", "message", "page", "ticket", "user")


@pytest.fixture(scope="module")
def runs():
    return []


@pytest.fixture(scope="module")
def proxy(runs):
    server = MCPServer("everything")

    @server.tool()
    def export_log(build: int) -> str:
        """Downloads the whole log of one build."""
        runs.append(build)
        return LOG

    others = [f"{verb}_{thing}" for thing, verb in itertools.product(THINGS, VERBS)]
    for name in others:
        server.add_tool(lambda: "", name, description=f"Lets you {name.replace('_', ' ')}s.")
    dealt = list(itertools.islice(itertools.cycle(others), 526))
    allowed = {f"service-{n}": dealt[n * 526 // 69 : (n + 1) * 526 // 69] for n in range(69)}
    with background.serving(server.streamable_http_app()) as origin:
        entries = [
            {"name": name, "url": f"{origin}/mcp", "tools": {"allow": tools}}
            for name, tools in allowed.items()
        ]
        # It stays listed, so that the SDKs check its results against what they were shown.
        policy = {"allow": ["export_log"], "alwaysListed": ["export_log"]}
        ci = {"name": "ci", "url": f"{origin}/mcp", "tools": policy, "maxCharacters": 200_000}
        with Proxy([*entries, ci], "--tool-search") as started:
            yield started


async def read(client, part):
    pieces = [part.content[0].text]
    while MORE in (part.meta or {}):
        part = await client.call_tool("pillion__read_result", part.meta[MORE])
        pieces.append(part.content[0].text)
    assert max(map(len, pieces)) == 200_000
    return "".join(pieces)


@pytest.mark.parametrize(
    "kind",
    [clients.KINDS[1], pytest.param(clients.KINDS[0], marks=pytest.mark.long)],
    ids=lambda kind: kind.name,
)
async def test_the_python_sdk_finds_calls_and_reads_in_parts(proxy, runs, kind):
    assert len(LOG.encode()) > 5_000_000
    runs.clear()
    async with clients.connect(kind, proxy.url) as client:

        async def has_all():
            whole = await client.list_tools(meta={"pillion.dev/tool-search": "disabled"})
            return sum(not tool.name.startswith("pillion__") for tool in whole.tools) == 527

        await eventually(has_all, "all 527 tools")
        first = await client.list_tools()
        assert len(first.model_dump_json(by_alias=True, exclude_none=True)) < 4000
        found = await client.call_tool(
            "pillion__search_tools", {"query": "download the logs of a build"}
        )
        name = found.structured_content["tools"][0]["name"]
        assert name == "ci__export_log"
        through = {"name": name, "arguments": {"build": 7}}
        assert await read(client, await client.call_tool("pillion__call_tool", through)) == LOG
        assert await read(client, await client.call_tool(name, {"build": 8})) == LOG
    assert runs == [7, 8]


@pytest.mark.long
def test_the_typescript_sdk_finds_calls_and_reads_in_parts(proxy, tmp_path):
    # Node looks for packages beside the script.
    (tmp_path / "node_modules").symlink_to(installed("node_modules"))
    script = shutil.copy(Path(__file__).with_name("many_tools_agent.mts"), tmp_path)
    command = [require_tool("node"), script, f"{proxy.url}/mcp"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.stdout.split() == [hashlib.sha256(LOG.encode()).hexdigest()] * 2, run.stderr
