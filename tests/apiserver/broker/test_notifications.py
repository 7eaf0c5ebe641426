"""The message about a waiting call, as a receiver on this machine gets it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pillion_kube.resources.base import timestamp
from tests.apiserver.broker.parts import BROKER_USER
from tests.support.waiting import wait_until

SECRET_PATH = "/services/hunter2"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert (self.path, self.headers["Content-Type"]) == (SECRET_PATH, "application/json")
        self.server.posts.append(body.decode())
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses, server.file = [], [], tmp_path / "url"
        url = f"http://127.0.0.1:{server.server_port}{SECRET_PATH}"
        server.file.write_text(f"\ufeff {url}\r\n")
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture
def notifier(new_broker, team, receiver):
    flags = f"--namespace={team.name}", f"--notify-url-file={receiver.file}"
    return lambda *more: new_broker(*flags, *more)


def outcome(team, name):
    def state():
        found = team.record(name).get("status", {}).get("notification", {}).get("state")
        return found != "Sending" and found

    return wait_until(state, "the notification")


def test_a_request_is_told_without_its_arguments_and_a_failure_stops_no_approval(
    team, pod, receiver, notifier
):
    receiver.statuses = [429, 200, 404]
    with notifier() as broker:
        told = pod.open('{"path": "/payroll"}')["id"]
        assert outcome(team, told) == "Sent"
        refused, accepted = receiver.posts
        assert refused == accepted
        assert f"pillion approvals show {told} -n {team.name}" in accepted
        assert "delete" in json.loads(accepted)["text"]
        assert "payroll" not in accepted

        lost = pod.open('{"id": 8}')["id"]
        assert outcome(team, lost) == "Failed"
        receiver.file.write_text(f"hooks.example{SECRET_PATH}")
        assert outcome(team, pod.open('{"id": 9}')["id"]) == "Failed"
        team.decide(lost)
        assert pod.claim(lost)["phase"] == "Used"

        assert len(receiver.posts) == 3
        assert broker.metric("notifications_total", result="sent") == 1
        assert broker.metric("notifications_total", result="failed") == 2
        assert "answered HTTP 404" in broker.output and "must hold one http" in broker.output
        assert "hunter2" not in broker.output


@pytest.mark.long
def test_replicas_tell_once_between_them_and_finish_for_one_that_died(
    team, pod, receiver, notifier
):
    names = [pod.open('{"path": "/payroll"}')["id"]]
    team.wait_for_phase(names[0], "Pending")
    abandoned = {"notification": {"state": "Sending", "at": timestamp(time.time() - 60)}}
    assert team.patch(f"{names[0]}/status", {"status": abandoned}, BROKER_USER).is_success
    with notifier("--notify-arguments"), notifier("--notify-arguments"):
        names += [pod.open(f'{{"path": "/payroll/{number}"}}')["id"] for number in range(4)]
        assert {outcome(team, name) for name in names} == {"Sent"}
    told = [json.loads(post)["metadata"]["event_payload"]["name"] for post in receiver.posts]
    assert sorted(told) == sorted(names)
    assert all("payroll" in post for post in receiver.posts)
