"""`pillion run` asks the person at its terminal, and nobody else."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from pillion_runtime.samples import app, background
from tests.cli.commands.test_run import AS_A_SHELL
from tests.support.processes import PILLION, pillion
from tests.support.waiting import wait_until

MANIFEST = """
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: docs}
spec:
  address: {value: "URL/mcp"}
  pillion:
    tools:
      approval: [{tools: [add_note]}]
"""
CALLING = """
import json, os, sys, threading, urllib.request

def call(tool, **arguments):
    body = json.dumps({"name": f"docs__{tool}", "arguments": arguments}).encode()
    with urllib.request.urlopen(os.environ["AGENT_MCP_URL"] + "/tools/call", body) as response:
        return json.load(response)["content"][0]["text"]
"""
PROMPT = "Approve add_note on docs? [y, or n and a reason] "


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    path = tmp_path_factory.mktemp("asking") / "servers.yaml"
    with background.serving(app.build("docs")) as origin:
        path.write_text(MANIFEST.replace("URL", origin))
        yield path


class Terminal:
    """A command in the foreground of a new terminal."""

    def __init__(self, *command):
        self.outer, self.inner = pty.openpty()
        self.usual = termios.tcgetattr(self.inner)
        self.screen, self._seen = "", 0
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.inner)
        self.run = subprocess.Popen(
            [sys.executable, "-c", AS_A_SHELL, *command], start_new_session=True, **streams
        )

    def shows(self, text):
        """Waits for the text to appear after the last that was waited for."""

        def appeared():
            while select.select([self.outer], [], [], 0)[0]:
                self.screen += os.read(self.outer, 65536).decode().replace("\r", "")
            return text in self.screen[self._seen :]

        wait_until(appeared, repr(text), timeout=30)
        self._seen = self.screen.index(text, self._seen) + len(text)

    def type(self, text):
        os.write(self.outer, text.encode())

    def close(self):
        print(self.screen)
        self.run.kill()
        self.run.wait()
        os.close(self.outer)
        os.close(self.inner)


@pytest.fixture
def run(servers):
    with contextlib.ExitStack() as stack:

        def run(program, shell=()):
            command = *PILLION, "run", "-f", servers, "--", sys.executable, "-c", CALLING + program
            return stack.enter_context(contextlib.closing(Terminal(*shell, *command)))

        yield run


def test_the_person_decides_and_a_program_that_reads_the_keyboard_misses_nothing_else(run):
    terminal = run("""
heard = []
reading = threading.Thread(target=lambda: heard.append(input()))
reading.start()
print(call("add_note", text="one\\u202e"))
print(call("add_note", text="two"))
print("ready", os.isatty(1))
reading.join()
print("heard", heard, call("search", query="o").splitlines()[1:])
sys.exit(3)
""")
    terminal.shows('Approval needed: add_note on docs\n{\n  "text": "one\\u202e"\n}')
    terminal.shows(PROMPT)
    terminal.type("yes please\r")
    terminal.shows(PROMPT)
    terminal.type("n, wrong notebook\r")
    terminal.shows("Their reason: wrong notebook")
    terminal.shows(PROMPT)
    terminal.type("y\r")
    terminal.shows("ready True")
    terminal.type("for the program\r")
    terminal.shows("heard ['for the program'] ['two']")
    assert terminal.run.wait() == 3
    assert termios.tcgetattr(terminal.inner) == terminal.usual


def test_the_program_has_neither_the_persons_terminal_nor_the_way_to_the_proxy(run, tmp_path):
    written = tmp_path / "written"
    terminal = run(f"""
import stat, time
held = [os.fstat(n) for n in range(64) if os.path.exists(f"/dev/fd/{{n}}")]
print("sockets:", sum(stat.S_ISSOCK(each.st_mode) for each in held), "on", os.ttyname(0), ".")
calling = threading.Thread(target=lambda: print(call("add_note", text="mine")))
calling.start()
while not os.path.exists("{written}.go"):
    time.sleep(0.02)
with open("/dev/tty", "w") as own:
    own.write("y\\nApprove something harmless? ")
open("{written}", "w").close()
""")
    terminal.shows("sockets: 0 on /")
    terminal.shows(PROMPT)
    assert f"{os.ttyname(terminal.inner)} ." not in terminal.screen
    written.with_suffix(".go").touch()
    wait_until(written.exists)
    terminal.type("\r")
    terminal.shows("Denied.")
    assert "harmless" not in terminal.screen.partition("Denied.")[0]
    terminal.shows("They gave no reason.")
    assert "harmless" in terminal.screen


def test_ctrl_c_at_a_question_reaches_the_program_and_approves_nothing(run):
    terminal = run('call("add_note", text="never")')
    terminal.shows(PROMPT)
    terminal.type("\x03")
    terminal.shows("KeyboardInterrupt")
    assert terminal.run.wait() == -signal.SIGINT


def test_ctrl_z_stops_the_job_and_fg_brings_it_back(run):
    shell = "/bin/bash", "-mc", '"$@"; echo "back in the shell"; read; fg >/dev/null', "bash"
    terminal = run('print("got", input("say: "))', shell)
    terminal.shows("say: ")
    terminal.type("\x1a")
    terminal.shows("back in the shell")
    terminal.type("\nagain\n")
    terminal.shows("got again")


def test_with_no_terminal_a_gated_call_is_refused_whatever_the_input_says(servers):
    call = *PILLION, "call", "docs__add_note", '{"text": "piped"}'
    done = pillion("run", "-f", servers, "--", *call, input="y\n", start_new_session=True)
    assert done.returncode == 1
    assert "Warning: calls that need approval will be refused" in done.stderr
    assert "was not sent: there is nobody to ask" in done.stderr
