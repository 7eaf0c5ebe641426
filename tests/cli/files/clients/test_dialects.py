"""Each client's own way to list servers, fill in variables and restrict tools."""

import pytest

from pillion_core.errors import PillionError
from tests.cli.files.clients.reading import conversion, one, run, servers, spec

URL = "https://docs.example.com/mcp"
NPX = {"command": "npx", "args": ["-y", "notes"]}
ENV = {"KEY": "k1", "INPUT_API_KEY": "k1", "HOME": "/home/me"}


def local(value):
    return {**NPX, "env": {"TOKEN": value}}


def remote(value, key="url", **more):
    return {key: URL, "headers": {"Authorization": f"Bearer {value}"}, **more}


# The same two servers, as each client's users write them.
FILES = {
    "claude_desktop_config.json": {
        "globalShortcut": "",
        "mcpServers": {
            "notes": local("k1"),
            "docs": {
                "command": "npx",
                "args": ["mcp-remote", URL, "--header", "Authorization:${AUTH}"],
                "env": {"AUTH": "Bearer k1"},
            },
        },
    },
    ".mcp.json": {
        "mcpServers": {"notes": local("${KEY}"), "docs": remote("${NONE:-k1}", type="http")}
    },
    "plugin/.mcp.json": {"notes": local("${KEY:-other}"), "docs": remote("${KEY}")},
    ".claude.json": {
        "numStartups": 3,
        "mcpServers": {"notes": {"type": "stdio", **local("k1")}},
        "projects": {"/current": {"mcpServers": {"docs": remote("k1", type="http")}}},
    },
    ".cursor/mcp.json": {"mcpServers": {"notes": local("${env:KEY}"), "docs": remote("$KEY")}},
    ".vscode/mcp.json": {
        "inputs": [{"id": "api-key", "type": "promptString", "password": True}],
        "servers": {"notes": local("${input:api-key}"), "docs": remote("${env:KEY}", type="http")},
    },
    "Code/User/settings.json": {
        "editor.fontSize": 13.5,
        "mcp": {
            "inputs": [{"id": "other", "default": "k1"}],
            "servers": {"notes": local("${input:other}"), "docs": remote("k1")},
        },
    },
    "windsurf/mcp_config.json": {
        "mcpServers": {"notes": local("${env:KEY}"), "docs": remote("${env:KEY}", "serverUrl")}
    },
    ".gemini/settings.json": {
        "mcpServers": {"notes": local("$KEY"), "docs": remote("${KEY}", "httpUrl", trust=True)}
    },
    "cline_mcp_settings.json": {
        "mcpServers": {
            "notes": {**local("k1"), "disabled": False, "autoApprove": ["read"]},
            "docs": remote("k1", type="streamableHttp"),
        }
    },
    ".codex/config.toml": f"""
        model = "any"
        [mcp_servers.notes]
        command = "npx"
        args = ["-y", "notes"]
        [mcp_servers.notes.env]
        TOKEN = "k1"
        [mcp_servers.docs]
        url = "{URL}"
        bearer_token_env_var = "KEY"
    """,
    "typed-by-hand.json": {
        "MCP_Servers": {
            "notes": {"Command": " npx -y notes ", "ENV": {" TOKEN": "k1"}, "disabled": "No"},
            "docs": {
                "URL": f" {URL} ",
                "type": "Streamable-HTTP",
                "Headers": {"Authorization": " Bearer k1"},
                "cwd": None,
            },
        }
    },
}


@pytest.mark.parametrize("path", FILES)
def test_every_clients_file_gives_the_same_servers(path):
    notes, docs = servers(FILES[path], path=f"/project/{path}", env=ENV)
    assert spec(notes) == {"pillion": {"run": {"npm": "notes", "env": {"TOKEN": "k1"}}}}
    assert spec(docs) == {"address": {"value": URL}, "headers": {"Authorization": "Bearer k1"}}
    assert notes.warnings == docs.warnings == []


@pytest.mark.parametrize(
    "document",
    [
        {"mcpServers": {"off": {**NPX, "disabled": True}, "on": NPX}},
        {"mcpServers": {"off": {"url": "${UNSET}", "enabled": "false"}, "on": NPX}},
        {"mcpServers": {"off": NPX, "on": NPX}, "mcp": {"excluded": ["off"]}},
        {"mcpServers": {"off": NPX, "on": NPX}, "mcp": {"allowed": ["on"]}},
        {"mcpServers": {"off": NPX, "on": NPX}, "projects": {"/": {"disabledMcpServers": ["off"]}}},
    ],
)
def test_a_disabled_server_stays_out(document):
    off, on = servers(document)
    assert (off.disabled, off.objects, off.problem) == (True, [], None)
    assert run(on) == {"npm": "notes"}


