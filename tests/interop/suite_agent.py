"""`suite_agent REVISION URL`: an agent and its proxy, as the client in the suite's scenarios.

The suite's mock server judges what it receives, so this only has to use all that is on offer.
"""

import asyncio
import contextlib
import json
import os
import sys
from urllib.parse import urlsplit

from mcp import MCPError

from tests.interop import clients
from tests.interop.ready import ready_proxy

EXAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def example_call(tool):
    schema = tool.input_schema
    required = {name: schema["properties"][name] for name in schema.get("required", ())}
    arguments = {name: EXAMPLES.get(each.get("type")) for name, each in required.items()}
    return {"name": tool.name, "arguments": arguments}


async def use_everything(kind, url, context):
    async with clients.connect(kind, url, **clients.answering("agent")) as client:
        tools = (await client.list_tools()).tools
        for call in context.get("toolCalls") or map(example_call, tools):
            with contextlib.suppress(MCPError):
                await client.call_tool(call["name"], call["arguments"])
        if client.server_capabilities.resources:
            for resource in (await client.list_resources()).resources:
                await client.read_resource(resource.uri)
        if client.server_capabilities.prompts:
            for prompt in (await client.list_prompts()).prompts:
                await client.get_prompt(prompt.name)


revision, mock_url = sys.argv[1:]
assert urlsplit(mock_url).hostname in ("localhost", "127.0.0.1")
with ready_proxy([{"name": "mock", "url": mock_url}]) as proxy:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    asyncio.run(
        use_everything(clients.Kind("agent", revision), f"{proxy.url}/servers/mock", context)
    )
