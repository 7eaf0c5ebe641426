"""FastMCP's tasks behind the proxy: the suite's scenarios, and clients with and without them."""

import subprocess
import sys
import tempfile

import pytest

from tests.interop import clients
from tests.interop.clients import answering, connect, text
from tests.interop.ready import ready_proxy
from tests.interop.suite import run_suite
from tests.interop.tools import installed
from tests.support.processes import ROOT, Process, free_port

# The suite always skips this one.
SKIPPED = "tasks-status-notifications"
FASTMCP_CLIENT = """
import asyncio, sys
from fastmcp import Client
from fastmcp_tasks import call_tool_task

async def main():
    async with Client(sys.argv[1]) as client:
        task = await call_tool_task(client, "jobs__slow_compute", {"label": "later"})
        print(task.task_id.partition(".")[0], (await task.result()).data)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def with_fastmcp():
    return {"PYTHONPATH": str(installed("fastmcp"))}


@pytest.fixture(scope="module")
def proxy(with_fastmcp):
    port = free_port()
    command = sys.executable, "-m", "tests.interop.tasks_server", port
    server = {"name": "jobs", "url": f"http://127.0.0.1:{port}/mcp"}
    with (
        tempfile.TemporaryDirectory() as state,
        Process(*command, port=port, env=with_fastmcp, cwd=ROOT),
        ready_proxy([server], env={"XDG_STATE_HOME": state}) as proxy,
    ):
        yield proxy


def test_the_suites_task_scenarios_pass(proxy, tmp_path):
    complaints = run_suite(f"{proxy.url}/servers/jobs/mcp", tmp_path, "--suite", "pending")
    of_tasks = {name: found for name, found in complaints.items() if name.startswith("tasks-")}
    assert len(of_tasks) == 10
    assert {name for name, found in of_tasks.items() if found} == {SKIPPED}, of_tasks


@pytest.mark.parametrize("kind", clients.KINDS[:3], ids=lambda kind: kind.name)
async def test_an_official_client_gets_the_result_of_a_tool_that_must_be_a_task(proxy, kind):
    async with connect(kind, proxy.url, **answering("me")) as client:
        assert text(await client.call_tool("jobs__greet", {"name": "Ann"})) == "Hello, Ann!"
        counted = await client.call_tool("jobs__count_starts", {"label": kind.name})
        assert counted.structured_content == {"result": 1}
        assert text(await client.call_tool("jobs__test_tool_with_task")) == "Hello, Who? by me!"
        assert text(await client.call_tool("jobs__ask_twice")) == "Who? by me, Who? by me"
        assert (await client.call_tool("jobs__failing_job")).is_error
        assert text(await client.call_tool("jobs__greet", {"name": "Bob"})) == "Hello, Bob!"


@pytest.mark.long
def test_fastmcps_client_follows_a_task_on_the_aggregate_endpoint(proxy, with_fastmcp):
    command = sys.executable, "-c", FASTMCP_CLIENT, f"{proxy.url}/mcp"
    run = subprocess.run(command, env=with_fastmcp, capture_output=True, text=True)
    assert run.stdout == "jobs computed later\n", run.stderr
