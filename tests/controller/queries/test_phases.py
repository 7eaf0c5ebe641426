"""How a Query moves, whatever the order in which executors, users and the clock act."""

import random

import pytest

from pillion_controller.queries import phases, records
from pillion_core.query_api import Lease, Progress, Settle
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.parts import duration
from pillion_kube.resources.query import FINAL_PHASES, Query, Run

LEASE, START = Lease("q", "l" * 16), 1_000_000


def new(status=None, **spec):
    metadata = {"name": "q", "creationTimestamp": timestamp(START - 1)}
    spec = {"input": "?", "target": {"type": "agent", "name": "a"}, "timeout": "100s", **spec}
    return Query.parse({"metadata": metadata, "spec": spec, "status": status or {}})


def having(query, status):
    return query.model_copy(update={"status": status})


def taken(query, now):
    run = Run(pod="p", pod_uid="u", lease=LEASE.id, started_at=now, renewed_at=now)
    return having(query, phases.taken(query, run))


def step(query, move, *arguments):
    return having(query, move(query, phases.run_of(query), *arguments))


def reason_at(query, now):
    status = phases.due(query, now)
    return status and status.completed.reason


def test_the_timeout_bounds_the_wait_and_then_each_run_afresh():
    assert [reason_at(new(), START + s) for s in (99, 100)] == [None, "TimedOutInQueue"]
    running = taken(new(), START + 90)
    assert [reason_at(running, START + s) for s in (189, 190)] == [None, "TimedOutInExecution"]
    again = step(running, phases.abandoned, "it died", START + 180)
    assert [reason_at(again, START + s) for s in (189, 190)] == [None, "TimedOutInQueue"]


def test_waiting_for_approval_is_free():
    query = taken(new(), START)
    for names, now in ((("a",), 10), (("a", "b"), 500)):
        query = step(query, phases.progressed, Progress(LEASE, approvals=names), START + now)
    assert (query.phase, reason_at(query, START + 5000)) == ("input-required", None)
    query = step(query, phases.progressed, Progress(LEASE), START + 1010)
    assert [reason_at(query, START + s) for s in (1099, 1100)] == [None, "TimedOutInExecution"]


def test_runs_that_fail_are_counted_and_those_that_are_handed_back_are_not():
    query = new()
    for outcome in ["handed-back"] * 9 + ["failed"] * phases.MAX_ATTEMPTS:
        assert query.phase != "error"
        query = step(taken(query, START), phases.settled, Settle(LEASE, outcome, "no luck"), START)
    assert query.status.response.content == "None of 5 runs gave an answer. The last: no luck"


def test_a_query_that_ark_left_running_is_not_started_over():
    status = phases.due(new({"phase": "running"}), START)
    assert (status.phase, "Another controller" in status.response.content) == ("error", True)


def test_a_query_that_ark_finished_is_read_whatever_its_input_and_kept_for_its_ttl():
    metadata = {"name": "q", "namespace": "n", "uid": "u", "resourceVersion": "1", "generation": 1}
    metadata["creationTimestamp"] = timestamp(START - 1)
    spec = {"type": "messages", "input": [{"role": "user"}], "ttl": "1h0m0s", "timeout": "5m0s"}
    query = records.parsed({"metadata": metadata, "spec": spec, "status": {"phase": "done"}})
    assert (phases.due(query, START + 9999), phases.ends_at(query)) == (None, START + 3600)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0, "1ms"), (0.25, "250ms"), (59.9996, "1m0s"), (3725.5, "1h2m5.5s")]
)
def test_the_duration_is_written_as_go_does(seconds, shown):
    query = step(taken(new(), START), phases.settled, Settle(LEASE, "done"), START + seconds)
    assert query.status.duration == shown
    assert duration.seconds(shown) == pytest.approx(seconds, abs=0.002)


def test_no_order_of_events_starts_a_query_over_after_a_write_or_keeps_it_open():
    chance = random.Random(18)
    for _ in range(100):
        query, now, has_written = new(), START, False
        while query.phase not in FINAL_PHASES:
            now += chance.choice((1, 5, 40))
            assert now < START + 10_000
            outcome = chance.choice(("done", "error", *["failed", "handed-back"] * 3))
            move, argument = chance.choice(
                (
                    (phases.with_write, "files__write"),
                    (phases.abandoned, "it died"),
                    (phases.progressed, Progress(LEASE, approvals=chance.choice(((), ("a",))))),
                    (phases.settled, Settle(LEASE, outcome)),
                )
            )
            if status := phases.due(query, now):
                query = having(query, status)
            elif phases.is_waiting(query):
                assert not has_written
                query = taken(query, now)
            else:
                query = step(query, move, argument, now)
                has_written |= move is phases.with_write
        assert query.status.completed.status == "True"
        assert phases.due(query, now + 1e6) is None
        if has_written and query.phase != "done":
            assert "files__write" in query.status.completed.message
