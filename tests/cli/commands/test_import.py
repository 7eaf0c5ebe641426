"""`pillion import`, and a client's file given to -f."""

import json
import os
import pty
import subprocess

import pytest

from pillion_cli.files import kube_yaml
from tests.cli.invoking import invoke
from tests.support.processes import PILLION

DOCS = {"url": "https://docs.example.com/mcp", "headers": {"X-Key": "${DOCS_KEY}"}}
NOTES = {"command": "npx", "args": ["-y", "notes@1.0.0"]}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCS_KEY", "hunter2")

    def save(servers):
        text = "// Mine.\n" + json.dumps({"mcpServers": servers}, indent=2)[:-1] + ",}"
        (tmp_path / "mcp.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        return "mcp.json"

    return save


def listed(result):
    return [
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"])
        for each in kube_yaml.loads(result.stdout_bytes)
    ]


def test_objects_go_to_stdout_and_what_was_done_to_stderr(saved):
    file = saved({"My Docs": DOCS, "notes": NOTES, "old": NOTES | {"disabled": True}})
    result = invoke("import", file, "-n", "team")
    assert result.exit_code == 0
    assert listed(result) == [
        ("Secret", "team", "my-docs-imported"),
        ("MCPServer", "team", "my-docs"),
        ("MCPServer", "team", "notes"),
    ]
    assert result.stderr.splitlines() == [
        'Note: mcp.json: server "My Docs" is named my-docs',
        'Note: mcp.json: server "My Docs" gets DOCS_KEY from your environment',
        'Note: mcp.json: server "old" is disabled, so it is left out',
        "Note: stdio servers start only in a namespace that allows it: "
        "kubectl label namespace team pillion.dev/run=enabled",
    ]
    as_json = json.loads(invoke("import", file, "-n", "team", "-o", "json").stdout)
    assert as_json["items"] == kube_yaml.loads(result.stdout_bytes)


def test_an_entry_that_cannot_be_imported_is_left_out_and_never_run(saved, tmp_path):
    file = saved({"own": {"command": "touch", "args": ["ran"]}, "My Notes": NOTES})
    result = invoke("import", file)
    assert (result.exit_code, listed(result)) == (1, [("MCPServer", None, "my-notes")])
    assert 'Error: mcp.json: server "own" is left out: "touch" runs only on' in result.stderr
    assert not (tmp_path / "ran").exists()
    for name in ("my-notes", "My Notes"):
        chosen = invoke("import", file, "--servers", name)
        assert (chosen.exit_code, chosen.stdout) == (0, result.stdout)
    assert "(it has: own, my-notes)" in invoke("import", file, "--servers", "other").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ('{"mcpServers": {}}', "it has no server to import"),
        ('{"mcpServers": {"a": }', "line 1, column 22: Expecting value"),
        ("[mcp_servers.a]\ncommand = npx", "line 2"),
        ('{"theme": "dark"}', "it has no mcpServers, servers or [mcp_servers.NAME]"),
        ("apiVersion: v1\nkind: Secret\n", "manifests need no import"),
        (b'{"mcpServers": {"caf\xe9": {}}}', "save the file as UTF-8"),
    ],
)
def test_a_file_with_nothing_to_import_says_why(text, message):
    result = invoke("import", "-", input=text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: standard input: ") and message in result.stderr


def test_a_terminal_is_not_shown_credentials(saved):
    screen, terminal = pty.openpty()
    subprocess.run([*PILLION, "import", saved({"docs": DOCS})], stdout=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "X-Key: (hidden on a terminal)" in shown and "hunter2" not in shown


def test_dash_f_takes_the_file_as_what_import_prints(saved):
    file = saved({"docs": DOCS | {"excludeTools": ["wipe"]}})
    direct = invoke("render", "-f", file)
    assert direct.stdout == invoke("render", "-f", "-", input=invoke("import", file).stdout).stdout
    (server,) = json.loads(direct.stdout)["servers"]
    assert (server["headers"], server["tools"]) == ({"X-Key": "hunter2"}, {"deny": ["wipe"]})


def test_dash_f_stops_at_an_entry_that_cannot_be_used(saved, monkeypatch):
    monkeypatch.delenv("DOCS_KEY")
    result = invoke("render", "-f", saved({"docs": DOCS}))
    message = 'Error: mcp.json: server "docs": the variable "DOCS_KEY" is not set; export it\n'
    assert (result.exit_code, result.stderr) == (1, message)
