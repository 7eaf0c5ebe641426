"""Agents, their Tools and overrides, and servers that other namespaces share."""

import pytest

from pillion_controller.render import namespaces, scope, tools
from pillion_core.config import InlineServer, ToolRef
from pillion_kube.resources.base import Metadata
from tests.controller.objects import agent, core, override, resource, tool, with_metadata
from tests.controller.render.files import Objects
from tests.support.kube.manifests import from_secret, mcp_server

URL = "http://127.0.0.1:1/mcp"
DOCS, WIKI = ToolRef("docs", "search"), ToolRef("wiki", "search")


def resolve(manifest, *more):
    objects = Objects(
        with_metadata(mcp_server("docs", url=URL), labels={"tier": "gold"}),
        mcp_server("wiki", url=URL),
        tool("docs-search", "docs"),
        tool("wiki-search", "wiki"),
        manifest,
        *more,
    )
    return namespaces.render("team", objects).agents[0]


def overriding(*overrides):
    return resolve(agent("a", "docs-search", "wiki-search", overrides=list(overrides)))


def reasons(resolved):
    return [failure.reason for failure in resolved.failures]


def shared(namespace="platform", name="notion", users=("team",), **options):
    manifest = mcp_server(name, url=URL, pillion={"shareWith": list(users)}, **options)
    return with_metadata(manifest, namespace=namespace)


def importing(text):
    return with_metadata(core("Namespace", "team"), annotations={"pillion.dev/import": text})


def servers(*bodies):
    rendering = namespaces.render("team", Objects(*bodies))
    return {server.name: server for server in rendering.config().servers}, rendering


def test_an_agent_gets_the_tools_that_exist_and_is_told_of_the_rest():
    resolved = resolve(
        agent("a", {"type": "custom", "name": "wiki-search"}, "absent", "lost", "web", prompt="Hi"),
        tool("lost", "absent"),
        resource("Tool", "web", {"type": "team"}),
    )
    assert (resolved.entry.prompt, resolved.entry.tools) == ("Hi", (WIKI,))
    assert reasons(resolved) == ["ToolNotFound", "ServerNotFound", "ToolTypeMismatch"]
    assert len(resolved.entry.problems) == 3


def test_what_pillion_does_not_act_on_is_reported_and_is_no_failure():
    tools = [{"type": "agent", "name": "web"}, {"type": "mcp", "name": "docs-search"}]
    tools[0]["functions"] = [{"name": "jq"}]
    resolved = resolve(agent("a", *tools, executionEngine={"name": "e"}))
    assert (resolved.entry.tools, resolved.entry.headers, resolved.failures) == ((DOCS,), {}, ())
    ignored = {"executionEngine", "tools[0]"}
    assert set(resolved.ignored_fields) == ignored


@pytest.mark.parametrize(
    "spec",
    [{"prompt": "Explain {{ .Values.image }}."}, {"prompt": "Hi", "parameters": [{"name": "a"}]}],
)
def test_a_prompt_that_is_no_template_is_served_as_it_is(spec):
    resolved = resolve(agent("a", "docs-search", **spec))
    assert (resolved.entry.prompt, resolved.failures) == (spec["prompt"], ())


def test_the_entry_names_the_headers_that_came_from_a_secret():
    overrides = [override({"X-Key": from_secret("keys", "key"), "X-Team": "a"})]
    keys = core("Secret", "keys", data={"key": "b25l"})
    entry = resolve(agent("a", "docs-search", overrides=overrides), keys).entry
    assert entry.headers == {"docs": {"X-Key": "one", "X-Team": "a"}}
    assert entry.secret_headers == ("X-Key",)


def test_later_overrides_win_in_any_case():
    resolved = overriding(
        override({"x-key": "all", "X-Team": "a"}),
        override({"X-Key": "gold"}, matchLabels={"tier": "gold"}),
    )
    assert resolved.entry.headers == {
        "docs": {"X-Key": "gold", "X-Team": "a"},
        "wiki": {"x-key": "all", "X-Team": "a"},
    }


@pytest.mark.parametrize(
    ("operator", "values", "matched"),
    [
        ("In", ["gold"], {"docs"}),
        ("In", ["tin"], set()),
        ("NotIn", ["gold"], {"wiki"}),
        ("Exists", [], {"docs"}),
        ("DoesNotExist", [], {"wiki"}),
    ],
)
def test_selector_expressions(operator, values, matched):
    requirement = {"key": "tier", "operator": operator, "values": values}
    resolved = overriding(override({"X-Key": "a"}, matchExpressions=[requirement]))
    assert resolved.entry.headers.keys() == matched