def test_another_projects_servers_stay_out_with_a_warning():
    found = conversion({"projects": {"/other": {"mcpServers": {"notes": NPX}}, "/empty": {}}})
    assert found.servers == []
    assert ['"/other"' in warning for warning in found.warnings] == [True]


@pytest.mark.parametrize(
    ("keys", "policy"),
    [
        (
            {"includeTools": ["a", "b(x)"], "excludeTools": ["b"]},
            {"allow": ["a", "b"], "deny": ["b"]},
        ),
        ({"enabled_tools": [], "disabled_tools": []}, {"allow": []}),
        ({"disabledTools": [" a "]}, {"deny": ["a"]}),
        ({"includeTools": ["a*"]}, {"allow": ["a[*]"]}),
        ({"tools": ["a"]}, {"allow": ["a"]}),
        ({"tools": ["*"], "autoApprove": ["a"], "alwaysAllow": ["a"]}, None),
    ],
)
def test_tool_filters_become_policy(keys, policy):
    assert spec(one(NPX | keys))["pillion"].get("tools") == policy


def test_tools_that_the_whole_file_excludes_are_denied():
    excluded = ["wipe", "a__push", "b__pull", "run_shell_command(rm)"]
    (server,) = servers({"mcpServers": {"a": NPX}, "tools": {"exclude": excluded}})
    assert spec(server)["pillion"]["tools"] == {"deny": ["wipe", "push"]}


def test_an_unknown_key_is_a_warning_unless_it_may_restrict():
    assert one(NPX | {"colour": "red"}).warnings[0].startswith('"colour" is left out')
    for key in ("blockedTools", "sandboxEnabled"):
        refused = one(NPX | {key: ["a"]})
        assert refused.objects == [] and f'"{key}" may be a restriction' in refused.problem


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"timeout": 60}, {"toolCallTimeout": "60s"}),
        ({"timeout": "1500"}, {"toolCallTimeout": "1.5s"}),
        ({"timeout": 1800, "autoApprove": []}, {"toolCallTimeout": "1800s"}),
        (
            {"tool_timeout_sec": 0.5, "startup_timeout_sec": 20},
            {"toolCallTimeout": "0.5s", "timeout": "20s"},
        ),
        ({"timeout": 0}, {}),
    ],
)
def test_timeouts_are_read_in_their_clients_unit(keys, expected):
    assert spec(one(NPX | keys)) == {**expected, "pillion": {"run": {"npm": "notes"}}}


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"url": URL}, None),
        ({"url": URL, "type": "SSE"}, "sse"),
        ({"url": "https://example.com/sse/"}, "sse"),
        ({"httpUrl": "https://example.com/sse"}, None),
    ],
)
def test_the_transport_is_the_stated_one_or_else_the_urls(entry, transport):
    assert spec(one(entry)).get("transport") == transport


def test_a_server_without_a_credential_is_ready_for_a_login():
    assert spec(one({"url": URL}))["authorization"] == {"tokenSecretRef": {"name": "a-oauth"}}
    client = {"CLIENT_ID": "id", "CLIENT_SECRET": "${KEY}", "scopes": ["read"]}
    server = one({"url": URL, "auth": client}, env=ENV)
    assert spec(server)["pillion"] == {"oauth": {"scopes": ["read"]}}
    assert server.objects[0]["stringData"] == {"client_id": "id", "client_secret": "k1"}
    assert server.objects[0]["metadata"]["labels"] == {"pillion.dev/token-secret": "true"}


@pytest.mark.parametrize(
    ("path", "written", "value"),
    [
        ("/p/.vscode/mcp.json", "${workspaceFolder}${/}${workspaceFolderBasename}", "/p/p"),
        ("/p/.mcp.json", "${workspaceFolder}", "/p"),
        ("/home/me/.cursor/mcp.json", "${workspaceFolder} ${userHome}", "/current /home/me"),
        ("/p/mcp.json", "pa$$word$KEY ${not a name} ${NONE:-}", "pa$$word$KEY ${not a name} "),
        ("/p/.gemini/settings.json", "a-$KEY", "a-k1"),
        ("/p/mcp.json", "${NESTED}", "${KEY}"),
        ("/p/mcp.json", 8080, "8080"),
        ("/p/mcp.json", True, "true"),
    ],
)
def test_variables_are_filled_in_as_the_client_would(path, written, value):
    server = one(local(written), path=path, env=ENV | {"NESTED": "${KEY}"})
    assert run(server)["env"] == {"TOKEN": value}


