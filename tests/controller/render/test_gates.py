"""A Tool's approval gate, from the manifest to the patterns that every pod's sidecar gets."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.render import namespaces
from pillion_core.mcp import patterns
from tests.controller.objects import agent, core, gated, tool, with_metadata
from tests.controller.render import files
from tests.support.kube.manifests import mcp_server

URL = "http://127.0.0.1:1/mcp"
IMPORT = with_metadata(core("Namespace", "team"), annotations={"pillion.dev/import": "other/docs"})


def rendering(*bodies):
    return namespaces.render("team", files.Objects(*bodies))


def denied(*bodies):
    return {server.name: server.tools.deny for server in rendering(*bodies).config().servers}


def shared(**policy):
    manifest = mcp_server("docs", url=URL, pillion={"shareWith": ["team"], "tools": policy})
    return with_metadata(manifest, namespace="other")


@pytest.mark.parametrize(
    "approval",
    [
        {"required": True},
        {"required": True, "onTimeout": "proceed"},
        {"argumentMatches": [{"argument": "branch", "pattern": "^main$"}]},
        {"requried": True},
        {"required": True, "timeout": ["unreadable"]},
    ],
)
def test_a_gate_denies_the_tool_to_a_pod_with_no_agent(approval):
    gate = gated(tool("careful", "docs", " delete "), **approval)
    docs, wiki = (
        rendering(mcp_server("docs", url=URL), mcp_server("wiki", url=URL), gate).config().servers
    )
    assert (docs.tools.deny, docs.requires, wiki.tools.deny) == (("delete",), ("tool-policy",), ())
    assert "Tool team/careful requires approval" in docs.tools.reasons["delete"]


def test_a_block_that_requires_nothing_is_no_gate():
    waived = gated(tool("careful", "docs"), required=False, timeout="1m")
    assert denied(mcp_server("docs", url=URL), waived) == {"docs": ()}


def test_neither_a_second_tool_nor_the_agents_entry_lifts_a_gate():
    entry = {"type": "mcp", "name": "careful", "approval": {"required": False}}
    tools = gated(tool("careful", "docs", "delete")), tool("plain", "docs", "delete")
    [resolved] = rendering(mcp_server("docs", url=URL), *tools, agent("a", entry, "plain")).agents
    assert resolved.entry.tools == ()
    assert [failure.reason for failure in resolved.failures] == ["ToolWithheld"] * 2


@pytest.mark.parametrize(
    "gate",
    [
        with_metadata(tool("owners", "docs", "delete"), namespace="other"),
        tool("by-import", "docs", "delete"),
        tool("by-owner", "docs", "delete", namespace="other"),
    ],
)
def test_a_gate_binds_an_imported_server(gate):
    assert denied(IMPORT, shared(), gated(gate)) == {"docs": ("delete",)}


def test_the_owners_gate_and_prefixed_patterns_follow_a_server_that_gets_another_name():
    found = denied(
        shared(deny=["docs__drop*"]),
        with_metadata(gated(tool("owners", "docs", "delete")), namespace="other"),
        mcp_server("docs", url=URL),
        tool("find", "docs", namespace="other"),
        agent("a", "find"),
    )
    assert found["docs"] == ()
    for name, is_denied in {"delete": True, "drop_all": True, "search": False}.items():
        matches = [patterns.matches(each, "other_docs", name) for each in found["other_docs"]]
        assert any(matches) == is_denied


@given(st.text("a*?[]!-", min_size=1), st.text("a*?[]!-", min_size=1))
def test_a_gates_pattern_matches_its_tool_and_no_other(name, other):
    [pattern] = denied(mcp_server("docs", url=URL), gated(tool("gate", "docs", name)))["docs"]
    assert fnmatchcase(name, pattern)
    assert fnmatchcase(other, pattern) == (other == name)


def test_rendering_files_warns_of_a_gate():
    [warning] = files.render(mcp_server("docs", url=URL), gated(tool("gate", "docs"))).warnings
    assert warning.startswith("docs: search is withheld: Tool default/gate requires approval")


@pytest.mark.parametrize(
    ("approval", "deny"),
    [
        ({"required": "false"}, ()),
        ({"required": "true"}, ("search",)),
        ({"requried": False}, ("search",)),
    ],
)
def test_in_a_file_a_quoted_boolean_means_the_same(approval, deny):
    rendered = files.render(mcp_server("docs", url=URL), gated(tool("gate", "docs"), **approval))
    assert rendered.config.servers[0].tools.deny == deny
