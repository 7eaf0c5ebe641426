"""What npx, uvx, docker run, cmd /c and mcp-remote stand for, and what no cluster can run."""

import pytest

from pillion_core.mcp import patterns
from pillion_kube.resources.parts.run import Run, command_line
from tests.cli.files.clients.reading import command, one, run, spec

URL = "https://docs.example.com/mcp"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npx @team/notes@1.2.3 -y --fast", {"npm": "@team/notes@1.2.3", "args": ["-y", "--fast"]}),
        ("/usr/local/bin/npx --yes -q -- notes", {"npm": "notes"}),
        (
            "npx -y -p @team/all@2 notes a",
            {"npm": "@team/all@2", "command": ["notes"], "args": ["a"]},
        ),
        ("npx --package=all notes", {"npm": "all", "command": ["notes"]}),
        (
            "npx --registry https://npm.example.com notes",
            {"npm": "notes", "env": {"npm_config_registry": "https://npm.example.com"}},
        ),
        ("pnpm dlx notes", {"npm": "notes"}),
        ("cmd /c npx -y notes", {"npm": "notes"}),
        (["CMD.EXE", "/d", "/C", "npx -y notes 'a b'"], {"npm": "notes", "args": ["a b"]}),
        ([r"C:\Program Files\nodejs\npx.cmd", "notes"], {"npm": "notes"}),
        ("uvx notes@1.2 --fast", {"pypi": "notes@1.2", "args": ["--fast"]}),
        (
            "uv tool run --python 3.12 notes==1.2",
            {"pypi": "notes==1.2", "env": {"UV_PYTHON": "3.12"}},
        ),
        ("uvx --from notes[cli] notes", {"pypi": "notes[cli]"}),
        ("uvx --from=all>=2 notes a", {"pypi": "all>=2", "command": ["notes"], "args": ["a"]}),
        (
            "docker run -i --rm --name n team/notes:1 -e a",
            {"image": "team/notes:1", "args": ["-e", "a"]},
        ),
        ("podman run --entrypoint /serve notes", {"image": "notes", "command": ["/serve"]}),
        (
            "docker run -m 512m --cpus=0.5 notes",
            {"image": "notes", "resources": {"limits": {"cpu": "0.5", "memory": "512Mi"}}},
        ),
    ],
)
def test_a_launcher_becomes_its_package(line, expected):
    server = command(line)
    assert (run(server), server.warnings) == (expected, [])


def test_uvx_keeps_its_extra_packages():
    written = run(command("uvx --with tzdata notes@1.2 a"))
    expected = ["uvx", "--from", "notes==1.2", "--with=tzdata", "notes", "a"]
    assert command_line(Run.model_validate(written)) == expected


def test_a_container_gets_only_the_variables_that_docker_is_told_of(tmp_path):
    (tmp_path / "vars").write_text("F=file\nB=file\n")
    line = f"docker run -e A --env B=b=b -eC --env=D -e NONE --env-file {tmp_path}/vars notes"
    entry = {"command": "docker", "args": line.split()[1:], "env": {"A": "a", "C": "c", "X": "x"}}
    server = one(entry, env={"A": "caller's", "D": "d"})
    assert run(server)["env"] == {"A": "a", "B": "b=b", "C": "c", "D": "d", "F": "file"}
    assert server.taken == ["D"]
    assert server.warnings == ['"NONE" is not set; export it if the server needs it']


def test_mcp_remote_becomes_the_server_behind_it():
    line = ["npx", "-y", "mcp-remote@latest", URL, "9696", "--header", "X-Key: ${KEY}"]
    line += ["--allow-http", "--transport", "sse-only", "--ignore-tool", "*account"]
    written = spec(command(line, {"KEY": "k1"}))
    deny = written.pop("pillion")["tools"]["deny"]
    assert written == {"address": {"value": URL}, "transport": "sse", "headers": {"X-Key": "k1"}}
    tools = ("getAccount", "my_account", "accounts")
    denied = [any(patterns.matches(each, "a", tool) for each in deny) for tool in tools]
    assert denied == [True, True, False]


