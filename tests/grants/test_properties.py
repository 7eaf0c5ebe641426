"""The pure parts of the exchange and workload modes."""

from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.broker.exchange.kept import Kept, Result
from pillion_core import token_answers, workload
from pillion_webhook.inject import annotations

STEPS = st.lists(st.tuples(st.integers(0, 5), st.integers(1, 12), st.integers(0, 3)), max_size=30)


@given(STEPS)
async def test_what_is_kept_fits_and_is_never_another_keys_or_too_old(steps):
    now, capacity, made = 0, 10, {}
    kept = Kept(capacity, lambda: now)

    async def make(key, size):
        return Result((key, now, size), 5, size)

    async def forget():
        return Result(None, 0, 0)

    for key, size, pause in steps:
        now += pause
        made[key] = own, at, _ = await kept.get(key, partial(make, key, size))
        assert own == key and now - at < 5
    left = [await kept.get(key, forget) for key in made]
    assert sum(value[2] for value in left if value) <= capacity


@given(st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text()))
def test_any_lifetime_gives_a_bounded_time_that_ends_before_it(expires_in):
    seconds = token_answers.usable_seconds(expires_in)
    assert 0 < seconds < token_answers.LONGEST_SECONDS
    if type(expires_in) in (int, float) and expires_in >= 1:
        assert seconds < expires_in


@given(st.text(st.characters(max_codepoint=200), max_size=8))
def test_an_audience_that_the_controller_renders_can_be_written_in_the_annotation(audience):
    if workload.audience_problem(audience) is None:
        assert annotations.READERS[workload.ANNOTATION](audience) == (audience,)
