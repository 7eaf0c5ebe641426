import asyncio

from hypothesis import given
from hypothesis import strategies as st

from pillion_core.memory import FREE_BYTES, OVERDRAFTS, SHARED_BYTES, Allowance, Budget

STEP = FREE_BYTES


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 8)), max_size=20))
def test_all_readers_finish_and_their_sum_is_bounded(messages):
    budget, held = Budget(4 * STEP), {}

    async def read(number, source, steps):
        allowance = Allowance(budget)
        for step in range(1, steps + 1):
            await allowance.cover(FREE_BYTES + step * STEP, source)
            held[number] = step
            assert sum(held.values()) <= 4 + OVERDRAFTS * 8
            await asyncio.sleep(0)
        heir = Allowance(budget)
        allowance.hand_to(heir)
        allowance.release()
        await asyncio.sleep(0)
        del held[number]
        heir.release()

    async def read_all():
        async with asyncio.timeout(30):
            await asyncio.gather(*(read(n, *message) for n, message in enumerate(messages)))

    asyncio.run(read_all())
    assert (budget.left, budget.overdrawn) == (4 * STEP, {})


async def test_one_stalled_source_does_not_stop_another():
    budget = Budget(0)
    await Allowance(budget).cover(1 << 20, "stalled")
    second = asyncio.create_task(Allowance(budget).cover(1 << 20, "stalled"))
    await asyncio.sleep(0)
    await asyncio.wait_for(Allowance(budget).cover(1 << 20, "other"), 30)
    assert not second.done()
    second.cancel()


async def test_room_to_read_ahead_is_counted_and_leaves_half_of_the_budget_to_others():
    budget = Budget()
    small, readers = Allowance(budget), [Allowance(budget) for _ in range(20)]
    await small.cover(FREE_BYTES, "a")
    assert small.ahead() == 0
    granted = []
    for reader in readers:
        await reader.cover(FREE_BYTES + 1, "a")
        granted.append(reader.ahead())
    assert sum(granted) == SHARED_BYTES // 2
    assert budget.left == SHARED_BYTES - sum(granted) - len(readers)
    for reader in readers:
        reader.release()
    assert budget.left == SHARED_BYTES