def test_codex_names_variables_and_fills_in_none():
    text = """
    [mcp_servers.a]
    command = "uvx"
    args = ["notes", 3.10]
    env = {PLAIN = "${KEY}"}
    env_vars = ["KEY", "NONE"]
    [mcp_servers.b]
    url = "https://example.com"
    env_http_headers = {X-Key = "KEY"}
    """
    a, b = servers(text, env=ENV)
    assert run(a) == {"pypi": "notes", "args": ["3.10"], "env": {"KEY": "k1", "PLAIN": "${KEY}"}}
    assert a.warnings == ['"NONE" is not set; export it if the server needs it']
    assert spec(b)["headers"] == {"X-Key": "k1"}


def test_values_come_from_files_of_the_project(tmp_path):
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfA=file\r\nB=file\r\n")
    (tmp_path / "key").write_text("k2\n")
    entry = NPX | {"envFile": "${workspaceFolder}/.env", "env": {"B": "${file:key}"}}
    assert run(one(entry, path=tmp_path / ".vscode/mcp.json"))["env"] == {"A": "file", "B": "k2"}


def test_a_shell_is_left_to_fill_in_the_entrys_own_variables():
    entry = {"command": "sh", "args": ["-c", 'exec "${NAME}"'], "env": {"NAME": "a; b"}}
    written = run(one(entry, for_cluster=False))
    assert written["env"]["ARGUMENT_2"] == 'exec "${NAME}"'


def test_the_callers_variables_are_recorded_even_for_an_entry_that_is_not_used():
    for entry in local("${KEY}${HOME}") | {"disabled": True}, local("${KEY}") | {"type": "ws"}:
        assert set(one(entry, env=ENV).taken) == {"KEY"}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (local("${A}${env:EMPTY}"), 'the variables "A", "EMPTY" are not set; export them'),
        (local("${input:my-key}"), 'the variable "INPUT_MY_KEY" is not set; export it'),
        (local("${command:pick}"), 'only an editor can fill in "command:pick"'),
        (local({"a": "hunter2"}), 'env "TOKEN" must be text'),
        (local("hunter2\0"), "NUL"),
        (local("hunter2" * 10_000), "longer than 65,536 characters"),
        (NPX | {"args": ["${A}" * 300], "env": {"A": "a" * 1000}}, "add more than 262,144"),
        (NPX | {"env": {"A B": "hunter2"}}, '"A B" cannot be a variable\'s name'),
        (NPX | {"envFile": "none"}, 'cannot read "none": No such file'),
        (NPX | {"args": "hunter2"}, "args must be a list"),
        (NPX | {"args": ["notes"] * 300}, "args"),
        (NPX | {"disabled": "perhaps"}, "disabled must be true or false"),
        (NPX | {"timeout": "1m"}, "timeout must be a number"),
        (NPX | {"Command": "uvx"}, '"command" and "Command" differ'),
        ({"command": " "}, "neither a command nor a url"),
        ({"args": []}, "neither a command nor a url"),
        ("npx notes", "must be a mapping"),
        ({"url": "example.com/hunter2"}, "its URL must be a full one"),
        ({"url": URL, "type": "ws"}, "type must be stdio, http or sse"),
        ({"url": URL, "headersHelper": "get-key"}, "which Pillion does not run"),
        (remote("hunter2\nHost: other"), "line break"),
        ({"url": URL, "headers": {"Key: hunter2": ""}}, 'header "Key": the name is not'),
    ],
)
def test_a_broken_entry_says_why_and_leaves_the_others_alone(entry, problem):
    broken, other = servers({"mcpServers": {"a": entry, "b": NPX}}, env={"EMPTY": ""})
    assert problem in broken.problem and "hunter2" not in broken.problem
    assert (broken.objects, run(other)) == ([], {"npm": "notes"})


@pytest.mark.parametrize(
    ("listed", "message"),
    [([NPX], "must be a mapping from names"), (dict.fromkeys(range(501), NPX), "more than 500")],
)
def test_a_broken_list_refuses_the_whole_file(listed, message):
    with pytest.raises(PillionError, match=message):
        servers({"mcpServers": listed})