@pytest.mark.parametrize(
    "value", [from_secret("absent", "key"), {"queryParameterRef": {"key": "token"}}, "a\nb"]
)
def test_an_override_that_does_not_resolve_never_falls_back_to_the_shared_credential(value):
    resolved = overriding(override({"Authorization": value}, matchLabels={"tier": "gold"}))
    assert (resolved.entry.tools, reasons(resolved)) == ((WIKI,), ["OverrideUnresolved"])


def test_a_selector_that_makes_no_sense_withholds_every_server():
    requirement = {"key": "tier", "operator": "In"}
    assert overriding(override({"A": "b"}, matchExpressions=[requirement])).entry.tools == ()


def test_inline_servers_are_kept_unless_their_name_is_taken():
    inline = [{"name": name, "url": URL} for name in ("memory", "memory", "docs", "a/b")]
    resolved = resolve(agent("a", "docs-search", mcpServers=inline))
    assert resolved.entry.mcp_servers == (InlineServer("memory", URL),)
    assert reasons(resolved) == ["InvalidSpec"] * 3


def test_an_agent_that_is_not_understood_is_withheld():
    resolved = resolve(agent("a", "docs-search", restrictionOfTomorrow=True))
    assert resolved.entry.withheld
    assert resolved.entry.tools == ()


def test_an_imported_server_is_like_a_local_one():
    manifest = agent("a", "find", overrides=[override({"X-User": "a"})])
    found, rendering = servers(
        importing(" platform/notion ,\n"), shared(), tool("find", "notion"), manifest
    )
    assert (found["notion"].source, found["notion"].agent_only) == ("platform/notion", False)
    assert rendering.agents[0].entry.headers == {"notion": {"X-User": "a"}}
    assert rendering.import_problems == []


def test_a_share_that_nobody_asked_for_gives_nothing():
    assert servers(shared(), tool("unused", "notion", namespace="platform"))[0] == {}


def test_a_refusal_does_not_reveal_whether_the_server_exists():
    wish = importing("platform/notion")
    unshared, absent = servers(wish, shared(users=["other"]))[0], servers(wish)[0]
    assert unshared == absent
    assert "shareWith" in absent["notion"].withheld


def test_a_shared_servers_fault_is_not_told_to_its_users():
    broken = shared(headers={"X-Key": from_secret("private-name", "key")})
    withheld = servers(importing("platform/notion"), broken)[0]["notion"].withheld
    assert "see its status" in withheld
    assert "private-name" not in withheld


def test_an_import_never_displaces_a_local_server_and_two_of_a_name_are_both_left_out():
    found, rendering = servers(
        importing("platform/docs,platform/notion,other/notion,no-slash"),
        *(shared(name="docs"), shared(), shared("other")),
        mcp_server("docs", url=URL),
    )
    assert found["docs"].source == "team/docs"
    assert "two imports" in found["notion"].withheld
    assert len(rendering.import_problems) == 4


@pytest.mark.parametrize(
    ("users", "tools"), [(["team"], (ToolRef("platform_docs", "search"),)), ([], ())]
)
def test_a_tool_of_another_namespace_is_never_bound_to_a_local_namesake(users, tools):
    foreign = tool("find", "docs", namespace="platform")
    manifest = agent("a", "find", overrides=[override({"X-Key": "for local servers"})])
    resolved = resolve(manifest, foreign, shared(name="docs", users=users))
    assert (resolved.entry.tools, resolved.entry.headers) == (tools, {})


def test_an_agent_cannot_reroute_a_shared_credential():
    manifest = agent("a", "find", overrides=[override({"Host": "elsewhere"})])
    _, rendering = servers(importing("platform/notion"), shared(), tool("find", "notion"), manifest)
    assert rendering.agents[0].entry.tools == ()


def test_a_generated_tool_with_space_in_its_name_does_not_grant_its_neighbour():
    [made] = tools.plan(
        Metadata(name="docs", namespace="team"), [{"name": "add "}], {}, [], ()
    ).create
    generated = {"kind": "Tool", **tools.outline(made)}
    resolved = resolve(agent("a", made["metadata"]["name"]), generated)
    assert resolved.entry.tools == (ToolRef("docs", "add "),)


def test_an_import_annotation_of_the_largest_size_is_read():
    found = scope.imports(Objects(importing("a" + " " * 250_000 + "b, platform/notion")), "team")
    assert found[0] == [("platform", "notion")]
