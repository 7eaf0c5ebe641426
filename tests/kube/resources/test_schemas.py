"""The models, and what is derived from them."""

import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_kube.resources import crds
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, MODEL, TOOL, TOOL_APPROVAL, USER_LOGIN
from pillion_kube.resources.parts.duration import seconds
from tests.controller.objects import agent, tool
from tests.kube.resources.schema_cases import INVALID, VALID, header, server
from tests.support.processes import ROOT

MODELS = {kind.name: model for kind, model in crds.MODELS.items()}
PAGES = {
    MCP_SERVER: "mcpserver",
    TOOL: "tool",
    AGENT: "agent-resource",
    MODEL: "model",
    TOOL_APPROVAL: "broker",
    USER_LOGIN: "users",
}


def fields(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}{name}", field
        yield from fields(field, f"{path}{name}.")


def own_fields(kind):
    schema = crds.definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return {path: field for path, field in fields(schema) if "." in path}


@pytest.mark.parametrize("kind", PAGES)
def test_the_charts_crd_is_the_models(kind):
    written = (ROOT / f"charts/pillion/templates/crds/{kind.plural}.yaml").read_text()
    assert written == crds.manifest(kind), crds.__doc__


@pytest.mark.parametrize("kind", PAGES)
def test_every_field_has_a_description_and_is_on_its_reference_page(kind):
    words = set(re.findall(r"\w+", (ROOT / f"docs/{PAGES[kind]}.md").read_text()))
    for path, field in own_fields(kind).items():
        assert field.get("description"), path
        assert ".conditions." in path or path.rpartition(".")[2] in words, path


def test_no_setting_of_pillions_is_written_into_objects_that_do_not_set_it():
    defaulted = {path for path, field in own_fields(MCP_SERVER).items() if "default" in field}
    # Ark's defaults for a signing key reach only the objects that name such a key.
    own = {path for path in defaulted if ".pillion." in path and ".privateKeyJWT." not in path}
    assert own == {"spec.pillion.retry.policy"}


@pytest.mark.parametrize("manifest", VALID)
def test_what_the_api_server_accepts_is_read(manifest):
    assert MODELS[manifest["kind"]].parse(manifest).metadata.name == manifest["metadata"]["name"]


@pytest.mark.parametrize(("manifest", "field"), INVALID)
def test_what_the_api_server_refuses_is_refused_by_the_same_name(manifest, field):
    with pytest.raises(InvalidError, match=re.escape(f"{field}:")):
        MODELS[manifest["kind"]].parse(manifest)


@pytest.mark.parametrize(
    ("write", "slip", "advice", "followed"),
    [
        (lambda v: server(timeout=v), 30, "such as 30s", "30s"),
        (lambda v: server(timeout=v), "30", "such as 30s", "30s"),
        (lambda v: server(toolCallTimeout=v), 0, "above zero", "500ms"),
        (lambda v: server(pollInterval=v), 1.5, "such as 30s", "1m30s"),
        (lambda v: server(pollInterval=v), 0, "in quotes", "0"),
        (lambda v: server(headers=header({"value": v})), 1234, "in quotes", "1234"),
        (lambda v: server(description=v), ["a"], "must be a string", "a"),
        (lambda v: server(pillion={"shareWith": [v]}), 1.5, "Kubernetes name", "1-5"),
        (lambda v: server(pillion={"shareWith": [v]}), "team-", "no dash at an end", "team"),
        (lambda v: server(pillion={"tools": {"deny": [v]}}), None, "must be a string", "a"),
        (lambda v: tool("a", "docs", namespace=v), "Team", "Kubernetes name", "team"),
        (lambda v: agent("a", mcpServers=[{"name": "a", "url": v}]), 80, "URL", "http://a:80"),
    ],
)
def test_advice_works_when_followed(write, slip, advice, followed):
    model = MODELS[write(slip)["kind"]]
    with pytest.raises(InvalidError, match=advice) as caught:
        model.parse(write(slip))
    assert ("quotes" in str(caught.value)) == ("quotes" in advice)
    assert model.parse(write(followed))


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def complaint(manifest, path, value):
    changed = parent = copy.deepcopy(manifest)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    try:
        MODELS[manifest["kind"]].parse(changed)
    except InvalidError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("value", [30, 0, -1, 1.5, True])
def test_wherever_quotes_are_advised_they_are_enough(value):
    advised = [
        (manifest, path)
        for manifest in VALID
        for path in places(manifest)
        if "quotes" in complaint(manifest, path, value)
    ]
    assert advised
    for manifest, path in advised:
        assert complaint(manifest, path, json.dumps(value)) == "", path


def test_a_refusal_never_quotes_a_value():
    with pytest.raises(InvalidError) as caught:
        MODELS["MCPServer"].parse(server(headers=header("Bearer hunter2")))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "length"),
    [("0", 0), ("1m30s", 90), ("500ms", 0.5), ("1.5h", 5400), (".5s", 0.5), ("2m5ms", 120.005)],
)
def test_durations(text, length):
    assert seconds(text) == pytest.approx(length)


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999), st.integers(0, 999))
def test_the_parts_of_a_duration_add_up(hours, minutes, whole, thousandths):
    expected = hours * 3600 + minutes * 60 + whole + thousandths / 1000
    assert seconds(f"{hours}h{minutes}m{whole}s{thousandths}ms") == pytest.approx(expected)
