"""The broker's pods are killed or stopped while calls wait."""

import contextlib
import os
import signal

import pytest

from benchmarks.cluster import readings
from tests.cluster.approval.team import deletion, phase, replicas

COUNT = {"route": "default", "tool": "count_rows", "arguments": {"table": "users"}}


def processes(pods):
    return [readings.container_pid(readings.container_status(pod, "broker")) for pod in pods]


def kill(pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def stopped(system):
    pids = processes(replicas(system, "broker"))
    system("scale", "deployment/pillion-broker", "--replicas=0")
    try:
        kill(pids)
        yield
    finally:
        system("scale", "deployment/pillion-broker", "--replicas=2")


@pytest.mark.long
def test_with_the_broker_stopped_a_new_call_is_refused_and_a_waiting_one_keeps_its_place(
    team, chart
):
    waiting = team.start_calls(deletion("during"), deletion("after"))
    names = {shown["table"]: name for name, shown in team.pending(2).items()}
    with stopped(chart.kubectl):
        team.approve(names["during"])
        refused, counted = team.start_calls(deletion("new"), COUNT).result()
        assert refused["isError"]
        assert "was not sent: the broker is unavailable" in refused["text"]
        assert counted["text"] == "users has 3 rows"
        assert team.received() == [("count_rows", {"table": "users"})]

    team.receives(2)
    team.approve(names["after"])
    assert not any(result["isError"] for result in waiting.result())
    assert team.received()[1:] == [("delete_rows", {"table": it}) for it in ("during", "after")]


@pytest.mark.long
@pytest.mark.timeout(480, func_only=True)
def test_brokers_that_are_killed_while_approvals_arrive_lose_none_and_use_none_twice(team, chart):
    system, pods = chart.kubectl, ("agent", "other")
    calls = {pod: [deletion(f"{pod}-{number}") for number in range(10)] for pod in pods}
    callings = [team.start_calls(*calls[pod], pod=pod) for pod in pods]
    names = [*team.pending(20)]
    for turn in range(5):
        # Odd turns leave one replica, which takes over requests that the other was answering.
        victims = replicas(system, "broker")[turn % 2 :]
        pids = processes(victims)
        before, last, *after = names[4 * turn : 4 * turn + 4]
        team.approve(before)
        team.approve(last)
        kill(pids)
        for name in after:
            team.approve(name)
        # New pods start at once, where restarts of the old would wait longer each time.
        system("delete", "pods", *(it["metadata"]["name"] for it in victims), "--grace-period=1")
        team.receives(4 * turn + 4)

    assert not any(result["isError"] for calling in callings for result in calling.result())
    wanted = sorted(call["arguments"]["table"] for pod in pods for call in calls[pod])
    assert sorted(arguments["table"] for _, arguments in team.received()) == wanted
    assert [phase(each) for each in team.kubectl.items("toolapprovals")] == ["Used"] * 20
