"""`pillion render`, on files as people keep them."""

import json

import pytest
import yaml
from click.testing import CliRunner

from pillion_cli.main import main
from pillion_core import config
from tests.controller.objects import agent, core, tool, with_metadata
from tests.controller.render.files import refusal, render
from tests.support.kube.manifests import from_secret, mcp_server, secret

URL = "http://127.0.0.1:1/mcp"
DOCS = mcp_server("docs", url=URL, headers={"X-Key": from_secret("keys", "key")})
KEYS = secret("keys", {"key": "one"})


def run(*bodies, flags=()):
    return CliRunner().invoke(main, ["render", "-f", "-", *flags], yaml.safe_dump_all(bodies))


def test_it_prints_a_config_that_a_sidecar_reads_and_names_the_tools_it_lacks():
    unrelated = {"apiVersion": "other.example/v1", "kind": "Agent", "spec": 1}
    broken_but_unused = core("Secret", "unused", data={"key": "!"})
    reader = agent("reader", "find", "docs-generated")
    done = run(DOCS, KEYS, None, unrelated, broken_but_unused, tool("find", "docs"), reader)
    assert done.exit_code == 0
    rendered = config.loads(done.stdout_bytes)
    assert rendered.servers[0].headers == {"X-Key": "one"}
    assert rendered.agents[0].tools == (config.ToolRef("docs", "search"),)
    assert done.stderr == (
        'Warning: standard input: Agent reader: Tool "docs-generated" is not in the files, '
        "so it is left out\n"
    )


def test_every_broken_object_is_named_and_nothing_is_printed():
    done = run(DOCS, mcp_server("wiki", url="wiki"), flags=["-o", "json"])
    assert (done.exit_code, done.stdout) == (1, "")
    assert 'standard input: MCPServer docs: header X-Key: Secret "keys" is not in' in done.stderr
    assert "standard input: MCPServer wiki: address:" in done.stderr


def test_a_secret_that_seems_missing_is_traced_to_its_bad_name():
    assert "Secret Keys: metadata.name:" in refusal(DOCS, with_metadata(KEYS, name="Keys"))


def test_the_order_of_the_files_does_not_matter():
    bodies = [DOCS, KEYS, mcp_server("wiki", url=URL), agent("a"), agent("b")]
    assert json.loads(run(*bodies).stdout) == json.loads(run(*reversed(bodies)).stdout)


def test_objects_with_no_namespace_join_the_one_that_is_named():
    rendered = render(with_metadata(DOCS, namespace="team"), KEYS)
    assert rendered.config.servers[0].source == "team/docs"


def test_several_namespaces_need_a_choice_unless_one_stands_out():
    bodies = [with_metadata(mcp_server(name, url=URL), namespace=name) for name in ("a", "b")]
    assert "(a, b); choose one with -n" in refusal(*bodies)
    labelled = with_metadata(core("Namespace", "b"), labels={"pillion.dev/inject": "enabled"})
    for rendered in (render(*bodies, namespace="b"), render(*bodies, labelled)):
        assert [server.name for server in rendered.config.servers] == ["b"]
        assert rendered.warnings == ["this is the config of b; use -n for a"]


def test_an_object_may_repeat_but_not_differ():
    assert len(render(DOCS, KEYS, DOCS, KEYS).config.servers) == 1
    assert "differs from" in refusal(DOCS, KEYS, secret("keys", {"key": "two"}))


@pytest.mark.parametrize(
    "slip", [{"kind": "McpServer"}, {"apiVersion": "ark.mckinsey.com/v1"}, {"apiVersion": "v1"}]
)
def test_a_misspelt_kind_is_not_silently_skipped(slip):
    assert "write kind: MCPServer and apiVersion:" in run(DOCS | slip, KEYS).stderr


@pytest.mark.parametrize(
    "body",
    [
        agent("a", prompt="\ud800"),
        mcp_server("docs", url=URL, pillion={"tools": {"deny": ["\ud800"]}}),
        with_metadata(DOCS, labels=["a"]),
        with_metadata(DOCS, name=None),
        DOCS | {"metadata": None},
        DOCS | {"spec": "text"},
        DOCS | {"status": 1},
    ],
)
def test_nonsense_gets_an_error_and_no_traceback(body):
    done = CliRunner().invoke(main, ["render", "-f", "-"], json.dumps(body))
    assert isinstance(done.exception, SystemExit)
    assert done.stderr.startswith("Error: standard input: ")
