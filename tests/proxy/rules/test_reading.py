"""Arguments and results as values: what is refused, and what is left."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from pillion_core.config import Rule
from pillion_core.mcp import wire
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.policy import arguments, results
from pillion_runtime.proxy.policy.arguments import Unfit
from pillion_runtime.proxy.policy.conditions import Checks, Doubt


class Pairs(list):
    """An object whose keys may repeat."""


def dumps(value):
    if isinstance(value, Pairs):
        return "{" + ",".join(f"{json.dumps(key)} :{dumps(item)}" for key, item in value) + "}"
    return f"[{','.join(map(dumps, value))}]" if isinstance(value, list) else json.dumps(value)


def collides(value):
    if isinstance(value, Pairs):
        is_unique = len({key.casefold() for key, _ in value}) == len(value)
        return not is_unique or any(collides(item) for _, item in value)
    return isinstance(value, list) and any(map(collides, value))


def objects(values):
    return st.lists(st.tuples(st.sampled_from("abcdkK\u212a"), values), max_size=3).map(Pairs)


def checks(require="true", fixed=None, **properties):
    schema = wire.raw({"type": "object", "properties": properties})
    tool = Tool("t", {"name": wire.raw("t"), "inputSchema": schema}, from_modern=False)
    return Checks(tool, "s", None, [Rule(require)], [], fixed or {})


def answer(found, text):
    return found.rules[0][1].instant_answer(found.reader.read(Raw(text.encode())))


VALUES = st.recursive(
    st.integers() | st.text('a:"{', max_size=3),
    lambda inner: st.lists(inner, max_size=2) | objects(inner),
    max_leaves=6,
)


@given(objects(VALUES))
def test_arguments_are_refused_exactly_if_keys_collide_and_else_kept_as_they_are(value):
    reader, data = checks(**{key: {} for key in "abkK\u212a"}).reader, dumps(value).encode()
    if collides(value):
        with pytest.raises(Unfit, match="twice"):
            reader.read(Raw(data))
    else:
        read = reader.read(Raw(data))
        assert (read.data, read.values) == (data, json.loads(data))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "\\u0061": 2}', "twice"),
        ('{"dryrun": true}', 'write "dryRun"'),
        ('{"options": {"Force": true}}', 'write "force"'),
        ('{"opt\\u0131ons": {}}', 'write "options"'),
        ('{"a": 1e999}', "cannot be read"),
        ('{"a": "\\ud800"}', "cannot be read"),
        ('{"a": ' + "9" * 5000 + "}", "cannot be read"),
        ('{"a": [' + "0," * arguments.MAX_VALUES + "0]}", "smaller calls"),
        ('{"a": "' + "x" * arguments.MAX_BYTES + '"}', "smaller calls"),
    ],
    ids=range(9),
)
def test_unfit_arguments_are_refused_with_the_cause(text, cause):
    with pytest.raises(Unfit, match=cause):
        answer(checks("has(args.dryRun) || !has(args.options.force)"), text)


def test_a_value_that_could_mislead_is_an_error_only_where_it_is_read():
    optional = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    found = checks("args.n != 5 && args.to != ['a']", n=optional, other={"type": "string"})
    for text in ('{"n": "5"}', '{"n": 18446744073709551616}', '{"n": 1, "to": ["a\\u0000b"]}'):
        assert isinstance(answer(found, text), Doubt)
    assert answer(found, '{"n": null, "to": [], "other": 1, "more": "\\u0000"}') is True
    assert answer(found, '{"n": 5.0, "to": []}') is False


def test_the_deepest_arguments_that_a_request_may_have_are_checked():
    deep = '{"a":' * (wire.MAX_DEPTH - 2) + "1" + "}" * (wire.MAX_DEPTH - 2)
    assert answer(checks("has(args.a.a)"), deep) is True


@pytest.mark.parametrize(
    ("kind", "text", "sent"),
    [
        ("string", "10", "10"),
        (None, "true", "true"),
        ("boolean", "true", True),
        ("array", '["a"]', ["a"]),
        ("integer", "ten", "ten"),
        ("integer", "", ""),
    ],
)
def test_a_fixed_value_is_text_unless_the_schema_takes_none(kind, text, sent):
    reader = checks(fixed={"a": text}, a={"type": kind} if kind else {}).reader
    assert json.loads(reader.read(Raw(b'{"a": 0}')).data) == {"a": sent}


def parts(*texts, **fields):
    content = [{"type": "text", "text": text} for text in texts]
    return results.split({key: wire.raw(v) for key, v in {"content": content, **fields}.items()})


def test_an_sdks_wrapping_of_plain_text_is_not_taken_for_the_result():
    assert parts("Done.", structuredContent={"result": "Done."}) == results.Parts([], ["Done."], 0)
    inside = 'Found {"salary": 1}'
    assert parts(inside, structuredContent={"result": inside}) == results.Parts([], [], True)


@given(st.text(), st.dictionaries(st.text(), st.integers(), min_size=1), st.text(), st.booleans())
def test_text_with_an_object_inside_never_passes_unfiltered(before, value, after, is_nested):
    text = json.dumps(json.dumps(value)) if is_nested else json.dumps(value, indent=1)
    assert parts(before + text + after).prose == []
