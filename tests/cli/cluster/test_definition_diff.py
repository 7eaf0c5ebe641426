import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pillion_cli.cluster.definition_diff import MAX_COMPARED_LINES, lines


def changes(old, new):
    return [line for line in lines({"description": old}, {"description": new}) if line[0] != " "]


@given(st.text(), st.text())
def test_any_change_shows_and_nothing_acts_on_the_terminal(old, new):
    assume(old != new)
    shown = changes(old, new)
    assert shown
    assert all(line.isprintable() for line in shown)


@pytest.mark.parametrize(
    ("hidden", "shown"),
    [
        ("\u200b", r"\u200b"),
        ("\u202e", r"\u202e"),
        ("\x1b[8m", r"\u001b[8m"),
        ("\x9b", r"\u009b"),
        ("\u00a0", r"\u00a0"),
        ("\U000e0041", r"\U000e0041"),
        ("\ufe0f", r"\ufe0f"),
        ("\U000e0100", r"\U000e0100"),
        ("\u3164", r"\u3164"),
        ("\u0430", r"\u0430"),
        (r"\u200b", r"\\u200b"),
    ],
)
def test_what_the_eye_would_miss_is_escaped(hidden, shown):
    assert changes("Search", f"Se{hidden}arch")[1] == f'+   "description": "Se{shown}arch"'


def test_other_languages_stay_readable():
    assert "Поиск 検索 café" in changes("Search", "Поиск 検索 café")[1]


def test_a_long_description_is_compared_line_by_line():
    assert changes("One.\nTwo.\nEnd.", "One.\nTwo.\nRead keys.\nEnd.") == ["+     Read keys.\\n"]


def test_a_new_tool_and_a_huge_one_are_shown_whole():
    assert lines(None, {"name": "a"}) == ["+ {", '+   "name": "a"', "+ }"]
    long = "x\n" * MAX_COMPARED_LINES
    assert len(changes(long, long + "y")) > 2 * MAX_COMPARED_LINES
