"""From Models and Agents to what a pod may call."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.render import namespaces
from pillion_core import config
from pillion_runtime.proxy.policy.models import card, granted, overridden
from tests.controller.render.files import Objects, refusal, render
from tests.models.objects import agent, from_secret, key_secret, model, override
from tests.models.provider import KEY

INLINE = [{"name": "docs", "url": "http://127.0.0.1:1/mcp"}]
FROM_QUERY = {"valueFrom": {"queryParameterRef": {"name": "tenant"}}}


def rendering(*bodies):
    return namespaces.render("team", Objects(key_secret(), *bodies))


def only(body, *others):
    [resolved] = rendering(body, *others).models
    return resolved


def for_pod(*bodies, names=(), **query):
    whole = config.loads(config.dumps(rendering(*bodies).config()))
    return granted(whole, names, next(iter(whole.agents), None), **query)


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        (model("a"), {"Authorization": f"Bearer {KEY}"}),
        (model("a", apiKey=None), {}),
        (model("a", apiKey=" literal\r\n"), {"Authorization": "Bearer literal"}),
        (model("a", "anthropic", version="7"), {"x-api-key": KEY, "anthropic-version": "7"}),
        (model("a", "azure", apiKey=None, auth={"apiKey": from_secret()}), {"api-key": KEY}),
        (model("a", "azure", spec={"provider": None, "type": "azure"}), {"api-key": KEY}),
        (model("a", "bedrock", accessKeyId="unused"), {"Authorization": f"Bearer {KEY}"}),
        (
            model("a", headers=[{"name": "authorization", "value": {"value": "Basic YTpi"}}]),
            {"authorization": "Basic YTpi"},
        ),
    ],
)
def test_each_provider_gets_its_key_in_its_own_header(body, sent):
    assert only(body).entry.headers == sent


def test_bedrocks_address_comes_from_its_region():
    entry = only(
        model("a", "bedrock", None, region="EU-West-1", maxTokens=9, temperature="1")
    ).entry
    assert entry.url == "https://bedrock-runtime.eu-west-1.amazonaws.com"
    assert entry.properties == {"max_tokens": 9, "temperature": 1}


def test_properties_become_json_values_and_anthropic_takes_only_two():
    texts = {"temperature": " 0.2", "store": "False", "stop": '["a"]', "user": "7", "effort": "low"}
    written = {name: {"value": text} for name, text in texts.items()}
    typed = {"temperature": 0.2, "store": False, "stop": ["a"], "user": "7", "effort": "low"}
    assert only(model("a", properties=written)).entry.properties == typed
    assert only(model("a", "anthropic", properties=written)).entry.properties == {
        "temperature": 0.2
    }


@given(st.text() | st.sampled_from(["1e999", "9" * 30, "NaN", "[" * 5000, '"\\ud800"', "null"]))
def test_no_property_keeps_a_sidecar_from_reading_the_config(text):
    [entry] = for_pod(model("a", properties={"p": {"value": text}}), names="*").values()
    assert json.loads(json.dumps(card(entry)))["name"] == "a"


@pytest.mark.parametrize(
    ("body", "reason", "said"),
    [
        (model("a", apiKey=from_secret(key="x")), "ModelUnresolved", r'apiKey: .* no key "x"'),
        (model("a", apiKey=from_secret("pillion-config")), "ModelUnresolved", "own config"),
        (model("a", apiKey=f"a\n{KEY}"), "ModelUnresolved", "apiKey: .*line break"),
        (model("a", url="llm:80/v1"), "ModelUnresolved", "baseUrl: it must be a full URL"),
        (model("a", url=f"http://a:{KEY}@llm"), "ModelUnresolved", "user or password"),
        (model("a", spec={"model": {"value": ".."}}), "ModelUnresolved", "model: it must be"),
        (model("a", "bedrock", None, region="a.b/c"), "ModelUnresolved", "region: it must be"),
        (model("a", "azure", auth={"managedIdentity": {}}), "AuthenticationUnsupported", "managed"),
        (model("a", "bedrock", apiKey=None), "AuthenticationUnsupported", "AWS identity"),
        (model("a", spec={"provider": "azure"}), "InvalidSpec", "spec.config: it must hold"),
    ],
)
def test_a_model_that_cannot_be_used_is_withheld_with_the_cause(body, reason, said):
    resolved = only(body)
    assert resolved.entry == config.Model("a", withheld=resolved.failure.message)
    assert resolved.failure.reason == reason
    assert re.search(said, resolved.failure.message)
    assert KEY not in resolved.failure.message


def test_a_pod_gets_its_agents_model_and_those_that_it_names():
    models = [model(name) for name in ("default", "a", "b")]
    assert for_pod(*models) == {}
    assert set(for_pod(*models, agent())) == {"default"}
    assert set(for_pod(*models, agent(modelRef={"name": "a"}), names=["b"])) == {"a", "b"}
    assert set(for_pod(*models, names=["*"])) == {"default", "a", "b"}


@pytest.mark.parametrize("reference", [{"name": "gone"}, {"name": "a", "namespace": "other"}])
def test_an_agent_whose_model_is_missing_keeps_its_tools_in_every_release(reference):
    bodies = model("a"), model("default"), agent(modelRef=reference, mcpServers=INLINE)
    whole = rendering(*bodies)
    [entry], [failure] = whole.config().agents, whole.agents[0].failures
    assert (failure.reason, entry.withheld, entry.requires) == ("ModelNotFound", None, ())
    assert [server.name for server in entry.mcp_servers] == ["docs"]
    assert [bool(each.withheld) for each in for_pod(*bodies).values()] == [True]
    assert failure.message in render(key_secret(), *bodies, namespace="team").warnings[0]


def test_an_agent_that_names_no_model_needs_none():
    [resolved] = rendering(agent()).agents
    assert (resolved.entry.model, resolved.failures) == (None, ())


def test_headers_are_the_models_then_the_agents_then_the_querys():
    own = [{"name": name, "value": {"value": "model"}} for name in "ABC"]
    overrides = [
        override("B", "earlier"),
        override("b", "agent", tier="gold"),
        override("C", from_secret()),
        override("A", "unselected", tier="tin"),
    ]
    body = model("default", apiKey=None, headers=own, labels={"tier": "gold"})
    entry = for_pod(body, agent(overrides=overrides))["default"]
    assert (entry.headers, "C" in entry.secret_headers) == (
        {"A": "model", "b": "agent", "C": KEY},
        True,
    )
    assert overridden(entry, {"c": "query"}, ()).headers == {
        "A": "model",
        "b": "agent",
        "c": "query",
    }


@pytest.mark.parametrize(
    "written",
    [
        override("X-Key", from_secret("gone")),
        override("Host", "other"),
        override("authorization", "Bearer own", tier="typo"),
    ],
)
def test_an_override_in_doubt_never_falls_back_on_the_models_own_key(written):
    bodies = model("default"), agent(overrides=[written], mcpServers=INLINE)
    entry = for_pod(*bodies, names=["default"])["default"]
    assert (entry.headers, "overrides[0]" in entry.withheld) == ({}, True)
    assert rendering(*bodies).config().agents[0].mcp_servers


def test_a_header_from_a_querys_parameter_needs_that_query():
    bodies = model("default"), agent(overrides=[override("X-Tenant", FROM_QUERY)])
    assert 'parameter "tenant"' in for_pod(*bodies)["default"].withheld
    assert "line break" in for_pod(*bodies, parameters={"tenant": "a\nb"})["default"].withheld
    entry = for_pod(*bodies, parameters={"tenant": "a"}, secret_parameters=["tenant"])["default"]
    assert (entry.headers["X-Tenant"], "X-Tenant" in entry.secret_headers) == ("a", True)


def test_files_with_a_broken_model_are_warned_of_and_an_invalid_one_is_refused():
    assert 'Secret "model-key" is not in' in render(model("a")).warnings[0]
    assert "spec.provider: set it to one of" in refusal(model("a", spec={"provider": None}))


def test_a_config_that_is_too_large_withholds_its_largest_model():
    large = model("large", properties={"stop": {"value": "x" * 9000}})
    fitted, cut = namespaces.fit(rendering(large, model("small")).config(), 4000)
    assert [each.name for each in cut] == ["large"]
    assert [bool(each.withheld) for each in fitted.models] == [True, False]
