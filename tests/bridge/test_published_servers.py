"""Published stdio servers behind the bridge, used by the official client."""

import json
import subprocess

import mcp
import pytest

from tests.bridge.bridges import published
from tests.interop.clients import Kind, answering, connect, heard, text, watching
from tests.interop.eras import LEGACY, MODERN
from tests.support.processes import require_tool
from tests.support.waiting import eventually

LEGACY_CLIENT = Kind("legacy", LEGACY)

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


async def test_progress_sampling_elicitation_and_roots_pass(bridge):
    served = bridge(published("everything"))
    async with connect(LEGACY_CLIENT, served.origin, **answering("the test")) as client:
        steps = []

        async def on_progress(progress, total, _):
            steps.append((progress, total))

        arguments = {"duration": 0.2, "steps": 2}
        await client.call_tool(
            "trigger-long-running-operation", arguments, progress_callback=on_progress
        )
        assert steps == [(1, 2), (2, 2)]
        sampled = await client.call_tool("trigger-sampling-request", {"prompt": "tea"})
        assert "tea by the test" in text(sampled)
        assert "by the test" in text(await client.call_tool("trigger-elicitation-request"))
        assert "root of the test" in text(await client.call_tool("get-roots-list"))


async def test_a_subscribed_resource_reports_its_updates(bridge):
    served = bridge(published("everything"))
    async with connect(LEGACY_CLIENT, served.origin) as client:
        uri = (await client.list_resources()).resources[0].uri
        async with watching(client, uri):
            await client.call_tool("toggle-subscriber-updates")
            updates = await eventually(lambda: heard(client, "resources/updated"))
        assert updates[0].uri == uri


async def test_the_filesystem_server_reads_and_writes(bridge, tmp_path):
    served = bridge((*published("filesystem"), "."), "--cwd", tmp_path)
    async with mcp.Client(served.url) as client:
        path, content = str(tmp_path / "notes.txt"), "zwei\u2028Zeilen\n🙂" * 50_000
        text(await client.call_tool("write_file", {"path": path, "content": content}))
        assert text(await client.call_tool("read_text_file", {"path": path})) == content


async def test_the_memory_server_gets_its_variable(bridge, tmp_path):
    file = tmp_path / "memory.jsonl"
    served = bridge(published("memory"), "--shared", variables={"MEMORY_FILE_PATH": file})
    async with mcp.Client(served.url) as client:
        entity = {"name": "kettle", "entityType": "thing", "observations": []}
        text(await client.call_tool("create_entities", {"entities": [entity]}))
    assert "kettle" in file.read_text()


@pytest.mark.parametrize(("flags", "version"), [((), LEGACY), (("--shared",), MODERN)])
async def test_a_server_of_both_eras_has_sessions_unless_it_is_shared(bridge, flags, version):
    served = bridge(published("time"), *flags).ready()
    async with mcp.Client(served.url) as client:
        assert client.protocol_version == version
        now = await client.call_tool("get_current_time", {"timezone": "Asia/Tokyo"})
        assert json.loads(text(now))["datetime"].endswith("+09:00")


async def test_the_git_server_sees_its_repository(bridge, tmp_path):
    subprocess.run([require_tool("git"), "init", "--quiet", tmp_path], check=True)
    (tmp_path / "new.txt").touch()
    served = bridge((*published("git"), "--repository", tmp_path)).ready()
    async with mcp.Client(served.url) as client:
        assert "new.txt" in text(await client.call_tool("git_status", {"repo_path": str(tmp_path)}))
