"""How a request moves between phases, whatever the order of events."""

from hypothesis import example, given
from hypothesis import strategies as st

from pillion_controller.broker.approvals import phases, upkeep
from pillion_core.broker_api import CLAIM_SECONDS
from pillion_kube.resources.tool_approval import Decision
from tests.controller.broker.records import START, held, record

EVENTS = st.sampled_from(["Approved", "Denied", "claim a", "claim b", "withdraw", "look"])


def advanced(current, event, now):
    """As the store does it: what is due comes first."""
    while True:
        status = phases.due(current, now)
        if status is None and event.startswith("claim"):
            status = phases.claimed(event, current, now)
        if status is None and event == "withdraw":
            status = phases.cancelled(phases.WITHDRAWN, current, now)
        if status is None:
            return current
        current = current.model_copy(update={"status": status})


@given(st.lists(st.tuples(EVENTS, st.sampled_from([0, 1, 100, 250])), max_size=8))
@example([("Approved", 1), ("claim a", 1), ("claim b", 0), ("withdraw", 0), ("claim a", 250)])
def test_only_an_approval_is_claimed_by_one_call_and_an_end_is_final(events):
    current, now, granted = record(), START, set()
    for event, seconds in events:
        before, now = current, now + seconds
        if event not in ("Approved", "Denied"):
            current = advanced(current, event, now)
        elif current.phase == "Pending" and not current.spec.decision:
            spec = current.spec.model_copy(update={"decision": Decision(verdict=event, by="ada")})
            current = current.model_copy(update={"spec": spec})
        assert before.is_open or current == before
        assert bool(current.status.ended_at) != current.is_open
        granted |= {event} if phases.is_claimed_by(event, current) else set()
    assert len(granted) == (current.phase == "Used")
    assert not granted or current.spec.decision.verdict == "Approved"


def test_an_approval_given_while_no_broker_ran_is_kept_until_shortly_after_the_deadline():
    approved, end = record(verdict="Approved"), START + 300 + CLAIM_SECONDS
    assert advanced(approved, "claim a", end - 1).phase == "Used"
    assert advanced(approved, "claim a", end).phase == "Lapsed"


def test_a_denial_that_is_seen_late_does_not_become_a_timeout_that_lets_the_call_proceed():
    denied = record(held(proceeds_on_timeout=True), "Denied")
    assert advanced(denied, "look", START + 9999).phase == "Denied"


def test_a_pods_oldest_undecided_records_go_early_and_decided_or_sent_ones_stay():
    kept = [
        record(verdict="Denied", phase="Denied"),
        record(phase="Pending"),
        record(held(proceeds_on_timeout=True), phase="TimedOut"),
    ]
    ended = [record(created=START + 1 + number, phase="Cancelled") for number in range(101)]
    assert upkeep.surplus([*ended[::-1], *kept]) == ended[:2]
    assert upkeep.surplus([*ended[:99], *kept]) == []
