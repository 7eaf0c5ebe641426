"""The subset of Go's templates: what it fills in, and what it refuses."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core import templates
from pillion_core.templates import MissingValue, Template, TemplateError, render

VALUES = {"a": "x", "b": {"c": "y", "n": 0}, "empty": "", "list": [1, "é"], "yes": True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain } }} {", "plain } }} {"),
        ("{{.a}}{{ .b.c }}{{\r\n.a\t}}", "xyx"),
        ('{"k": {{.b.n}}}', '{"k": 0}'),
        ("{{.list}} {{.yes}}", '[1,"é"] true'),
        ("{{if .a}}1{{else}}2{{end}}", "1"),
        ("{{ if .empty }}1{{ else }}2{{ end }}", "2"),
        ("{{if .b.n}}1{{end}}{{if .gone.too}}{{.gone}}{{end}}.", "."),
        ("{{if .a}}<{{if .empty}}1{{else}}2{{end}}>{{else}}3{{end}}", "<2>"),
    ],
)
def test_fields_and_conditions_are_filled_in(text, expected):
    assert render(text, VALUES) == expected


@pytest.mark.parametrize(
    ("action", "named"),
    [
        ("{{range .list}}{{end}}", 'the action "range"'),
        ("{{ with .b }}{{end}}", 'the action "with"'),
        ("{{if .a}}{{else if .b}}{{end}}", 'the action "else if"'),
        ('{{printf "%s" .a}}', 'the function "printf"'),
        ('{{if eq .a "x"}}{{end}}', 'the function "eq"'),
        ("{{name}}", 'the function "name"'),
        ("{{.a | upper}}", "a pipeline"),
        ("{{$x := .a}}", "a variable"),
        ("{{- .a}}", "a trim marker"),
        ("{{.a -}}", "a trim marker"),
        ("{{/* note */}}", "a comment"),
        ('{{"text"}}', "a constant"),
        ("{{.}}", "the dot alone"),
        ("{{.a .b}}", "a field with arguments"),
        ("{{if .my-name}}{{end}}", "only letters, digits and _"),
        ("{{}}", "an empty action"),
        ("{{if}}", "no condition"),
        ("{{if .a}}", "{{if}} has no {{end}}"),
        ("{{end}}", "{{end}} belongs to no {{if}}"),
        ("{{if .a}}{{else}}{{else}}{{end}}", "{{else}} belongs to no {{if}}"),
        ("{{.a}", "not closed"),
    ],
)
def test_anything_else_is_an_error_that_names_the_construct_and_its_line(action, named):
    with pytest.raises(TemplateError, match=f"^line 3: .*{re.escape(named)}"):
        Template(f"one\n{{{{.a\n}}}} {action}")


@pytest.mark.parametrize("field", ["{{.gone}}", "{{.b.gone}}", "{{.a.length}}"])
def test_a_field_with_no_value_is_an_error(field):
    with pytest.raises(MissingValue, match=re.escape(f"{field} has no value")):
        render(field, VALUES)


def test_a_template_tells_what_it_reads_in_every_branch():
    template = Template("{{if .a.b}}{{.c}}{{else}}{{.d.e}}{{end}}")
    assert template.names == {"a", "c", "d"}
    assert (template.tested, template.printed) == ({("a", "b")}, {("c",), ("d", "e")})


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("x" * (templates.MAX_LENGTH + 1), "it is longer than"),
        ("{{.a}}" * (templates.MAX_ACTIONS + 1), "over 1,000 actions"),
        ("{{if .a}}" * (templates.MAX_DEPTH + 1), "over 16 levels"),
        ("{{.a}}" * templates.MAX_ACTIONS, "filled in, it is longer than"),
    ],
    ids=["length", "actions", "depth", "result"],
)
def test_each_limit_is_stated(text, limit):
    with pytest.raises(TemplateError, match=limit):
        render(text, {"a": "x" * 2000})


_WORDS = ["{{", "}}", "{", " ", "\n", "\x1b", ".a", ".b", ".", "if", "else", "end", "|", "-", "$"]


@given(st.lists(st.sampled_from(_WORDS), max_size=14).map("".join))
def test_any_text_is_filled_in_or_refused_in_one_printable_line(text):
    try:
        assert "{{." not in render(text, VALUES).replace("{{{", "")
    except TemplateError as error:
        assert str(error).isprintable()


def _branches(inner):
    def choose(name, then, otherwise):
        text = f"{{{{if .{name}}}}}{then[0]}{{{{else}}}}{otherwise[0]}{{{{end}}}}"
        return text, (then if VALUES.get(name) else otherwise)[1]

    return st.builds(choose, st.sampled_from(["a", "empty", "gone"]), inner, inner) | st.builds(
        lambda one, two: (one[0] + two[0], one[1] + two[1]), inner, inner
    )


_LEAVES = st.text("ab} \n", max_size=3).map(lambda text: (text, text)) | st.just(("{{.b.c}}", "y"))


@given(st.recursive(_LEAVES, _branches, max_leaves=8))
def test_nested_conditions_choose_the_branches_that_their_values_say(pair):
    text, expected = pair
    assert render(text, VALUES) == expected


@given(st.text() | st.just("{{.b}}"))
def test_a_value_is_never_read_as_a_template(value):
    assert render("<{{.a}}>", {"a": value, "b": "no"}) == f"<{value}>"
