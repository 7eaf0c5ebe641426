"""Whom the broker serves: a pod that its token proves, for its own requests and servers."""

import socket

import httpx2

from pillion_core.broker_api import APPROVALS_PATH
from tests.apiserver.broker.parts import TRUST, Caller, Team
from tests.apiserver.logins.parts import Sidecar
from tests.support.waiting import wait_until


def test_only_a_pods_token_for_the_brokers_audience_is_taken(team, pod, broker):
    header, claims, signature = pod.token.split(".")
    tokens = {
        "made up": "abc",
        "with another signature": f"{header}.{claims}.{signature[::-1]}",
        "for the API server": team.token("agent", audience=None),
        "bound to no pod": team.token(None),
        "too long": "a" * 9000,
    }
    for what, token in tokens.items():
        assert Caller(broker, token).open()["code"] == "unauthenticated", what
    assert httpx2.post(broker.url + APPROVALS_PATH, verify=TRUST).status_code == 401
    assert team.all_records() == []
    assert signature not in broker.output


def test_headers_without_end_are_cut_off(broker):
    with (
        socket.create_connection(("127.0.0.1", broker.port), timeout=30) as plain,
        TRUST.wrap_socket(plain, server_hostname="127.0.0.1") as connection,
    ):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nLong: " + b"a" * (17 << 10))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_pod_gets_nothing_of_another_pods_request(team, pod, new_namespace, api, broker):
    name = pod.open()["id"]
    team.decide(name)
    namesake = Team(new_namespace(), api, broker).pod()
    for other in (team.pod("other"), namesake):
        for action in (other.wait, other.claim, other.withdraw):
            assert action(name) == action("absent")
            assert action(name)["code"] == "not-found"
    assert pod.claim(name)["phase"] == "Used"


def test_a_pod_asks_only_about_the_servers_that_it_selects(team, pod):
    def selected(caller):
        answers = {server: caller.open(server=server) for server in ("files", "mail", "own")}
        assert {answer.get("code") for answer in answers.values()} <= {None, "forbidden"}
        return [server for server, answer in answers.items() if "id" in answer]

    assert selected(pod) == ["files", "mail"]
    assert selected(team.pod("listed", "--servers=files")) == ["files"]
    assert selected(team.pod("bound", "--agent=writer")) == ["mail"]
    assert selected(team.pod("unknown", "--agent=gone")) == []
    assert selected(team.pod("plain", has_sidecar=False)) == []
    # An agent that may edit its own pod gains nothing by it.
    annotated = team.pod(
        "annotated", "--servers=mail", annotations={"pillion.dev/servers": "files"}
    )
    assert selected(annotated) == ["mail"]
    agents = {each["spec"]["request"].get("agent") for each in team.all_records()}
    assert agents == {None, "writer"}


def test_a_pod_that_asks_too_often_is_slowed_and_no_other_is(team, pod, broker):
    other = team.pod("other")
    headers = {"Authorization": f"Bearer {pod.token}"}
    with httpx2.Client(base_url=broker.url, headers=headers, verify=TRUST) as client:
        wait_until(lambda: client.get(f"{APPROVALS_PATH}/-").status_code == 429, interval=0)
    assert other.open()["phase"] == "Pending"
    assert broker.metric("requests_total", result="rate-limited") >= 1
    wait_until(lambda: pod.open().get("phase") == "Pending", "the pod's next turn")


def test_a_broker_with_no_issuers_says_so_of_any_user(pod):
    verified = Sidecar(pod.broker, pod.token, "").verify("a.b.c")
    for refusal in (verified, pod.open(user="a.b.c")):
        assert refusal["code"] == "bad-user" and "broker.userIssuers" in refusal["message"]
