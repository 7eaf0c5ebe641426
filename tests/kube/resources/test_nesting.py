"""JSON that nests too deeply to decode whole."""

import json

from hypothesis import given
from hypothesis import strategies as st

from pillion_kube.resources import nesting


@given(st.text('[]{}"\\a'), st.sampled_from([1, nesting.MAX_DEPTH - 1, nesting.MAX_DEPTH, 5000]))
def test_json_is_cut_only_where_it_is_too_deep(text, depth):
    quoted = json.dumps(text)
    data = f'{{"a":{quoted},"deep":{"[" * depth}{quoted}{"]" * depth},"b":[{quoted}]}}'
    found = nesting.decode(data.encode())
    assert (found["a"], found["b"]) == (text, [text])
    inner = found["deep"]
    for _ in range(min(depth, nesting.MAX_DEPTH - 1)):
        [inner] = inner
    assert inner == (text if depth < nesting.MAX_DEPTH else None)
