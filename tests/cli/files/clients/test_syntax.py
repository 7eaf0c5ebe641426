"""The text of clients' files, as editors and people save it."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_cli.files.clients import syntax

TRICKY = st.text(alphabet="ab/*\\\",]}\n #'=\u00a0é", max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TRICKY,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(TRICKY.filter(lambda key: key[:2] != "//"), inner, max_size=3)
    ),
)
FILLERS = st.sampled_from(["", " ", "\r\n", "\u00a0", '// "a", ] /*\n', '/* " // \n , } */'])


@given(VALUES, st.data())
def test_comments_spaces_and_trailing_commas_change_nothing(value, data):
    def written(item):
        if isinstance(item, dict):
            parts, ends = [f"{written(key)}:{written(each)}" for key, each in item.items()], "{}"
        elif isinstance(item, list):
            parts, ends = [written(each) for each in item], "[]"
        else:
            return data.draw(FILLERS) + json.dumps(item, ensure_ascii=False) + data.draw(FILLERS)
        last = "," if parts and data.draw(st.booleans()) else ""
        return ends[0] + ",".join(parts) + last + data.draw(FILLERS) + ends[1]

    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    assert syntax.jsonc(syntax.decode(written(value).encode(encoding))) == value


@given(st.binary(max_size=30) | st.text("{}[]\",:/*\\1e='#\n a", max_size=30).map(str.encode))
@pytest.mark.parametrize("parse", [syntax.jsonc, syntax.toml, syntax.dotenv])
def test_any_bytes_give_a_value_or_a_message(parse, data):
    with contextlib.suppress(syntax.SyntaxProblem):
        assert parse(syntax.decode(data)) == parse(syntax.decode(data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n/* a\nb */ "key": "hunter2" "b": 1}', "line 3, column 23: Expecting ','"),
        ('{"a": "C:\\hunter2"}', "write each backslash twice"),
        ('{"a": "C:\\users"}', "write each backslash twice"),
        ("{\u201ca\u201d: 1}", "curly quotes"),
        ("{'a': 'hunter2'}", "double quotes"),
        ("```json\n{}\n```", "remove the ``` lines"),
        ('"mcpServers": {}', "put { and } round the whole file"),
        ('{"a": "hunter2", "a": 2}', 'the key "a" appears twice'),
        ("// nothing\n", "the file is empty"),
        ("[" * 200_000, "nested too deeply"),
        ("1" * 5000, "a number is too long"),
        ("1e" + "9" * 30, "a number is too long"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_without_quoting_a_value(text, message):
    with pytest.raises(syntax.SyntaxProblem) as caught:
        syntax.jsonc(text)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "hint"), [("```toml\na = 1\n```", "``` lines"), ("a =\u00a01", "no-break space")]
)
def test_toml_that_was_copied_from_a_page_gets_a_hint(text, hint):
    with pytest.raises(syntax.SyntaxProblem, match=hint):
        syntax.toml(text)


def test_a_dotenv_file_has_comments_exports_and_quotes():
    text = """
    # A comment.
    export A = one two  # Another.
    B="line\\nbreak # kept" # Dropped.
    C='$A\\n'
    D=
    E=a#b=c
    PEM="first
second"
    """
    assert syntax.dotenv(text) == {
        "A": "one two",
        "B": "line\nbreak # kept",
        "C": "$A\\n",
        "D": "",
        "E": "a#b=c",
        "PEM": "first\nsecond",
    }


@given(st.dictionaries(st.from_regex(r"[A-Z_]{1,5}", fullmatch=True), TRICKY, max_size=4))
def test_any_value_survives_double_quotes_in_a_dotenv_file(variables):
    lines = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in variables.items())
    assert syntax.dotenv("\n".join(lines)) == variables


@pytest.mark.parametrize("line", ["hunter2", 'B="hunter2', "B='hunter2' more"])
def test_a_broken_dotenv_line_is_named_by_its_number(line):
    with pytest.raises(syntax.SyntaxProblem, match=r"^line 2: expected NAME=VALUE, [a-z ]+$"):
        syntax.dotenv(f"A=1\n{line}\n")
