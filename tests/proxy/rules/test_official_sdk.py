"""Rules, fixed arguments and filters between the official SDK's client and its server."""

import json

import mcp
import msgspec
import pydantic
import pytest
from mcp.server import MCPServer

from pillion_runtime.samples import background
from tests.cli.invoking import data, invoke
from tests.controller.objects import agent, tool
from tests.controller.render import files
from tests.support.kube.manifests import mcp_server
from tests.support.proxy import Proxy


class Employee(pydantic.BaseModel):
    name: str
    team: str
    salary: int


@pytest.fixture(scope="module")
def url():
    server = MCPServer("hr")

    @server.tool()
    def find(name: str, team: str, limit: int = 1) -> list[Employee]:
        return [Employee(name=name, team=team, salary=98765)] * limit

    @server.tool()
    def dismiss(name: str) -> str:
        return name

    entry = {
        "type": "mcp",
        "name": "find-in-shop",
        "partial": {"name": "find", "parameters": [{"name": "team", "value": "shop"}]},
        "functions": [{"name": "jq", "value": "del(.salary)"}],
    }
    policy = {
        "allow": ["hr__*"],
        "rules": [{"tools": ["hr__find", "hr__fnd"], "require": "args.limit <= 2"}],
        "approval": [{"tools": ["hr__dismiss"]}],
    }
    with background.serving(server.streamable_http_app()) as origin:
        bodies = mcp_server("hr", url=f"{origin}/mcp"), tool("find", "hr", "find")
        rendered = files.render(*bodies, agent("a", entry, pillion={"tools": policy}))
        config = msgspec.to_builtins(rendered.config)
        with Proxy(config["servers"], "--agent=a", agents=config["agents"]) as proxy:
            yield f"{proxy.url}/mcp"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_client_accepts_a_narrowed_tool_and_its_filtered_results(url, mode):
    async with mcp.Client(url, mode=mode) as client:
        listed = {each.name: each for each in (await client.list_tools()).tools}
        assert list(listed["find-in-shop"].input_schema["properties"]) == ["name", "limit"]
        found = await client.call_tool("find-in-shop", {"name": "Ada", "team": "hr", "limit": 2})
        texts = [json.loads(block.text) for block in found.content]
        assert texts == [{"name": "Ada", "team": "shop"}] * 2
        assert "98765" not in found.model_dump_json()
        for limit in (3, "3"):
            refused = await client.call_tool("find-in-shop", {"name": "Ada", "limit": limit})
            assert (refused.is_error, "a rule refused" in refused.content[0].text) == (True, True)


def test_pillion_tools_marks_each_policy_and_warns_of_a_glob_that_binds_nothing(url):
    marks = {"find-in-shop": ["rules", "fixed", "filtered"], "hr__dismiss": ["approval"]}
    assert data("tools", "--url", url)["policy"] == marks
    result = invoke("tools", "--url", url)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "TOOL ARGUMENTS POLICY DESCRIPTION"
    assert any(line.startswith("find-in-shop name [limit] rules,fixed,filtered") for line in lines)
    [warning] = result.stderr.splitlines()
    assert warning.startswith('Warning: "hr__fnd" in the Agent')
