"""Rules, an Agent's restricted entries and its globs: what is rendered, and what is withheld."""

import pytest

from pillion_controller.reconcilers import status
from pillion_controller.render import namespaces, selections
from pillion_core.mcp.tool import Tool
from pillion_kube.resources.mcpserver import MCPServer
from pillion_runtime.proxy.policy.selection import Selection, plan
from tests.controller.objects import agent, override, tool
from tests.controller.render import files
from tests.support.kube.manifests import from_secret, mcp_server

URL = "http://127.0.0.1:1/mcp"
BROKEN = [
    ({"rules": [{"tools": ["docs__search"], "require": "args.q =="}]}, "rules[0].require does not"),
    ({"approval": [{"tools": ["search"], "when": "arg.q"}]}, "approval[0].when does not compile"),
    ({"approval": [{"tools": ["search"], "when": " "}]}, "approval[0].when does not compile"),
    ({"approval": [{"tools": ["search"], "timeout": "48h"}]}, "approval[0].timeout: must be"),
]


def manifests(*more, **policy):
    docs = mcp_server("docs", url=URL, pillion={"tools": policy})
    return docs, mcp_server("wiki", url=URL), tool("docs-search", "docs"), *more


def with_globs(*entries, allow=("docs__*",), **policy):
    return agent("a", *entries, pillion={"tools": {"allow": list(allow), **policy}})


def served(*bodies):
    """Which of two tools a pod gets from each server by their own names, and the failures."""
    rendering = namespaces.render("team", files.Objects(*bodies))
    grants = plan(rendering.config(), Selection(agent="a" if rendering.agents else None)).grants
    names = {
        f"{server}__{name}"
        for server, grant in grants.items()
        for name in ("search", "fetch")
        if grant.terms(Tool(name, {}, from_modern=False))
    }
    return names, [failure for each in rendering.agents for failure in each.failures]


@pytest.mark.parametrize(("policy", "cause"), BROKEN)
def test_a_servers_broken_rule_is_refused_reported_and_withholds_only_its_tools(policy, cause):
    bodies = manifests(**policy)
    assert f"a.yaml: MCPServer docs: spec.pillion.tools.{cause}" in files.refusal(*bodies)
    assert cause in status.rule_claims(MCPServer.parse(bodies[0]))["RulesValid"].message
    assert served(*bodies)[0] == {"docs__fetch", "wiki__search", "wiki__fetch"}


@pytest.mark.parametrize(("policy", "cause"), BROKEN)
def test_an_agents_broken_rule_does_the_same(policy, cause):
    bodies = manifests(with_globs("docs-search", **policy))
    assert f"a.yaml: Agent a: spec.pillion.tools.{cause}" in files.refusal(*bodies)
    names, [failure] = served(*bodies)
    assert (names, failure.reason) == ({"docs__fetch"}, "InvalidRule")


def parameter(**fields):
    return {"partial": {"parameters": [{"name": "q", **fields}]}}


@pytest.mark.parametrize(
    ("restriction", "cause"),
    [
        ({"approval": {"requried": True}}, "approval.requried: unknown field"),
        ({"functions": [{"name": "jq", "value": ".a |"}]}, "functions[0].value does not compile"),
        ({"functions": [{"name": "jsonpath", "value": "$"}]}, "functions[0].name"),
        ({"partial": {"parameter": []}}, "partial.parameter: unknown field"),
        ({"partial": {"name": "alias"}}, 'Tool "alias" is not in namespace'),
        (parameter(), "set exactly one of"),
        (parameter(value=1.10), "put it in quotes"),
        (parameter(value="{{ .q }}"), "{{.q}} must be written as {{.Query.NAME}}"),
        (parameter(value="{{ .Query.q | lower }}"), "has a pipeline"),
        (parameter(valueFrom={"queryParameterRef": {}}), "must have a name"),
        (parameter(valueFrom=from_secret("absent", "key")), 'Secret "absent" is not in'),
        (parameter(valueFrom=from_secret("pillion-config", "config.json")), "own config"),
        ({"partial": {"parameters": [{"name": n, "value": "a"} for n in "qQ"]}}, "set twice"),
    ],
)
def test_no_glob_or_second_entry_stands_in_for_an_entry_that_is_left_out(restriction, cause):
    entry = {"type": "mcp", "name": "docs-search", **restriction}
    names, [failure] = served(*manifests(with_globs("docs-search", entry)))
    assert (names, cause in failure.message) == ({"docs__fetch"}, True)


def test_globs_select_nothing_while_a_restricted_entrys_tool_is_unknown():
    entry = {"type": "mcp", "name": "docs-fetch", "approval": {"required": True}}
    names, failures = served(*manifests(with_globs("docs-search", entry)))
    assert names == {"docs__search"}
    assert [failure.reason for failure in failures] == ["ToolNotFound", "PatternsWithheld"]


def test_two_entries_cannot_share_an_alias():
    entries = [{"type": "mcp", "name": "docs-search", **parameter(value=v)} for v in (1, True)]
    names, [failure] = served(*manifests(with_globs(*entries)))
    assert (names, "rename one" in failure.message) == ({"docs__fetch"}, True)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*", "docs__search docs__fetch wiki__search wiki__fetch"),
        (" docs__search ", "docs__search"),
        ("*__fetch", "docs__fetch wiki__fetch"),
        ("w*", "wiki__search wiki__fetch"),
        ("*rch", "docs__search wiki__search"),
        ("search", ""),
        ("Docs__*", ""),
    ],
)
def test_a_glob_is_on_the_prefixed_name_and_one_that_fits_no_server_is_reported(pattern, names):
    found, failures = served(*manifests(with_globs(allow=[pattern])))
    assert found == set(names.split())
    assert [failure.reason for failure in failures] == ([] if names else ["PatternMatchesNoServer"])


@pytest.mark.parametrize(("value", "servers"), [("a", ("docs",)), (from_secret("no", "key"), ())])
def test_a_server_that_a_glob_selects_gets_the_agents_overrides_or_is_withheld(value, servers):
    manifest = with_globs()
    manifest["spec"]["overrides"] = [override({"Authorization": value})]
    rendered = namespaces.render("team", files.Objects(*manifests(manifest))).config()
    assert (rendered.agents[0].servers, tuple(rendered.agents[0].headers)) == (servers, servers)
    assert selections.loads(selections.dumps(rendered)).agents == {"a": servers}


def test_a_pattern_of_a_rule_or_gate_that_matches_no_tool_is_reported():
    policy = {"rules": [{"tools": ["serch"], "require": "true"}], "approval": [{"tools": ["s*"]}]}
    server = MCPServer.parse(manifests(**policy)[0])
    assert status.unmatched_patterns(server, ["search"]) == ('rules[0] "serch"',)
