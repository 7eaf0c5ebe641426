"""What the controller makes of http and builtin Tools, and what an older sidecar makes of that."""

import pytest

from pillion_core import config
from pillion_runtime.proxy.policy.selection import Selection, plan
from tests.controller.objects import agent, gated, override, resource, tool
from tests.controller.render.files import refusal, render
from tests.http_tools.manifests import builtin, entry, http_tool
from tests.support.kube.manifests import from_secret, mcp_server

URL = "http://127.0.0.1:1"
DOCS = mcp_server("docs", url=f"{URL}/mcp"), tool("docs-search", "docs")


def rendered(manifest):
    [server] = render(manifest).config.servers
    return server


@pytest.mark.parametrize(
    ("method", "hints"),
    [
        (None, {"readOnlyHint": True}),
        ("PATCH", {"readOnlyHint": False, "idempotentHint": False}),
        ("DELETE", {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True}),
    ],
)
def test_the_method_gives_the_hints(method, hints):
    assert rendered(http_tool("t", URL, method)).tool.definition["annotations"] == hints


def test_a_tools_own_hint_wins_over_its_methods():
    search = http_tool("t", URL, "POST", spec={"annotations": {"readOnlyHint": True}})
    assert rendered(search).tool.definition["annotations"]["readOnlyHint"] is True


def test_a_tool_with_no_schema_gets_one_from_its_templates():
    body = '{"a": "{{.input.a}}"{{if .input.b}}, "b": {{.input.b}}{{end}}}'
    server = rendered(http_tool("t", URL + "/{id}", "PUT", body=body))
    schema = server.tool.definition["inputSchema"]
    assert (set(schema["properties"]), schema["required"]) == ({"a", "b", "id"}, ["a", "id"])


@pytest.mark.parametrize(("written", "seconds"), [(None, 30), ("45", 45), ("2m", 120), ("0", 30)])
def test_the_timeout_bounds_the_call(written, seconds):
    assert rendered(http_tool("t", URL, timeout=written)).tool_call_timeout == seconds


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (http_tool("t", "https://{host}/"), "spec.http.url: an argument may not choose the host"),
        (http_tool("t", URL, "POST", body="{{range .a}}"), "line 1: {{range .a}} has the action"),
        (http_tool("t", URL, "POST", body='{"a": "{{.key}}"}'), "{{.key}} has no value"),
        (http_tool("t", URL, "POST", body="{'a': '{{.input.a}}'}"), "the body is not JSON"),
        (http_tool("t", URL, headers={"X-Key": from_secret("gone", "k")}), 'Secret "gone" is not'),
        (http_tool("t", URL, spec={"inputSchema": {"type": "array"}}), "spec.inputSchema"),
        (gated(http_tool("t", URL), requried=True), "approval.requried: unknown field"),
        (resource("Tool", "t", {"type": "http"}), "a Tool of type http needs it"),
        (builtin("t", "shell"), '"shell" is neither noop nor terminate'),
    ],
)
def test_a_tool_that_cannot_work_is_withheld_and_fails_an_agent_that_lists_it(manifest, cause):
    unlisted = render(manifest)
    assert cause in unlisted.config.servers[0].withheld
    assert cause in unlisted.warnings[0]
    assert cause in refusal(manifest, agent("a", entry("t")))


def test_only_a_pod_of_an_agent_that_lists_the_tool_gets_it():
    everything = agent("all", pillion={"tools": {"allow": ["*"]}})
    made = render(*DOCS, http_tool("t", URL), agent("a", entry("t")), everything).config
    got = {name: list(plan(made, Selection(agent=name)).grants) for name in (None, "all", "a")}
    assert got == {None: ["docs"], "all": ["docs"], "a": ["tool:t"]}


def test_an_agents_overrides_do_not_reach_an_http_tool():
    lists = agent("a", "docs-search", entry("t"), overrides=[override({"Authorization": "x"})])
    [made] = render(*DOCS, http_tool("t", URL), lists).config.agents
    assert list(made.headers) == ["docs"]


def test_an_entry_cannot_take_the_name_of_a_listed_tool():
    namesake = entry("t", partial={"name": "docs-search"})
    assert 'another entry is named "t"' in refusal(
        *DOCS, http_tool("t", URL), agent("a", entry("t"), namesake)
    )


def test_a_sidecar_that_lacks_the_feature_withholds_the_tool_and_keeps_the_others(monkeypatch):
    lists = agent("a", "docs-search", entry("t"), outputSchema={"type": "object"})
    written = config.dumps(render(*DOCS, http_tool("t", URL), lists).config)
    monkeypatch.setattr(config, "FEATURES", config.FEATURES - {"declared-tools"})
    grants = plan(config.loads(written), Selection(agent="a")).grants
    assert (grants["docs"].server.withheld, list(grants["docs"].tools)) == (None, ["search"])
    assert "restart the pod" in grants["tool:t"].server.withheld
