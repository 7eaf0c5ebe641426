"""URI templates and mirrored parameters, as pure functions."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from pillion_core.mcp import param_headers
from pillion_runtime.proxy.methods.resources import fits

LITERAL = st.text("ab/", max_size=3)


@given(st.lists(LITERAL, min_size=1, max_size=4), st.text("ab/", max_size=10))
def test_a_template_fits_what_its_regex_would(literals, uri):
    assert fits("{x}".join(literals), uri) == bool(re.fullmatch(".*".join(literals), uri))


@given(st.text() | st.booleans() | st.integers(-(2**53), 2**53))
def test_a_derived_header_agrees_with_its_argument_and_no_other(value):
    inner = {"properties": {"b": {"type": "string", "x-mcp-header": "B"}}}
    mirror = param_headers.mirrored({"properties": {"a": inner}})
    arguments = Raw(json.dumps({"a": {"b": value}}))
    header = param_headers.derive(mirror, arguments)["Mcp-Param-B"]
    argument = param_headers.argument(arguments, ("a", "b"))
    assert param_headers.agrees(header, argument)
    assert not param_headers.agrees(header + "x", argument)
    assert not param_headers.agrees(None, argument)
    assert param_headers.derive(mirror, Raw(b'{"a": null}')) == {}


MARKED = {"type": "string", "x-mcp-header": "A"}


@pytest.mark.parametrize(
    "schema",
    [
        MARKED,
        {"properties": {"a": {**MARKED, "type": "number"}}},
        {"properties": {"a": {"items": MARKED}}},
        {"anyOf": [{"properties": {"a": MARKED}}]},
        {"properties": {"a": MARKED, "b": {**MARKED, "x-mcp-header": "a"}}},
    ],
)
def test_an_annotation_out_of_place_is_invalid(schema):
    with pytest.raises(ValueError, match="x-mcp-header"):
        param_headers.mirrored(schema)
