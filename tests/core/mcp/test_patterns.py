"""The globs of `allow` and `deny`."""

from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import names, patterns


@given(st.text("ab.-", min_size=1), st.text("ab._", min_size=1, max_size=80), st.integers(16, 128))
def test_the_name_that_an_agent_sees_matches_its_tool(server, tool, limit):
    assert patterns.matches(names.prefixed(server, tool, limit), server, tool, limit)


def test_a_pattern_without_the_prefix_is_about_the_tools_own_name():
    assert patterns.matches("d*", "docs", "delete")
    assert not patterns.matches("d*", "docs", "read")
    assert not patterns.matches("wiki__*", "docs", "read")
