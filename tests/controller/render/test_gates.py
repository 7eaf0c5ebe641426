"""A Tool's approval gate, from the manifest to the config that every pod's sidecar gets."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.render import gates, namespaces
from pillion_core.config import ArgumentMatch, Gate
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.policy.selection import Grant, Selection, plan
from tests.controller.objects import agent, core, gated, tool, with_metadata
from tests.controller.render import files
from tests.support.kube.manifests import mcp_server

URL = "http://127.0.0.1:1/mcp"
IMPORT = with_metadata(core("Namespace", "team"), annotations={"pillion.dev/import": "other/docs"})


def rendering(*bodies):
    return namespaces.render("team", files.Objects(*bodies))


def gated_tools(*bodies):
    return {
        server.name: tuple(pattern for gate in server.tools.gates for pattern in gate.tools)
        for server in rendering(*bodies).config().servers
    }


def shared(**policy):
    manifest = mcp_server("docs", url=URL, pillion={"shareWith": ["team"], "tools": policy})
    return with_metadata(manifest, namespace="other")


@pytest.mark.parametrize(
    ("approval", "terms"),
    [
        ({"required": True}, {}),
        ({"timeout": "1m", "onTimeout": "proceed"}, {"timeout": 60, "on_timeout": "proceed"}),
        (
            {"argumentMatches": [{"argument": "branch ", "pattern": "^main$"}]},
            {"matches": (ArgumentMatch("branch", "^main$"),)},
        ),
    ],
)
def test_a_gate_binds_a_pod_with_no_agent(approval, terms):
    gate = gated(tool("careful", "docs", " delete "), **approval)
    docs, wiki = (
        rendering(mcp_server("docs", url=URL), mcp_server("wiki", url=URL), gate).config().servers
    )
    assert (docs.tools.gates, docs.requires) == ((Gate(("delete",), **terms),), ("approval",))
    assert wiki.tools.gates == ()


@pytest.mark.parametrize(
    ("approval", "cause"),
    [
        ({"requried": False}, "approval.requried: unknown field"),
        ({"required": True, "timeout": ["unreadable"]}, "approval.timeout: must be a string"),
        ({"timeout": "0s", "onTimeout": "proceed"}, "approval.timeout: must be above 0s"),
        ({"timeout": "25h", "onTimeout": "proceed"}, "at most 24h"),
        ({"argumentMatches": [{"argument": "a", "pattern": "(?!x)"}]}, "[0].pattern: invalid reg"),
        ({"argumentMatches": [{"argument": "a", "pattern": "a" * 5000}]}, "longer than 4096"),
    ],
)
def test_a_gate_that_is_in_doubt_withholds_its_tool(approval, cause):
    gate = gated(tool("careful", "docs", "delete"), **approval)
    [docs] = rendering(mcp_server("docs", url=URL), gate).config().servers
    assert (docs.tools.deny, docs.tools.gates) == (("delete",), ())
    assert docs.tools.reasons["delete"].startswith("Tool team/careful: spec.approval")
    status = gates.status(gate)
    assert (status.state, cause in status.message) == ("Withheld", True)


def test_a_block_that_requires_nothing_is_no_gate():
    waived = gated(tool("careful", "docs"), required=False, timeout="1m")
    assert gated_tools(mcp_server("docs", url=URL), waived) == {"docs": ()}


def test_neither_a_second_tool_nor_the_agents_entry_lifts_a_gate():
    entry = {"type": "mcp", "name": "careful", "approval": {"required": False}}
    tools = gated(tool("careful", "docs", "delete")), tool("plain", "docs", "delete")
    bodies = mcp_server("docs", url=URL), *tools, agent("a", entry, "plain")
    [grant] = plan(rendering(*bodies).config(), Selection(agent="a")).grants.values()
    assert grant.terms(Tool("delete", {}, from_modern=False)).gates == (Gate(("delete",)),)


@pytest.mark.parametrize(
    "gate",
    [
        with_metadata(tool("owners", "docs", "delete"), namespace="other"),
        tool("by-import", "docs", "delete"),
        tool("by-owner", "docs", "delete", namespace="other"),
    ],
)
def test_a_gate_binds_an_imported_server(gate):
    assert gated_tools(IMPORT, shared(), gated(gate)) == {"docs": ("delete",)}


def test_the_owners_policy_follows_a_server_that_gets_another_name():
    rules, approval = [{"tools": ["docs__push"], "require": "false"}], [{"tools": ["docs__merge"]}]
    _, renamed = (
        rendering(
            shared(deny=["docs__drop*"], rules=rules, approval=approval),
            with_metadata(gated(tool("owners", "docs", "delete")), namespace="other"),
            mcp_server("docs", url=URL),
            tool("find", "docs", namespace="other"),
            agent("a", "find"),
        )
        .config()
        .servers
    )
    found = {
        name: (terms := Grant(renamed).terms(Tool(name, {}, from_modern=False))) and terms.stages
        for name in ("delete", "merge", "push", "drop_all", "search")
    }
    held = ("arguments", "approval")
    assert renamed.name == "other_docs"
    assert list(found.values()) == [held, held, ("arguments",), None, ()]


@given(st.text("a*?[]!-", min_size=1), st.text("a*?[]!-", min_size=1))
def test_a_gates_pattern_matches_its_tool_and_no_other(name, other):
    [pattern] = gated_tools(mcp_server("docs", url=URL), gated(tool("gate", "docs", name)))["docs"]
    assert fnmatchcase(name, pattern)
    assert fnmatchcase(other, pattern) == (other == name)


def test_rendering_files_refuses_a_gate_that_is_in_doubt():
    refusal = files.refusal(mcp_server("docs", url=URL), gated(tool("gate", "docs"), requried=True))
    assert refusal.endswith("Tool default/gate: spec.approval.requried: unknown field")


@pytest.mark.parametrize(("required", "count"), [("false", 0), ("true", 1)])
def test_in_a_file_a_quoted_boolean_means_the_same(required, count):
    gate = gated(tool("gate", "docs"), required=required)
    assert (
        len(files.render(mcp_server("docs", url=URL), gate).config.servers[0].tools.gates) == count
    )
