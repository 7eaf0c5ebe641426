import re

from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import names

PART = st.text(min_size=1) | st.text("ab_.-", min_size=1, max_size=6) | st.text("a", min_size=40)


@given(st.sets(st.tuples(PART, PART)), st.integers(names.SHORTEST_LIMIT, names.LONGEST_LIMIT))
def test_names_are_portable_unique_and_found_by_their_prefix(pairs, limit):
    made = {names.prefixed(server, tool, limit): server for server, tool in pairs}
    assert len(made) == len(pairs)
    for name, server in made.items():
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name)
        assert len(name) <= limit
        assert name.startswith((f"{server}__", names.prefix(server, limit)))


def test_names_never_change():
    assert names.prefixed("web-search", "fetch_page") == "web-search__fetch_page"
    assert names.prefixed("a", "b__c") == "a__b__c"
    assert names.prefixed("docs", "files.read") == "docs__files_read_11d8e0bc"
