import json
import os
import pty
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from pillion_runtime.samples import app, background
from tests.cli.invoking import invoke
from tests.support.processes import PILLION, ROOT, is_listening, pillion
from tests.support.waiting import wait_until

EXAMPLE = ROOT / "examples/local"
KEY = "example-key"
# Under nohup or `&` the tests inherit ignored signals, and a new session has no terminal yet.
AS_A_SHELL = """
import fcntl, os, signal, sys, termios
for number in signal.SIGINT, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The example's manifest, with its server on a free port."""
    path = tmp_path_factory.mktemp("run") / "servers.yaml"
    with background.serving(app.build("docs", key=lambda: KEY)) as origin:
        text = (EXAMPLE / "servers.yaml").read_text()
        path.write_text(text.replace("http://127.0.0.1:8000", origin))
        yield path


@pytest.fixture
def start(servers):
    """Starts a shell script that prints the proxy's URL first. Returns the run and that port."""
    runs = []

    def start(script, stdin=subprocess.PIPE):
        command = [sys.executable, "-c", AS_A_SHELL, *PILLION, "run", "-f", servers]
        command += ["--", "sh", "-c", script]
        options = {"stdin": stdin, "start_new_session": True}
        runs.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
        return runs[-1], urlsplit(runs[-1].stdout.readline()).port

    yield start
    for run in runs:
        run.kill()
        run.communicate()


def test_the_example_calls_a_tool_that_wants_a_key(servers):
    done = pillion("run", "-f", servers, "--", sys.executable, EXAMPLE / "agent.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[-1] == "docs results for sidecars"


def test_the_command_gets_the_variables_and_nothing_that_holds_the_key(servers, tmp_path):
    # A module of the user's must not stand in for one of the proxy's.
    (tmp_path / "aiohttp.py").write_text("raise SystemExit(9)")
    (tmp_path / "tmp").mkdir()
    program = (
        "import json, os, sys; print(json.dumps([dict(os.environ), os.listdir('/dev/fd'), "
        "os.listdir(os.environ['TMPDIR']), sys.stdin.read(), sys.argv[1:]])); sys.exit(42)"
    )
    run = sys.executable, "-Pm", "pillion_cli", "run", "-f", servers, "--servers= docs,"
    own = {"TMPDIR": str(tmp_path / "tmp"), "http_proxy": "http://127.0.0.1:9", "no_proxy": "corp"}
    done = subprocess.run(
        [*run, sys.executable, "-c", program, "-f", "--help"],
        env={**own, "LC_ALL": "C.UTF-8"},
        cwd=tmp_path,
        input="typed",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 42, done.stderr
    variables, descriptors, files, typed, arguments = json.loads(done.stdout)
    url = variables.pop("AGENT_MCP_URL")
    entry = {"name": "docs", "url": url.replace("/mcp", "/servers/docs/sse")}
    assert json.loads(variables.pop("AGENT_MCP_SERVERS")) == [entry]
    assert variables["NO_PROXY"] == variables["no_proxy"] == "corp,127.0.0.1,localhost"
    assert KEY not in done.stdout
    # The fourth is the listing's own.
    assert (sorted(descriptors), files) == (["0", "1", "2", "3"], [])
    assert (typed, arguments) == ("typed", ["-f", "--help"])
    assert not is_listening(urlsplit(url).port)


def test_two_runs_at_once_pass_signals_on_and_stop_their_proxies(start):
    trapping, one = start("trap 'exit 7' TERM; echo $AGENT_MCP_URL; while sleep 0.05; do :; done")
    plain, two = start("echo $AGENT_MCP_URL; exec cat")
    assert one != two and is_listening(one) and is_listening(two)
    trapping.terminate()
    plain.send_signal(signal.SIGHUP)
    assert (trapping.wait(), plain.wait()) == (7, 128 + signal.SIGHUP)
    assert not is_listening(one) and not is_listening(two)


def test_ctrl_c_reaches_the_command_once_and_leaves_it_the_proxy(start):
    keyboard, terminal = pty.openpty()
    script = (
        "trap 'echo interrupted' INT; trap 'echo done; trap - INT; kill -INT $$' USR1; "
        "echo $AGENT_MCP_URL; while :; do sleep 0.05; done"
    )
    run, port = start(script, stdin=terminal)
    os.write(keyboard, b"\x03")
    assert run.stdout.readline() == "interrupted\n"
    assert is_listening(port)
    run.send_signal(signal.SIGUSR1)
    assert run.stdout.read() == "done\n"
    assert run.wait() == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)


def test_the_proxy_does_not_outlive_a_run_that_is_killed(start):
    run, port = start("echo $AGENT_MCP_URL; exec cat")
    run.kill()
    wait_until(lambda: not is_listening(port), "the proxy to end")


def test_a_command_that_does_not_exist_gives_the_shells_status(servers):
    done = pillion("run", "-f", servers, "--", "no-such-program")
    assert done.returncode == 127
    assert done.stderr == "Error: cannot run 'no-such-program': No such file or directory\n"


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--servers=doc", "no MCPServer 'doc' (they have: docs)"), ("--agent=a", "no Agent 'a'")],
)
def test_a_selection_that_names_nothing_stops_before_the_command(servers, tmp_path, flag, message):
    result = invoke("run", "-f", servers, flag, "--", "touch", tmp_path / "ran")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "ran").exists()


def test_a_second_file_without_its_own_flag_is_not_taken_for_the_command(servers):
    result = invoke("run", "-f", servers, "agents.yaml", "--", "true")
    assert result.exit_code == 2
    assert "'agents.yaml' needs its own -f" in result.stderr
