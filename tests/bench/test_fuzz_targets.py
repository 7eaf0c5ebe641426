"""The fuzzers' rules hold for their seeds, and for seeds with the fuzzers' words spliced in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fuzz import challenge, jsonrpc, responses, sse


@pytest.mark.parametrize(
    "target", [challenge, jsonrpc, responses, sse], ids=lambda module: module.__name__
)
@given(data=st.data())
def test_the_rules_hold(target, data):
    sample = data.draw(st.sampled_from(target.SEEDS))
    for word in data.draw(st.lists(st.sampled_from(target.WORDS), max_size=3)):
        place = data.draw(st.integers(0, len(sample)))
        sample = sample[:place] + word + sample[place:]
    target.check(sample)
