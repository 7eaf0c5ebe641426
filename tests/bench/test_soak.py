"""A short run of the benchmark's soak."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


async def test_every_call_gets_its_own_answer_and_no_write_repeats_under_faults():
    from benchmarks import soak

    plan = soak.Plan(calls=3000, restart_every=750, reload_every=500, call_timeout=2)
    result = await soak.soak(soak.Pillion, plan)

    assert result["misanswered"] == 0, result["complaints"]
    assert result["repeated_writes"] == result["phantom_writes"] == 0
    before, after = result["descriptors"]
    assert after <= before
    # The run had something to prove: every server restarted, and calls failed and recovered.
    assert result["restarts"] == len(soak.SERVERS)
    assert result["failed"] > 0
    assert result["writes"] > 100
    assert result["configs_seen"] > 1
