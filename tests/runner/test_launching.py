"""The runner as a process, with the real npm and uv, and published servers from a local mirror."""

import json
import os
import re
import sys

import httpx2
import msgspec
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from pillion_core import runner
from pillion_core.runner import Launch
from pillion_runtime.runner.await_server import is_healthy
from tests.support import mirror
from tests.support.processes import Process, require_tool
from tests.support.waiting import eventually, wait_until

TOKEN = "token-5d1e77c0-not-for-logs"
# It is no MCP server: it prints what it was started with, and exits.
TELLING = (sys.executable, "-c", "import os, sys; sys.exit(repr((sys.argv[1:], {**os.environ})))")


@pytest.fixture(scope="module")
def registries():
    with mirror.serving() as origin:
        yield {"NPM_CONFIG_REGISTRY": f"{origin}/npm", "UV_DEFAULT_INDEX": f"{origin}/pypi"}


class Runner(Process):
    def __init__(self, folder, launch, *flags, env=None):
        self.settings, self.socket, self.report = (folder / n for n in ("json", "sock", "report"))
        self.write(launch)
        tools = [os.path.dirname(require_tool(name)) for name in ("npm", "uv")]
        own = {"HOME": str(folder), "PATH": os.pathsep.join([*tools, "/usr/bin", "/bin"])}
        files = [
            f"--settings={self.settings}",
            f"--socket={self.socket}",
            f"--report={self.report}",
        ]
        command = ["env", "-i", *(f"{name}={value}" for name, value in (own | (env or {})).items())]
        super().__init__(*command, sys.executable, "-I", "-m", runner.MODULE, *files, *flags)

    def write(self, launch):
        new = self.settings.with_suffix(".new")
        new.write_bytes(msgspec.json.encode(launch))
        new.replace(self.settings)

    def wait_healthy(self):
        def is_up():
            assert self.popen.poll() is None, self.output
            return is_healthy(str(self.socket))

        wait_until(is_up, "the server", timeout=110)

    def failure(self):
        return self.popen.wait(110), self.report.read_text()

    async def call(self, tool, **arguments):
        transport = httpx2.AsyncHTTPTransport(uds=str(self.socket))
        async with (
            httpx2.AsyncClient(transport=transport, timeout=60) as http,
            Client(streamable_http_client("http://localhost/mcp", http_client=http)) as client,
        ):
            return (await client.call_tool(tool, arguments)).content[0].text

    def __exit__(self, *error):
        self.popen.terminate()
        self.popen.wait(30)
        super().__exit__(*error)


@pytest.mark.long
async def test_an_npm_server_gets_its_own_variables_and_none_of_pillions(tmp_path, registries):
    launch = Launch(npm=mirror.EVERYTHING, env={"TOKEN": TOKEN})
    withheld = {"PILLION_POD_IP": "x", "KUBERNETES_SERVICE_HOST": "x"}
    with Runner(tmp_path, launch, env=registries | withheld) as started:
        started.wait_healthy()
        seen = json.loads(await started.call("get-env"))
        # Only the value that the server was given is taken out of its answers.
        assert seen["TOKEN"] == "[redacted]"
        assert registries.keys() <= seen.keys()
        assert not withheld.keys() & seen.keys()


@pytest.mark.long
async def test_changed_settings_start_the_server_again_and_the_process_stays(tmp_path, registries):
    command = (str(mirror.NPM_FOLDER / "node_modules/.bin/mcp-server-everything"),)
    with Runner(tmp_path, Launch(command=command, env={"MODE": "first"})) as started:
        started.wait_healthy()
        started.write(Launch(command=command, env={"MODE": "second"}))
        await eventually(lambda: started.output.count("the server is ready") == 2, "a new start")
        assert json.loads(await started.call("get-env"))["MODE"] == "second"
        started.popen.terminate()
        assert started.popen.wait(30) == 0


@pytest.mark.long
async def test_a_pypi_server_is_installed_with_the_further_packages_it_names(tmp_path, registries):
    command = (f"--with={mirror.TIME}", "mcp-server-time")
    launch = Launch(pypi=mirror.GIT, command=command, args=("--local-timezone=UTC",))
    with Runner(tmp_path, launch, env=registries) as started:
        started.wait_healthy()
        assert "Asia/Tokyo" in await started.call("get_current_time", timezone="Asia/Tokyo")


@pytest.mark.parametrize(
    ("launch", "said"),
    [
        (Launch(npm="absent-server"), "Cannot install absent-server. npm said:.*404"),
        (Launch(npm="@modelcontextprotocol/server-memory@0.0.1"), "No matching version"),
        (Launch(pypi="absent-server"), "Cannot install absent-server. uv said:.*not found"),
        (Launch(npm="ms"), r"which program of ms .*\(it has: none\); name one in command"),
        (Launch(pypi="typing-extensions"), r"\(it has: none\); name one in command"),
    ],
)
@pytest.mark.long
def test_a_package_that_cannot_be_used_is_reported_with_the_cause(
    tmp_path, registries, launch, said
):
    with Runner(tmp_path, launch, env=registries) as started:
        status, report = started.failure()
    assert status == runner.INSTALL_FAILED
    assert re.search(said, " ".join(report.split())), report


@pytest.mark.parametrize("source", [{"npm": "absent-server"}, {"pypi": "absent-server"}])
def test_a_registrys_credential_is_in_no_report(tmp_path, registries, source):
    keyed = {name: url.replace("//", f"//user:{TOKEN}@") for name, url in registries.items()}
    with Runner(tmp_path, Launch(**source), env=keyed) as started:
        assert TOKEN not in started.failure()[1] + started.output


def test_a_server_that_exits_is_reported_without_its_credential(tmp_path):
    launch = Launch(command=TELLING, args=("a b",), env={"TOKEN": TOKEN}, secret_names=("TOKEN",))
    with Runner(tmp_path, launch, env={"PILLION_BRIDGE_KEY": "bridge-key"}) as started:
        status, report = started.failure()
        assert status == 1
        assert "exited with status 1" in report
        assert "['a b']" in report
        assert "'TOKEN': '[redacted]'" in report
        assert "PILLION_BRIDGE_KEY" not in report
        assert TOKEN not in started.output


def test_a_service_starts_only_with_the_settings_that_its_pod_was_made_for(tmp_path):
    stale, wanted = (Launch(command=TELLING, args=(word,)) for word in ("stale", "wanted"))
    flag = f"--revision={runner.revision('key', msgspec.json.encode(wanted))}"
    with Runner(tmp_path, stale, flag, env={"PILLION_BRIDGE_KEY": "key"}) as started:
        wait_until(lambda: "waiting for" in started.output, "the runner to read the stale file")
        started.write(wanted)
        assert "['wanted']" in started.failure()[1]


def test_settings_of_a_later_release_are_refused_and_not_partly_followed(tmp_path):
    with Runner(tmp_path, {"command": TELLING, "sandbox": True}) as started:
        status, report = started.failure()
    assert status == 1
    assert "unknown field `sandbox`" in report
    assert "newer runner" in report
