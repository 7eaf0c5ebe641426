"""What the controller's Lease says about the statuses. tests/apiserver has a real controller."""

from datetime import UTC, datetime

import pytest

from pillion_cli.cluster import freshness

NOW = datetime(2030, 1, 1, 12, 0, 40, tzinfo=UTC)


@pytest.mark.parametrize(
    ("holder", "second", "state"), [("a", 38, "running"), ("a", 5, "down"), ("", 38, "down")]
)
def test_the_controller_is_down_once_its_lease_is_released_or_old(holder, second, state):
    renewed = f"2030-01-01T12:00:{second:02}"
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": f"{renewed}.5Z"}
    found = freshness.of_lease({"spec": spec}, "system", NOW)
    assert (found.state, found.since) == (state, f"{renewed}Z" if state == "down" else None)
    assert ("stale" in found.message) == (state == "down")


def test_a_controller_with_no_lease_has_never_run():
    assert "never run" in freshness.of_lease(None, "system", NOW).message
