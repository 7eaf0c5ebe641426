"""The last release's own sidecar, given configs that this release renders."""

import asyncio
import os
import re
import subprocess
import sys

import msgspec
import pytest

from pillion_core.config import Identity, ServerConfig, build
from tests.controller.objects import agent, gated, tool
from tests.controller.render import files
from tests.proxy.agents import succeeded
from tests.support.kube.manifests import mcp_server
from tests.support.processes import ROOT, missing

RULES = {"rules": [{"tools": ["one__push"], "require": "false"}]}
GATES = {"approval": [{"tools": ["one__push"]}]}
PUSH = {"type": "mcp", "name": "push"}
GLOB = {"allow": ["one__*"]}


@pytest.fixture(scope="module")
def last_release(tmp_path_factory):
    """The environment in which `pillion` is that release's command."""
    script = (ROOT / "scripts/build-test-images").read_text()
    [commit] = re.findall(r"^previous_release=(\w+)$", script, re.MULTILINE)
    folders, source = ("cli", "core", "runtime"), tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", commit, *folders], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the commit {commit}; run `git fetch --unshallow`")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    env = {"PYTHONPATH": os.pathsep.join(str(source / folder) for folder in folders)}
    where = "import pillion_runtime; print(pillion_runtime.__file__)"
    assert str(source) in subprocess.getoutput(
        f"PYTHONPATH={env['PYTHONPATH']} {sys.executable} -c '{where}'"
    )
    return env


def cases():
    """A server's policy, more manifests, and the tools that are left."""
    plain = agent("a", "echo", "push", "other")
    yield {}, [plain], "one__echo one__push two__echo"
    described = agent("a", "echo", {**PUSH, "description": "Pushes."}, "other")
    yield {}, [described], "one__echo one__push two__echo"
    for policy in (RULES, GATES):
        yield policy, [plain], "two__echo"
    yield {}, [plain, gated(tool("gate", "one", "push"))], "two__echo"
    for policy in (RULES, GATES, {"deny": ["one__push"]}):
        yield {}, [agent("a", "echo", "push", "other", pillion={"tools": policy})], ""
    for entry in (
        {**PUSH, "approval": {"required": True}},
        {**PUSH, "functions": [{"name": "jq", "value": "."}]},
        {**PUSH, "name": "alias", "partial": {"name": "push"}},
    ):
        manifest = agent("a", "echo", "push", entry, "other", pillion={"tools": GLOB})
        yield {}, [manifest], "one__echo two__echo"


async def test_it_withholds_every_restricted_tool_and_serves_the_rest(rig, last_release):
    one, two = await rig.server(tools=("echo", "push")), await rig.server()
    tools = tool("echo", "one", "echo"), tool("push", "one", "push"), tool("other", "two", "echo")
    proxy = await rig.proxy([], "--agent=a", env=last_release)
    for policy, bodies, left in cases():
        servers = (
            mcp_server("one", url=one.url, pillion={"tools": policy}),
            mcp_server("two", url=two.url),
        )
        rendered = await asyncio.to_thread(files.render, *servers, *tools, *bodies)
        config = msgspec.to_builtins(rendered.config)
        await proxy.reconfigure(config["servers"], config["agents"])
        client = await rig.agent(proxy)
        assert await client.names() == left.split(), bodies
        one.calls.clear()
        assert succeeded(await client.call("one__push")) == ("one__push" in left)
        own_route = f"{proxy.url}/servers/one/mcp/tools/call"
        async with rig.http.post(own_route, json={"name": "push"}):
            assert len(one.got("tools/call")) == (2 if "one__push" in left else 0)


async def test_it_withholds_a_server_whose_token_it_could_not_get_or_prove(rig, last_release):
    server = await rig.server()
    entries = [
        ServerConfig("bound", url=server.url, bearer="the-bound-token", dpop_key="1"),
        ServerConfig("own", url=server.url, identity=Identity("perUser")),
        ServerConfig("plain", url=server.url),
    ]
    proxy = await rig.proxy(msgspec.to_builtins(build(entries).servers), env=last_release)
    assert await (await rig.agent(proxy)).names() == ["plain__echo"]
    assert not [call for call in server.calls if "Authorization" in call.http.headers]
