"""Each file of examples/clients, against the real proxy and a server that demands a key."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from pillion_core import conventions, server_list
from tests.agent.model import ScriptedModel
from tests.support.processes import ROOT, Process, free_port, missing, require_tool
from tests.support.proxy import Proxy

EXAMPLES = ROOT / "examples/clients"
INSTALLED = ROOT / ".tools/clients"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
MCP_JSON = (EXAMPLES / "mcp.json").read_text()
INJECTED = server_list.aggregate_url(conventions.PROXY_PORT)
TOOLS = ["docs__add_note", "docs__search", "docs__wait"]
SEARCH = ("docs__search", '{"query": "sidecars"}')
CLIENT_OUTPUT = f"tools: {' '.join(TOOLS)}\nresult: docs results for sidecars\n"


def installed(path):
    return (
        INSTALLED / path
        if (INSTALLED / "installed").exists()
        else missing("tests/clients/install.sh")
    )


@pytest.fixture(scope="module")
def proxy():
    port = free_port()
    sample = ("-m", "pillion_runtime.samples", "--name=docs", f"--port={port}", "--api-key=key")
    docs = {"name": "docs", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Api-Key": "key"}}
    with Process(sys.executable, *sample, port=port), Proxy([docs]) as started:
        yield started


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def run(proxy, model, tmp_path):
    def run(*command):
        variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **NO_TELEMETRY}
        variables |= model.variables() | {"AGENT_MCP_URL": f"{proxy.url}/mcp"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_python_client(run):
    assert run(sys.executable, EXAMPLES / "python_client.py", *SEARCH) == CLIENT_OUTPUT


def test_the_typescript_client(run, tmp_path):
    # Node looks for packages beside the script.
    (tmp_path / "node_modules").symlink_to(installed("node_modules"))
    script = shutil.copy(EXAMPLES / "typescript_client.mts", tmp_path)
    assert run(require_tool("node"), script, *SEARCH) == CLIENT_OUTPUT


@pytest.mark.parametrize(
    ("script", "name"),
    [("openai_agents_sdk.py", "scripted"), ("pydantic_ai_agent.py", "openai-chat:scripted")],
)
@pytest.mark.long
def test_a_framework(script, name, run, model):
    output = run(installed("venv/bin/python"), EXAMPLES / script, name, "sidecars")
    assert "docs results for sidecars" in output
    assert sorted(model.requests[0].tools) == TOOLS


def test_mcp_json_names_the_injected_url():
    assert [server["url"] for server in json.loads(MCP_JSON)["mcpServers"].values()] == [INJECTED]


@pytest.mark.long
def test_a_program_that_reads_mcp_json(run, proxy, tmp_path):
    (tmp_path / "mcp.json").write_text(MCP_JSON.replace(INJECTED, f"{proxy.url}/mcp"))
    program = (
        "import sys; from pydantic_ai import Agent, mcp; "
        "agent = Agent('openai-chat:scripted', toolsets=mcp.load_mcp_toolsets(sys.argv[1])); "
        "print(agent.run_sync('sidecars').output)"
    )
    output = run(installed("venv/bin/python"), "-c", program, tmp_path / "mcp.json")
    assert "docs results for sidecars" in output


def test_the_manual_quotes_the_examples():
    page = (ROOT / "docs/clients.md").read_text().partition("## An image")[0]
    sources = "".join(path.read_text() for path in EXAMPLES.iterdir() if path.is_file())
    quoted = "".join(re.findall(r"```(?:python|ts)\n(.*?)```", page, re.DOTALL)).splitlines()
    assert quoted
    assert [line for line in quoted if line.strip() not in sources] == []
