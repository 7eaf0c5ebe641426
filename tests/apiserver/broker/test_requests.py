"""The life of a request, from a pod's asking until its record goes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pillion_core.broker_api import MAX_ARGUMENT_BYTES
from pillion_kube.resources.base import timestamp
from tests.apiserver.broker.parts import BROKER_USER
from tests.apiserver.controller import event_reasons
from tests.support.waiting import wait_until


def test_an_approval_reaches_the_waiting_call_and_permits_it_once(team, pod, broker):
    name = pod.open('{"path": "/a\u202eb", "n": 1.10}')["id"]
    request = team.record(name)["spec"]["request"]
    assert request["arguments"] == '{"path": "/a\\u202eb", "n": 1.10}'
    assert (request["pod"], request["serviceAccount"]) == ("agent", "default")
    assert pod.claim(name)["code"] == "not-claimable"
    assert broker.metric("approvals_pending", approval_namespace=team.name) == 1

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pod.wait, name)
        team.decide(name)
        assert (waiting.result()["phase"], waiting.result()["decidedBy"]) == ("Approved", "ada")

    assert pod.claim(name)["phase"] == "Used"
    # The sidecar repeats a claim whose answer was lost.
    assert pod.claim(name)["phase"] == "Used"
    assert "another call has used it" in pod.claim(name, "a-claim-by-another-call")["message"]
    expected = ["ApprovalRequested", "Approved", "Used"]
    wait_until(lambda: sorted(event_reasons(team.kubectl, name)) == expected, "the Events")
    assert broker.metric("approvals_pending", approval_namespace=team.name) == 0
    assert "/a" not in json.dumps([each["message"] for each in team.kubectl.items("events")])


def test_a_denial_carries_its_reason_and_a_repeat_is_a_new_request(team, pod):
    name = pod.open()["id"]
    assert pod.open()["id"] == name
    assert pod.open(scope="another user")["id"] != name
    team.decide(name, "Denied", reason="Not on a Friday.")

    ticket = pod.wait(name)
    assert (ticket["phase"], ticket["reason"]) == ("Denied", "Not on a Friday.")
    assert pod.claim(name)["phase"] == "Denied"
    again = pod.open()
    assert (again["phase"], again["id"] != name) == ("Pending", True)


def test_a_request_that_timed_out_or_was_withdrawn_cannot_be_approved(team, pod):
    late, withdrawn = pod.open(timeoutSeconds=0.1)["id"], pod.open('{"id": 8}')["id"]
    assert pod.withdraw(withdrawn)["phase"] == "Cancelled"
    # No call waits, so this is the broker's own doing.
    team.wait_for_phase(late, "TimedOut")
    for name in (late, withdrawn):
        assert "can no longer be decided" in team.try_deciding(name).text
        assert pod.claim(name)["code"] == "not-claimable"


def test_a_deleted_pod_ends_its_requests_even_if_its_name_is_taken_again(team, pod):
    pending, approved = pod.open()["id"], pod.open('{"id": 8}')["id"]
    team.decide(approved)
    team.api.delete(f"{team.core}/pods/agent")
    successor = team.pod()

    assert pod.claim(approved)["code"] in ("forbidden", "unauthenticated")
    assert successor.claim(approved)["code"] == "not-found"
    for name in (pending, approved):
        assert "pod has ended" in team.wait_for_phase(name, "Cancelled")["status"]["message"]


def test_deleting_a_record_refuses_its_waiting_call(team, pod):
    name = pod.open()["id"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pod.wait, name)
        team.api.delete(f"{team.records}/{name}")
        assert waiting.result()["code"] == "not-found"


def backdate(team, name, field, seconds):
    change = {"status": {field: timestamp(time.time() - seconds)}}
    answer = team.patch(f"{name}/status", change, BROKER_USER)
    assert answer.is_success, answer.text


def test_an_unused_approval_lapses_and_a_record_goes_a_day_after_its_end(team, pod):
    old, recent = pod.open()["id"], pod.open('{"id": 8}')["id"]
    team.decide(old)
    pod.wait(old)
    backdate(team, old, "decidedAt", 121)
    assert pod.claim(old)["phase"] == "Lapsed"

    pod.withdraw(recent)
    backdate(team, recent, "endedAt", 23 * 3600)
    backdate(team, old, "endedAt", 24 * 3600)
    wait_until(lambda: team.record(old) is None, "the record's deletion")
    assert team.record(recent)


def test_a_pods_open_requests_are_capped(team, pod):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda number: pod.open(f'{{"id": {number}}}'), range(8)))
    names = [each["id"] for each in answers if "id" in each]
    assert len(names) == 5
    assert {each["code"] for each in answers if "id" not in each} == {"too-many-open"}
    assert team.pod("other").open()["phase"] == "Pending"


@pytest.mark.long
def test_a_pods_new_requests_in_a_minute_are_capped(pod):
    for number in range(30):
        pod.withdraw(pod.open(f'{{"id": {number}}}')["id"])
    assert "30 approvals in a minute" in pod.open()["message"]


def test_the_largest_arguments_are_stored_whole_and_bad_requests_leave_no_record(team, pod):
    largest = json.dumps({"text": '"' * (MAX_ARGUMENT_BYTES // 2 - 6)})
    assert len(largest) == MAX_ARGUMENT_BYTES
    assert "too much to show" in pod.open(largest + " ")["message"]
    assert pod.open("[1]")["code"] == pod.open(timeoutSeconds=-1)["code"] == "invalid"
    assert pod.send("POST", content=b"\xff{").status_code == 400
    assert pod.send("POST", content=b" " * (1 << 20)).status_code == 413
    assert pod.wait("a", "soon")["code"] == "invalid"
    assert pod.wait("Not%20a%20name")["code"] == "not-found"
    assert team.all_records() == []

    name = pod.open(largest, tool="Ä\x1b[2J " + "x" * 200)["id"]
    team.decide(name)
    assert pod.claim(name)["phase"] == "Used"
    request = team.record(name)["spec"]["request"]
    assert (request["arguments"], request["tool"][:8]) == (largest, "Ä\\x1b[2J")