def test_mcp_remotes_oauth_client_is_kept():
    client = ["--static-oauth-client-info", '{"client_id": "id"}', "--disable-resource-parameter"]
    server = command(
        ["mcp-remote", URL, *client, "--static-oauth-client-metadata", '{"scope": "a b"}']
    )
    assert spec(server)["pillion"] == {"oauth": {"scopes": ["a", "b"], "sendResource": False}}
    assert server.objects[0]["stringData"] == {"client_id": "id"}


def test_on_this_machine_mcp_remote_stays_if_it_may_have_to_log_in():
    assert run(command(f"npx mcp-remote {URL}", for_cluster=False))["command"] == ["npx"]
    keyed = command(f"npx mcp-remote {URL} --header X-Key:k1", for_cluster=False)
    assert spec(keyed)["address"] == {"value": URL}


def test_on_this_machine_a_command_stays_as_it_is_written():
    server = command("cmd /c uvx --odd git+https://example.com/a", for_cluster=False)
    assert run(server) == {"command": ["uvx"], "args": ["--odd", "git+https://example.com/a"]}
    assert run(command("~/bin/serve", for_cluster=False)) == {"command": ["/home/me/bin/serve"]}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("node /srv/index.js", '"node" runs only on this machine; name its package with npx'),
        ("uv --directory /srv run a.py", '"uv" runs only on this machine'),
        ("docker exec -i notes serve", '"docker" runs only on this machine'),
        ("npx -y github:team/notes", "not a published package; build an image"),
        ("npx notes.tgz", "not a published package"),
        ("uvx --from git+https://hunter2@example.com/a a", "not a published package"),
        ("npx -y", "exactly one package"),
        ("npx -p a -p b c", "exactly one package"),
        ("npx --otp=hunter2 notes", 'npx\'s option "--otp" cannot be carried over'),
        ("docker run --privileged notes", 'option "--privileged" cannot be carried over'),
        ("docker run --network none notes", "NetworkPolicy"),
        ("docker run -i", "no image"),
        ("npx mcp-remote --debug", "no URL"),
        (f"npx mcp-remote {URL} --header hunter2", '--header takes "Name: value"'),
    ],
)
def test_what_no_cluster_can_run_is_refused_with_the_fix(line, problem):
    refused = command(line).problem
    assert problem in refused and "hunter2" not in refused


@pytest.mark.parametrize(
    ("line", "env", "warning"),
    [
        ("npx files /Users/me/notes", None, 'the argument "/Users/me/notes" is a path'),
        (r"npx files --root=C:\notes", None, "or the agent's own with placement: pod"),
        ("uvx git --repository .", None, 'the argument "." is a path'),
        ("npx tsx server.ts", None, 'the argument "server.ts" is a path'),
        ("npx notes", {"FILE": "~/hunter2"}, 'the variable "FILE" is a path'),
        ("npx notes", {"PATH": "/opt/bin"}, "PATH is left out, since a pod has its own"),
        (
            "npx sql postgres://me:hunter2@localhost/db",
            None,
            "the address in argument 1 is on this",
        ),
        ("docker run -v /a:/b notes /b", None, "give it one in spec.pillion.run.volumes"),
        ("npx mcp-remote http://127.0.0.1:8000/mcp", None, "its URL is on this machine"),
    ],
)
def test_what_is_only_on_this_machine_is_a_warning_with_the_fix(line, env, warning):
    server = command(line, env)
    (given,) = server.warnings
    assert server.objects and warning in given and "hunter2" not in given


def test_a_plain_word_is_a_path_if_the_project_has_such_a_folder(tmp_path):
    (tmp_path / "repo").mkdir()
    (warning,) = command("uvx git --repository repo serve", current=tmp_path).warnings
    assert warning.startswith('the argument "repo" is a path')
