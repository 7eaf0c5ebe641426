"""An Agent's parameters: those that the controller fills in, and those that wait for a Query."""

import pytest
from msgspec.structs import replace

from pillion_core import config
from pillion_core.mcp.tool import Tool
from pillion_core.parameters import ParameterError, for_query
from pillion_runtime.proxy.policy.selection import Selection, plan
from tests.controller.objects import agent, core, from_config_map, override, tool
from tests.controller.render.files import refusal, render
from tests.support.kube.manifests import from_secret, mcp_server

OTHERS = (
    mcp_server("docs", url="http://127.0.0.1:1/mcp", headers={"Authorization": "shared"}),
    tool("docs-search", "docs"),
    core("ConfigMap", "shop", data={"name": "{{.tone}} & Co\n"}),
    core("Secret", "codes", stringData={"door": "4711"}),
)
SEARCH = Tool("search", {}, from_modern=False)


def given(name, value):
    return {"name": name, "valueFrom" if isinstance(value, dict) else "value": value}


def asked(name):
    return {"queryParameterRef": {"name": name}}


def prompted(prompt, **values):
    parameters = [given(name, value) for name, value in values.items()]
    return agent("a", "docs-search", prompt=prompt, parameters=parameters)


def stored(manifest):
    return config.loads(config.dumps(render(*OTHERS, manifest).config))


def planned(made, parameters=None, secret=()):
    """What a pod of the Agent gets or, with parameters, a Query's run."""
    if parameters is not None:
        made = replace(made, agents=(for_query(made.agents[0], parameters, secret),))
    return plan(made, Selection(agent="a"))


def test_values_config_maps_and_secrets_fill_a_prompt_that_every_sidecar_can_serve():
    optional = {"secretKeyRef": {"name": "gone", "key": "k", "optional": True}}
    manifest = prompted(
        "Be {{ .tone }} at {{.shop}}, {{.floor}}: {{.door}}.{{if .extra}} {{.extra}}{{end}}",
        tone="dry",
        floor=2,
        shop=from_config_map("shop", "name"),
        door=from_secret("codes", "door"),
        extra=optional,
        unread=from_secret("gone", "k"),
    )
    [made] = stored(manifest).agents
    assert (made.prompt, made.requires) == ("Be dry at {{.tone}} & Co, 2: 4711.", ())


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (prompted("{{.tone | upper}}", tone="a"), "spec.prompt: line 1: {{.tone | upper}} has a"),
        (prompted("{{.tnoe}}", tone="a"), "{{.tnoe}} has no value; give it one"),
        (prompted("{{.a}}", a=from_secret("gone", "k")), 'parameter "a": Secret "gone" is not'),
        (prompted("{{.a}}", a={"serviceRef": {"name": "s"}}), "serviceRef: unknown field"),
    ],
)
def test_a_prompt_that_cannot_be_filled_in_is_refused_with_the_cause(manifest, cause):
    assert cause in refusal(*OTHERS, manifest)


def test_a_prompt_that_needs_a_query_is_served_only_to_one():
    made = stored(prompted("{{.tone}} for {{.who}}", tone="Dry", who=asked("user-name")))
    alone = planned(made)
    assert (alone.agent, alone.grants) == (None, {})
    assert "runs only for a Query" in alone.problems[0]
    assert made.agents[0].requires == ("agent.template",)
    run = planned(made, {"user-name": "{{.tone}}"})
    assert (run.agent.prompt, list(run.grants)) == ("Dry for {{.tone}}", ["docs"])
    with pytest.raises(ParameterError, match='its prompt needs the parameter "user-name"'):
        planned(made, {})
    with pytest.raises(ParameterError, match="comes from a Secret"):
        planned(made, {"user-name": "x"}, {"user-name"})


def test_a_fixed_argument_from_a_query_is_served_only_to_one_and_no_glob_gives_the_tool():
    fixed = [given("team", "t-{{.Query.team}}"), given("key", asked("key")), given("n", "1")]
    narrowed = {"type": "mcp", "name": "find", "partial": {"name": "docs-search"}}
    narrowed["partial"]["parameters"] = fixed
    made = stored(agent("a", narrowed, pillion={"tools": {"allow": ["docs__*"]}}))
    alone = planned(made)
    assert (alone.grants["docs"].aliases, alone.grants["docs"].terms(SEARCH)) == ({}, None)
    assert "only a Query gets tool find" in alone.problems[0]
    grant = planned(made, {"team": "7", "key": "k"}, {"key"}).grants["docs"]
    terms = grant.terms(SEARCH, "find")
    assert (terms.fixed, terms.secret) == ({"team": "t-7", "key": "k", "n": "1"}, ("key",))
    assert grant.terms(SEARCH) is None
    with pytest.raises(ParameterError, match='its tool "find" needs the parameter "team"'):
        planned(made, {"key": "k"})


def test_a_header_from_a_query_never_falls_back_to_the_shared_credential():
    overrides = [override({"authorization": "first", "X-A": asked("a")})]
    overrides.append(override({"Authorization": asked("token"), "x-a": "last"}))
    globs = {"tools": {"allow": ["docs__*"]}}
    made = stored(agent("a", "docs-search", overrides=overrides, pillion=globs))
    assert planned(made).grants == {}
    grant = planned(made, {"token": "Bearer t\n"}, {"token"}).grants["docs"]
    assert grant.headers == {"Authorization": "Bearer t", "x-a": "last"}
    assert "Authorization" in grant.server.secret_headers
    assert grant.terms(Tool("other", {}, from_modern=False))
    for parameters in ({}, {"token": " "}, {"token": "a\nb"}):
        with pytest.raises(ParameterError, match="token"):
            planned(made, parameters)
