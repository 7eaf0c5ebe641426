"""What holds for every file: valid names, no credential in an MCPServer, and no traceback."""

import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion_cli.files.clients import client_file
from pillion_cli.files.clients.convert import MAX_NAME, valid_names
from pillion_core.errors import PillionError
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.run import expand_all
from tests.cli.files.clients.reading import command, one, run, servers


def test_names_become_valid_and_a_valid_one_keeps_its_own():
    written = ["My Files", "my_files", "my-files", "Café", "12306", "天气", "github.com/a/b-mcp"]
    expected = ["my-files-2", "my-files-3", "my-files", "cafe", "server-12306", "server", "b-mcp"]
    assert list(valid_names(written).values()) == expected


@given(st.lists(st.text("aA-_2é", max_size=4) | st.text().map(("a" * 38).__add__), unique=True))
def test_any_names_become_different_valid_ones(written):
    names = list(valid_names(written).values())
    assert len(set(names)) == len(written)
    assert all(re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", n) and len(n) <= MAX_NAME for n in names)
    assert list(valid_names(names).values()) == names


@pytest.mark.parametrize(
    "args",
    [
        ["--api-key", "hunter2"],
        ["--password=hunter2"],
        ["-p", "hunter2"],
        ["API_TOKEN=hunter2"],
        ["postgres://me:hunter2@db/app"],
        ["postgres://me:a/hunter2@db/app"],
        ["https://example.com/?k=hunter2"],
        ["--config", '{"apiKey": "hunter2"}'],
        ["Server=db;Password=hunter2"],
        ["sk-hunter2"],
        ["hunter2abcdefgh123456"],
        ["for-${KEY}"],
    ],
)
def test_a_credential_among_the_arguments_goes_into_the_secret(args):
    server = one({"command": "npx", "args": ["notes", *args]}, env={"KEY": "hunter2"})
    secret, body = server.objects
    assert "hunter2" in json.dumps(secret) and "hunter2" not in json.dumps(body)


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "https://example.com/mcp?k=hunter2"},
        {"url": "https://me:hunter2@example.com/mcp"},
        {"url": "https://example.com/s/hunter2abcdefgh123456/mcp"},
        {"url": "https://example.com/${KEY}/mcp"},
        {"url": "https://example.com", "headers": {"X-Any": "hunter2"}},
        {"command": "uvx", "args": ["notes"], "env": {"ANY": "hunter2"}},
        {"command": "docker", "args": ["run", "-e", "ANY=hunter2", "notes"]},
    ],
)
def test_a_credential_in_a_url_a_header_or_a_variable_goes_into_the_secret(entry):
    secret, body = one(entry, env={"KEY": "hunter2"}).objects
    assert "hunter2" in json.dumps(secret) and "hunter2" not in json.dumps(body)


PIECES = st.sampled_from(["$", "(", ")", "A", " ", "--key", "$(A)", "$(ARGUMENT_1)"])


@given(st.lists(st.lists(PIECES, max_size=4).map("".join), min_size=1, max_size=4))
def test_arguments_reach_the_server_exactly_as_they_are_written(args):
    args = [f"{word}." for word in args]
    written = run(command(["npx", "notes", *args], {"A": "a", "ARGUMENT_1": "own"}))
    assert expand_all(written["args"], written["env"]) == args
    assert written["env"]["ARGUMENT_1"] == "own"


KEYS = """command args env envFile env_vars cwd url httpUrl headers env_http_headers type disabled
timeout includeTools excludeTools tools oauth scopes name identifier registryType transport value
default variables isRequired format runtimeArguments packageArguments environmentVariables inputs
mcp projects allowed id""".split()  # noqa: SIM905
WORDS = """npx uvx docker run cmd /c mcp-remote -y -p -e -m --from --with --header --ignore-tool --
npm oci named boolean sse https://example.com http://[ ${A} ${input:a} ${file:} {a} ~ a=b " ( 1
--static-oauth-client-info""".split()  # noqa: SIM905
WORD = st.sampled_from(["", " ", "\ud800", *WORDS])
ANYTHING = st.recursive(
    WORD | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS) | WORD, inner)
    ),
    max_leaves=8,
)
SOME_KEYS = st.dictionaries(st.sampled_from(KEYS), ANYTHING, max_size=2)
BASES = st.fixed_dictionaries(
    {"command": WORD, "args": st.lists(WORD, max_size=5)}
) | st.sampled_from([{"url": "https://example.com"}, {"registryType": "oci", "identifier": "a"}])


@settings(max_examples=400)
@given(BASES, SOME_KEYS, SOME_KEYS, st.booleans())
@pytest.mark.parametrize("root", ["mcpServers", "packages", "remotes"])
def test_any_entry_gives_valid_objects_or_a_message(root, base, keys, others, for_cluster):
    listed = {"a": base | keys} if root == "mcpServers" else [base | keys]
    found = []
    with contextlib.suppress(PillionError):
        found = servers(
            others | {"name": "a", root: listed}, env={"A": "1"}, for_cluster=for_cluster
        )
    for server in found:
        assert [bool(server.objects), bool(server.problem), server.disabled].count(True) == 1
        assert all(text.isprintable() for text in [server.problem or "", *server.warnings])
        json.dumps(server.objects, ensure_ascii=False).encode()
        if server.objects:
            MCPServer.parse(server.objects[-1])


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    [mcp_servers.a]\n",
        'apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    {"mcpServers": {}}\n',
        '{"apiVersion": "v1", "kind": "Gateway", "servers": {}}',
        "{apiVersion: v1, kind: Agent, spec: {mcpServers: []}}",
        '{"metadata": {}}',
    ],
)
def test_a_manifest_is_never_taken_for_a_clients_file(text):
    assert client_file.parse("a.yaml", None, text.encode(), expected=False) is None


@pytest.mark.parametrize("value", ["hunter2hunter2", "hunter2" * 30, "hunter2/+="])
@pytest.mark.parametrize("line", ["docker run -e ${KEY} image", "${KEY} serve", "npx --${KEY} p"])
def test_a_message_never_quotes_a_variables_value(line, value):
    program, *args = line.split()
    server = one({"command": program, "args": args}, env={"KEY": value})
    said = [server.problem or "", *server.warnings]
    assert any(said)
    assert "hunter2" not in " ".join(said)
