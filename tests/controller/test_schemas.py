"""The models, and what is derived from them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.kinds import AGENT, MCP_SERVER, TOOL
from pillion_controller.resources import crds
from pillion_controller.resources.base import InvalidError
from pillion_controller.resources.duration import seconds
from tests.controller.schema_cases import INVALID, VALID, header, server
from tests.support.processes import ROOT

MODELS = {kind.name: model for kind, model in crds.MODELS.items()}
PAGES = {MCP_SERVER: "mcpserver", TOOL: "tool", AGENT: "agent-resource"}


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
    assert {path for path in defaulted if ".pillion." in path} == {"spec.pillion.retry.policy"}


@pytest.mark.parametrize("manifest", VALID)
def test_what_the_api_server_accepts_is_read(manifest):
    assert MODELS[manifest["kind"]].parse(manifest).metadata.name == manifest["metadata"]["name"]


@pytest.mark.parametrize(("manifest", "field"), INVALID)
def test_what_the_api_server_refuses_is_refused_by_the_same_name(manifest, field):
    with pytest.raises(InvalidError, match=re.escape(f"{field}:")):
        MODELS[manifest["kind"]].parse(manifest)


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
