import sys

import httpx2
import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import free_port


@pytest.fixture
def sample(spawn):
    def start(*options):
        port = free_port()
        spawn(sys.executable, "-m", "pillion_runtime.samples", "--port", port, *options, port=port)
        return f"http://127.0.0.1:{port}"

    return start


async def test_the_key_and_the_description_follow_their_files(sample, tmp_path):
    key, description = tmp_path / "key", tmp_path / "description"
    key.write_text("one\n")
    url = sample("--name=docs", "--api-key-file", key, "--description-file", description) + "/mcp"
    async with httpx2.AsyncClient(headers={"X-Api-Key": "one"}) as http:
        async with Client(streamable_http_client(url, http_client=http)) as client:
            assert (await client.list_tools()).tools[0].description == "Search docs."
            async with client.listen(tools_list_changed=True) as changes:
                description.write_text("Changed.")
                await anext(changes)
            assert (await client.list_tools()).tools[0].description == "Changed."
        key.write_text("two")
        assert (await http.post(url, json={})).status_code == 401


async def test_notes_are_found_over_sse(sample):
    async with Client(sse_client(sample("--transport=sse") + "/sse")) as client:
        await client.call_tool("add_note", {"text": "Pods restart"})
        result = await client.call_tool("search", {"query": "pods"})
    assert result.content[0].text == "sample results for pods\nPods restart"
