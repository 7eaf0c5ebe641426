"""`pillion run` with published stdio servers, from clients' files and from manifests."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pillion_cli.local import stdio_servers
from pillion_core.errors import PillionError
from pillion_runtime.samples import app, background
from tests.bridge.bridges import is_running, published
from tests.cli.invoking import invoke
from tests.support.processes import PILLION, ROOT, pillion, require_tool
from tests.support.waiting import wait_until

AGENT = """
import asyncio, json, os, sys
from mcp import Client

async def main():
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        calls = json.loads(sys.argv[1]).items()
        results = {call[0]: (await client.call_tool(*call)).content[0].text for call in calls}
    print(json.dumps([tools, results, dict(os.environ)]))

asyncio.run(main())
"""
SERVER = """
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {{name: {name}}}
spec:
  pillion:
    run: {run}
---
"""
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: keys}\nstringData: {token: from-secret}\n"
TOKEN = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}}


def entry(name, *args, **keys):
    command, *rest = map(str, published(name))
    return {"command": command, "args": [*rest, *args], **keys}


def shell(script, **keys):
    return {"command": "sh", "args": ["-c", script], **keys}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            content if isinstance(content, str) else json.dumps({"mcpServers": content})
        )
        return path

    return save


def manifest(name, **run):
    return SERVER.format(name=name, run=json.dumps(run))


def agent(*arguments, calls=None, env=None):
    """Returns the tools that an agent sees, its calls' results, its variables and the stderr."""
    done = pillion(
        "run", *arguments, "--", sys.executable, "-c", AGENT, json.dumps(calls or {}), env=env
    )
    assert done.returncode == 0, done.stderr
    return *json.loads(done.stdout), complaints(done)


def complaints(done):
    """The stderr, without the line that a slow machine adds."""
    return re.sub(r"(?m)^Waiting for .* to start\n", "", done.stderr)


@pytest.mark.long
def test_the_example_runs_through_npx():
    example = ROOT / "examples/stdio"
    folder = Path(published("everything")[-1]).parents[1]
    path = os.pathsep.join([str(Path(require_tool("npx")).parent), os.environ["PATH"]])
    # npx finds the package in the current folder's node_modules, and so needs no registry.
    env = {"EXAMPLE_KEY": "example-key", "PATH": path, "npm_config_offline": "true"}
    arguments = "-f", example / "mcp.json", "--", sys.executable, example / "agent.py"
    done = pillion("run", *arguments, env=env, cwd=folder)
    assert (done.returncode, complaints(done)) == (0, "")
    assert f"agent.py\n{done.stdout}```" in (example / "README.md").read_text()


def test_several_files_give_one_agent_their_tools_and_none_of_their_keys(save):
    note = save("project/notes/today.txt", "buy milk")
    # Neither the bridge nor Pillion's other processes may use a server's Python settings.
    own = {
        "KEY": "${STDIO_KEY}",
        "SAME": "literal",
        "SHARED": "${MODEL_KEY}",
        "PYTHONHOME": "/none",
    }
    with background.serving(app.build("docs", key=lambda: "remote-key")) as origin:
        servers = {
            "Every Thing": entry("everything", env=own, disabledTools=["echo"]),
            "files": entry("filesystem", ".", cwd="notes"),
            "docs": {"url": f"{origin}/mcp", "headers": {"X-Api-Key": "${env:REMOTE_KEY}"}},
            "off": {"command": "false", "env": {"KEY": "${OFF_KEY}"}, "disabled": True},
        }
        codex = f'[mcp_servers.time]\ncommand = "{published("time")[0]}"'
        env = [TOKEN, {"name": "HEADER", "value": "Bearer $(TOKEN)"}]
        yaml = (
            manifest("written", command=list(map(str, published("everything"))), env=env) + SECRET
        )
        files = (
            save("project/.cursor/mcp.json", servers),
            save("a.toml", codex),
            save("a.yaml", yaml),
        )
        keys = {"STDIO_KEY": "k1", "REMOTE_KEY": "remote-key", "OFF_KEY": "k3", "SAME": "literal"}
        tools, results, variables, stderr = agent(
            *(f"--filename={file}" for file in files),
            "--keep-env=MODEL_KEY",
            calls={
                "every-thing__get-env": {},
                "written__get-env": {},
                "files__read_text_file": {"path": str(note)},
                "time__get_current_time": {"timezone": "Asia/Tokyo"},
                "docs__search": {"query": "pods"},
            },
            env=keys | {"MODEL_KEY": "k4", "AGENTS_OWN": "k5"},
        )
    assert stderr == ""
    assert "written__echo" in tools and "every-thing__echo" not in tools
    assert results["files__read_text_file"] == "buy milk"
    assert "+09:00" in results["time__get_current_time"]
    assert results["docs__search"] == "docs results for pods"
    first, second = (json.loads(results[f"{name}__get-env"]) for name in ("every-thing", "written"))
    assert first.keys() - second.keys() == own.keys()
    assert second.keys() - first.keys() == {"TOKEN", "HEADER"}
    assert not first.keys() & {"AGENTS_OWN", "REMOTE_KEY", "PILLION_BRIDGE_KEY"}
    assert not variables.keys() & {*keys, *own, "TOKEN", "PILLION_BRIDGE_KEY"}
    assert (variables["MODEL_KEY"], variables["AGENTS_OWN"]) == ("k4", "k5")


