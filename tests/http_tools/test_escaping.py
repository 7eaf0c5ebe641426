"""An argument fills its place in a URL or a body as a value, whatever it holds."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.http_tools import url
from pillion_core.http_tools.body import Body
from pillion_core.templates import MissingValue, TemplateError

_MARKS = [*"./\\?&=#%@:;{}\"'<> \r\n\0é", "..", "%2e", "%2F", "{b}", "{{.key}}", "a"]
TEXTS = st.lists(st.sampled_from(_MARKS), max_size=6).map("".join) | st.text(max_size=8)
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@given(TEXTS, TEXTS)
def test_no_argument_changes_the_shape_of_a_url(a, b):
    try:
        filled = url.fill("/items/{a}/notes?q={b}&n=1", {"a": a, "b": b})
    except TemplateError:
        assert a == "" or "." in unquote(a)
        return
    parts = urlsplit(f"http://host{filled}")
    assert [*map(unquote, parts.path.split("/"))] == ["", "items", a, "notes"]
    assert not {".", ".."} & set(a.replace("\\", "/").split("/"))
    assert parse_qsl(parts.query, keep_blank_values=True) == [("q", b), ("n", "1")]
    assert (parts.netloc, parts.fragment, filled.isascii()) == ("host", "", True)


@pytest.mark.parametrize("value", ["", ".", "..", "../x", "x/../y", "x\\..", "%2e%2E", "..;x"])
def test_an_argument_that_a_server_could_resolve_is_refused_in_a_path(value):
    with pytest.raises(TemplateError, match='"a" is part of a path'):
        url.fill("/items/{a}", {"a": value})


def test_two_arguments_cannot_make_dots_together():
    with pytest.raises(TemplateError, match="part of a path"):
        url.fill("/{a}{b}/x", {"a": ".", "b": "."})


def test_numbers_and_ordinary_dots_fill_a_path():
    filled = url.fill("/é/{x},{y}/{file}", {"x": 31, "y": 8.5, "file": "a..b.txt"})
    assert filled == "/%C3%A9/31,8.5/a..b.txt"


def test_only_an_optional_argument_takes_its_query_parameter_with_it():
    assert url.fill("/?a={a}&b={b}", {"b": False}, optional={"a"}) == "/?b=false"
    with pytest.raises(MissingValue):
        url.fill("/?a={a}", {})


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("https://{host}/x", "may not choose the host"),
        ("https://api.test:{port}/x", "may not choose the host"),
        ("https://api.test{path}", "may not choose the host"),
        ("{url}", "must be a full URL"),
        ("https://api.test/?{query}", "would name a query parameter"),
        ("https://api.test/?a=1&{key}=2", "would name a query parameter"),
        ("https://api.test/{{.input.id}}", "write an argument as {name}"),
    ],
)
def test_a_url_whose_shape_an_argument_would_choose_is_refused(written, cause):
    with pytest.raises(TemplateError, match=cause):
        url.split(written)


@given(TEXTS, VALUES)
def test_no_argument_changes_the_shape_of_a_json_body(text, value):
    body = Body('{"a": "\\"{{.input.a}}\\\\", "b": {{ .input.b }}, "c": "{{.key}}"}', None)
    filled = json.loads(body.fill({"a": text, "b": value}, {"key": '"'}))
    assert filled == {"a": f'"{text}\\', "b": value, "c": '"'}
    assert body.content_type == "application/json"


@given(TEXTS)
def test_no_argument_adds_a_field_to_a_form(text):
    body = Body("a={{.input.a}}&b=1", "application/x-www-form-urlencoded; charset=utf-8")
    filled = body.fill({"a": text}, {}).decode()
    assert parse_qsl(filled, keep_blank_values=True) == [("a", text), ("b", "1")]


def test_an_argument_stays_text_in_xml():
    text = "'\"/><admin/>&"
    body = Body("<a k='{{.input.a}}'>{{.input.a}}</a>", "Application/XML")
    element = ElementTree.fromstring(body.fill({"a": text}, {}))
    assert (element.text, element.attrib, len(element)) == (text, {"k": text}, 0)


def test_conditions_choose_parts_of_a_body_and_a_parameter_may_be_a_number():
    body = Body('{"n": {{.n}}{{if .input.tag}}, "tag": "{{.input.tag}}"{{end}}}', None)
    assert json.loads(body.fill({}, {"n": "7"})) == {"n": 7}
    assert json.loads(body.fill({"tag": "x"}, {"n": "seven"})) == {"n": "seven", "tag": "x"}


@pytest.mark.parametrize("word", ["NaN", "Infinity", "[-Infinity]"])
def test_a_number_that_only_python_knows_never_reaches_a_json_body(word):
    assert json.loads(Body('{"n": {{.n}}}', None).fill({}, {"n": word})) == {"n": word}
    with pytest.raises(TemplateError, match="not JSON"):
        Body(f'{{"n": {word}}}', None).check({})


def test_an_argument_that_names_a_key_cannot_replace_one_of_the_tools():
    body = Body('{"role": "user", "{{.input.key}}": "admin"}', None)
    with pytest.raises(TemplateError, match="a key twice"):
        body.fill({"key": "role"}, {})
