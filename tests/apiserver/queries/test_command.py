"""`pillion query` on a cluster."""

import json
import signal
import subprocess

import pytest

from tests.support.processes import PILLION, pillion
from tests.support.waiting import wait_until


@pytest.fixture
def start(team):
    started = []

    def start(*arguments, **options):
        command = [*PILLION, "query", "-n", team.name, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, **pipes, **options))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        each.communicate()


def read_until(command, text):
    assert any(text in line for line in command.stderr)


def test_it_shows_progress_and_prints_the_answer_alone(executor, start):
    command = start("agent/writer", "Hello, {{.name}}?", "-p", "name=Ada=A")
    lease, plan = executor.take()
    assert plan.input == "Hello, Ada=A?"
    executor.send("progress", lease=lease, step="calling files__read")
    read_until(command, "running: Pod executor runs it: calling files__read")
    executor.settle(lease, content="Hello.\n\x1b[2JBye.")
    assert command.communicate()[0] == "Hello.\n\\x1b[2JBye.\n"
    assert command.returncode == 0


@pytest.mark.long
def test_ctrl_c_cancels(executor, start):
    command = start("agent/writer", "Hello?")
    lease, _ = executor.take()
    command.send_signal(signal.SIGINT)
    assert executor.why_lost(lease) == "The Query was canceled"
    assert f"Canceled query/{lease['query']}" in command.communicate()[1]
    assert command.returncode == 130


@pytest.mark.long
def test_a_query_is_copied_with_new_parameters_or_attached_to(team, executor, start):
    parameters = [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]
    name = team.ask(input="{{.a}} {{.b}}", parameters=parameters)
    attached = start(f"query.ark.mckinsey.com/{name}", "--attach", "-o", "json")
    executor.settle(executor.take()[0], "error", "The model refused.")
    output, errors = attached.communicate()
    assert json.loads(output)["status"]["phase"] == "error"
    assert (attached.returncode, "The model refused." in errors) == (1, True)

    copying = start(f"query/{name}", "-p", "b=3")
    lease, plan = executor.take()
    assert plan.input == "1 3"
    read_until(copying, "running")
    team.kubectl("delete", "query", lease["query"])
    assert "was deleted" in copying.communicate()[1]


@pytest.mark.long
def test_it_says_what_is_missing(team, start):
    refused = pillion("query", "-n", team.name, "agent/writter", "Hello?")
    assert f'Agent "writter" is not in namespace {team.name}' in refused.stderr
    assert team.api.get(team.queries).json()["items"] == []
    read_until(start("tool/read"), "No executor runs tool/read")
    wait_until(lambda: team.api.get(team.queries).json()["items"][0]["spec"]["input"] == "{}")