@pytest.mark.long
def test_a_server_that_does_not_start_is_withheld_with_the_cause(save):
    servers = {
        "time": entry("time"),
        "dies": shell('echo "refused $KEY" >&2; exit 3', env={"KEY": "${MY_KEY}"}),
        "absent": {"command": "no-such-program"},
    }
    file = save("mcp.json", servers)
    script = '"$@" tools; exit 5'
    done = pillion(
        "run",
        "-f",
        file,
        "--",
        "sh",
        "-c",
        script,
        "sh",
        *PILLION,
        env={"MY_KEY": "hunter2hunter2"},
    )
    assert done.returncode == 5
    assert "time__get_current_time" in done.stdout
    for line in (
        "dies: refused [redacted]",
        "absent: Error: Cannot run no-such-program",
        f"Warning: {file}: MCPServer dies did not start, so its tools are withheld",
        "Note: the command did not get MY_KEY, which servers use",
    ):
        assert line in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("flag", ["--servers=My Time", "--agent=clock"])
@pytest.mark.long
def test_only_the_chosen_servers_start(save, tmp_path, flag):
    servers = {"My Time": entry("time"), "other": shell(f"touch {tmp_path}/ran")}
    if "servers" in flag:
        servers["broken"] = shell("true", env={"A": "${NOT_SET_ANYWHERE}"})
    objects = """
    apiVersion: v1
    kind: List
    items:
      - apiVersion: ark.mckinsey.com/v1alpha1
        kind: Tool
        metadata: {name: now}
        spec: {type: mcp, mcp: {mcpServerRef: {name: my-time}, toolName: get_current_time}}
      - apiVersion: ark.mckinsey.com/v1alpha1
        kind: Agent
        metadata: {name: clock}
        spec: {tools: [{type: mcp, name: now}]}
    """
    tools, _, _, stderr = agent(
        "-f", save("mcp.json", servers), "-f", save("a.yaml", objects), flag
    )
    assert "my-time__get_current_time" in tools
    assert (stderr, (tmp_path / "ran").exists()) == ("", False)


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.long
def test_no_server_outlives_the_run(save, tmp_path, ending):
    pids = tmp_path / "pids"
    file = save(
        "mcp.json", {"time": shell(f"echo $$ $PPID >> {pids}; exec {published('time')[0]}")}
    )
    command = [*PILLION, "run", "-f", file, "--", "sh", "-c", "echo ready; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"ready\n"
        assert all(map(is_running, pids.read_text().split()[:2]))
        if ending == "kill":
            run.kill()
            wait_until(lambda: not any(map(is_running, pids.read_text().split())), "their end")
    assert not any(map(is_running, pids.read_text().split()))


def test_the_bridge_refuses_a_caller_without_its_key(save, tmp_path):
    script = f"ps -ww -o args= -p $PPID > {tmp_path}/bridge; exec {published('time')[0]}"
    program = (
        "import httpx2, re, sys; port = re.search(r'--port=(\\d+)', open(sys.argv[1]).read())[1]; "
        "print(httpx2.post(f'http://127.0.0.1:{port}/mcp', json={}).status_code)"
    )
    # With one process, the file is whole before the command starts.
    text = manifest("time", command=["sh", "-c", script]).replace(
        "    run:", "    sessions: shared\n    run:"
    )
    done = pillion(
        "run", "-f", save("a.yaml", text), "--", sys.executable, "-c", program, tmp_path / "bridge"
    )
    assert done.stdout == "401\n", done.stderr
    assert "--shared" in (tmp_path / "bridge").read_text().split()


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ({"npm": "notes@1.0.0"}, "npx --yes -- notes@1.0.0 from-secret"),
        ({"pypi": "notes==1.0"}, "uvx --from notes==1.0 notes from-secret"),
        (
            {"image": "notes:1", "command": ["/serve", "-v"]},
            "docker run --interactive --rm --env=TOKEN --env=HOME=/data --entrypoint=/serve "
            "notes:1 -v from-secret",
        ),
    ],
)
def test_a_package_or_an_image_becomes_a_command(save, run, words):
    env = [TOKEN, {"name": "HOME", "value": "/data"}]
    text = manifest("notes", **run, args=["$(TOKEN)"], env=env) + SECRET
    server = stdio_servers.plan([save("a.yaml", text)], None, None, {}).stdio["notes"]
    assert server.words == words.split()
    assert (server.variables["TOKEN"], server.secret_names) == ("from-secret", {"TOKEN"})


def test_two_files_may_hold_one_server_only_if_they_agree(save):
    files = [save(f"{n}.json", {"a": shell(script)}) for n, script in enumerate(["x", "x", "y"])]
    assert list(stdio_servers.plan(files[:2], None, None, {}).stdio) == ["a"]
    with pytest.raises(PillionError, match="differs from"):
        stdio_servers.plan(files, None, None, {})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": shell("true", env={"A": "${NOT_SET_ANYWHERE}"})}, '"NOT_SET_ANYWHERE" is not set'),
        ({"a": shell("true", cwd="no-such-folder")}, 'server "a": its cwd is not a folder'),
        (dict.fromkeys(range(51), shell("true")), "the limit is 50; choose some with --servers"),
        (manifest("a", npm="a", env=[TOKEN]), 'MCPServer a: pillion.run.env TOKEN: Secret "keys"'),
        (manifest("a", npm="a", pypi="a"), "set one of npm, pypi and image"),
    ],
    ids=range(5),
)
def test_a_fault_in_the_files_stops_before_the_command(save, tmp_path, content, message):
    result = invoke("run", "-f", save("file", content), "--", "touch", tmp_path / "ran")
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "ran").exists()
