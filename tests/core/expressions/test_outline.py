"""What is read from the text of an expression."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.expressions import cel, outline


@pytest.mark.parametrize(
    ("expression", "arguments", "inner_keys"),
    [
        ("args.a == 'args.b' // args.c", {"a"}, set()),
        ("args['a-b'] > 1 && 'c' in args && has(args.`d-e`)", {"a-b", "c", "d-e"}, set()),
        ("args.a.b.size() > 0 && 'c' in args.a && args.a['d']", {"a"}, {"b", "c", "d"}),
        ("args.files.all(f, f.path in ['x'])", {"files"}, {"path"}),
        ("args.size() > 0", None, set()),
        ("args[args.key] == 1", None, set()),
        ("'a' + 'b' in args", None, set()),
        ("args['\\x61'] == 1", None, set()),
    ],
)
def test_the_names_that_an_expression_reads(expression, arguments, inner_keys):
    found = outline.of(expression)
    assert (None if found.reads_any_argument else found.arguments) == arguments
    assert found.inner_keys == inner_keys


@pytest.mark.parametrize(
    "expression",
    [
        'args.branch.startsWith("agent/")',
        'args.branch.matches("^agent/[a-z-]+$")',
        'args.to.all(a, a.endsWith("@example.com"))',
        'args.path.startsWith("/work/") && !(".." in args.path.split("/"))',
    ],
)
def test_a_usual_rule_is_quick_on_usual_arguments_and_not_on_huge_ones(expression):
    assert outline.of(expression).is_quick(1000, 20)
    assert not outline.of(expression).is_quick(1_000_000, 20)


@pytest.mark.parametrize(
    "expression",
    [
        "[args.a].map(x, [x, x]).size() > 0",
        "[args.a + args.a].all(x, x != '')",
        "args.a.all(x, args.a.all(y, args.a.all(z, x == z)))",
        "args.a.matches(args.b)",
        "args.a.matches('a' + args.b)",
        "matches(args.a, args.b)",
        "args.a.matches('(.{30}){30}')",
        "args.a.matches(r'\\pL')",
        "args.a.matches('.\\x7b999}')",
        "args.a.contains(args.b)",
        "args.a.replace('', args.a) == ''",
        "r'\\' == '' || args.a.replace('', args.a) == ''",
        "'''it's''' == args.a.replace('', args.a)",
    ],
)
def test_an_expression_whose_work_can_multiply_is_not_quick(expression):
    assert not outline.of(expression).is_quick(1000, 20)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_text_has_an_outline_and_stays_one_literal_as_a_pattern(text):
    outline.of(text).small_bytes()
    found = outline.of(outline.matching(text))
    assert (found.arguments, len(found.patterns)) == ({"text"}, 1)
    assert cel.evaluate(f"args.text == {found.patterns[0]}", {"args": {"text": text}})
