"""The commands, as a user runs them."""

import json
import signal
import threading

import pytest
from click.testing import CliRunner

from pillion_cli.main import main
from pillion_core import log
from tests.agent.model import fail, search_then_answer
from tests.agent.workers import start_worker
from tests.support.processes import free_port, pillion
from tests.support.waiting import wait_until


def submit(store, *arguments, **options):
    address = store.url.removeprefix("redis://")
    return CliRunner().invoke(
        main, ["agent", "submit", *arguments], env={"TASK_QUEUE_URL": address}, **options
    )


def test_one_task_shows_its_steps_and_prints_its_answer(model, tool_server):
    server = tool_server(search=lambda *_: "two\nlines\x1b[2J")
    servers = json.dumps([{"name": "docs", "url": server.url}])

    done = pillion(
        "agent", "--prompt", "café", env=model.variables() | {"AGENT_MCP_SERVERS": servers}
    )

    assert (done.returncode, done.stdout) == (0, "two\nlines\\x1b[2J\n")
    assert done.stderr.splitlines() == [
        "turn 1: asking scripted, 1 tool",
        '  call docs__search {"query": "café"}',
        "  result docs__search: two\\nlines\\x1b[2J",
        "turn 2: asking scripted, 1 tool",
    ]


def test_missing_variables_get_one_line():
    names = ["AGENT_MODEL", "ANTHROPIC_API_KEY", "AGENT_SYSTEM_PROMPT", "TASK_QUEUE_URL"]
    unset = [*names, "AGENT_PROVIDER", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"]
    done = pillion("agent", env=dict.fromkeys(unset, ""))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(f"{name} is not set" in line for name in names)


def test_a_worker_from_start_to_drain(spawn, model, store):
    store.kill()
    worker = start_worker(spawn, model, store, AGENT_LEASE_SECONDS="2", AGENT_LOG_LEVEL="debug")
    wait_until(lambda: worker.get("/readyz") == (503, "waiting for Redis"))
    assert worker.get("/healthz") == (200, "ok")
    store.start()
    wait_until(lambda: worker.get("/readyz") == (200, "ok"))

    assert submit(store, "hello", "--wait").stdout == "echo hello\n"
    answered = json.loads(submit(store, "-", "--wait", "-o", "json", input="piped").stdout)
    assert (answered["result"], answered["input_tokens"]) == ("echo piped", 10)
    model.script = lambda _: fail(400, "too long")
    failed = submit(store, "hello", "--wait")
    assert failed.exit_code == 1 and "the model's API answered 400: too long" in failed.stderr
    wait_until(lambda: 'attempts_total{outcome="dead"} 1.0' in worker.get("/metrics")[1])
    assert 'pillion_agent_attempts_total{outcome="completed"} 2.0' in worker.get("/metrics")[1]
    assert 'pillion_agent_tokens_total{direction="input"} 20.0' in worker.get("/metrics")[1]

    released = threading.Event()
    model.script = lambda request: released.wait() and search_then_answer(request)
    running = submit(store, "running").stdout.strip()
    wait_until(lambda: model.requests[-1].prompt == "running")
    worker.popen.send_signal(signal.SIGTERM)
    wait_until(lambda: worker.get("/readyz") == (503, "draining"))
    store.add("too late")
    released.set()

    assert worker.popen.wait() == 0
    assert store.results()[-1]["task_id"] == running
    assert store.entries("agent-tasks") == [{"prompt": "too late"}]
    assert all(json.loads(line)["message"] for line in worker.output.splitlines())


def test_submit_gives_up_waiting_and_leaves_the_task(store, tmp_path):
    overrides = tmp_path / "overrides.json"
    overrides.write_text('[{"server": "s", "headers": [{"name": "X-Key", "value": "v"}]}]')
    result = submit(store, "x", "--timeout=0.05", "--stream=mine", f"--overrides={overrides}")
    assert result.exit_code == 1 and 'Is a worker on "mine"?' in result.stderr
    assert store.entries("mine") == [{"prompt": "x", "overrides": overrides.read_text()}]


def test_submit_queues_nothing_that_a_worker_would_refuse(store):
    for arguments, given, reason in [
        ([" "], None, "the prompt is missing or empty"),
        (["x", "--overrides=-"], '{"s": 1}', "expected a JSON array"),
        (["x", "--overrides=-"], "\n", "the overrides file is empty"),
    ]:
        result = submit(store, *arguments, input=given)
        assert result.exit_code == 1 and reason in result.stderr
    assert store.entries("agent-tasks") == []


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("redis://:hunter2@127.0.0.1:{port}", "connecting to 127.0.0.1"),
        ("redis://user:hunter2/x@127.0.0.1:{port}", "percent-encoded"),
        ("http://:hunter2@127.0.0.1:{port}", "must be host:port"),
        ("redis://:hunter2@127.0.0.1:{port}?colour=red", "must be host:port"),
    ],
)
def test_a_bad_queue_address_is_one_line_without_the_password(url, reason):
    arguments = ["agent", "submit", "x", "--queue", url.format(port=free_port())]
    (line,) = CliRunner().invoke(main, arguments).stderr.splitlines()
    assert reason in line and "hunter2" not in line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "ftp://me:hunter2@127.0.0.1"),
        ("SSL_CERT_FILE", "/nonexistent"),
        ("AGENT_SYSTEM_PROMPT", "caf\udce9"),
        ("TASK_QUEUE_STREAM", "caf\udce9"),
        ("AGENT_HEALTH_HOST", "a..b"),
    ],
)
def test_an_unusable_variable_is_named(model, monkeypatch, name, value):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(log, "configure", lambda _: None)
    given = model.variables() | {"TASK_QUEUE_URL": f"127.0.0.1:{free_port()}", name: value}
    result = CliRunner().invoke(main, ["agent"], env=given, catch_exceptions=False)
    (line,) = result.stderr.splitlines()
    assert name in line and "hunter2" not in line
