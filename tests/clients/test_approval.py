"""A client with a timeout of its own, set up as docs/approval.md says, waits for a person."""

import asyncio
import os

import pytest

from pillion_runtime.samples import app, background
from tests.clients.test_examples import installed
from tests.support.person import Person
from tests.support.processes import Process, require_tool
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

TYPESCRIPT = """
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const client = new Client({ name: "test", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.AGENT_MCP_URL)));
const onprogress = (notice) => console.log(notice.message);
const { content } = await client.callTool(
  { name: "docs__add_note", arguments: { text: "hello" } },
  { timeout: 9000, onprogress, resetTimeoutOnProgress: true },
);
console.log(content[0].text);
await client.close();
"""


@pytest.mark.long
async def test_progress_keeps_the_typescript_client_waiting_past_its_timeout(tmp_path):
    (tmp_path / "node_modules").symlink_to(installed("node_modules"))
    (tmp_path / "client.mjs").write_text(TYPESCRIPT)
    with background.serving(app.build("docs")) as origin, Person() as person:
        docs = {"name": "docs", "url": f"{origin}/mcp", "tools": {"gates": [{"tools": ["add_*"]}]}}
        with Proxy([docs], person.flag, **person.options) as proxy:
            variables = {"PATH": os.environ["PATH"], "AGENT_MCP_URL": f"{proxy.url}/mcp"}
            with Process(require_tool("node"), tmp_path / "client.mjs", env=variables) as client:
                await eventually(lambda: client.output.count("Waiting for a person") >= 3)
                await person.approve()
                assert await asyncio.to_thread(client.popen.wait) == 0
                assert client.output.endswith("Sending the call\ndocs saved note 1\n")
