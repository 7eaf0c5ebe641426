"""A destructive call reaches its server only after a second identity has approved it, and once."""

import json

import pytest

from tests.cli.invoking import invoke
from tests.cluster.approval.sdk_agent import ROUTES
from tests.cluster.approval.team import deletion, phase
from tests.support.kube.agent import use_tools
from tests.support.kube.manifests import agent_pod

ARGUMENTS = {"table": "users", "where": {"id": 2**63 + 1, "name": "Zoë\u202e", "tags": [None, 0.1]}}


def test_the_server_sees_nothing_until_a_second_identity_approves_and_then_that_call_once(team):
    calling = team.start(use_tools, team.kubectl, "agent", ("db__delete_rows", ARGUMENTS))
    ((name, shown),) = team.pending(1).items()
    assert shown == ARGUMENTS
    request = team.record(name)["spec"]["request"]
    assert [request[key] for key in ("pod", "server", "tool")] == ["agent", "db", "delete_rows"]
    assert "\\u202e" in team.decide("show", name).stdout

    own = team.decide("approve", name, by=team.writer)
    assert own.exit_code == 1
    assert "ServiceAccount" in own.stderr
    # The same pod's other calls go on meanwhile.
    counted = invoke("call", "db__count_rows", '{"table": "users"}', *agent_of(team))
    assert counted.stdout == "users has 3 rows\n"
    assert team.received() == [("count_rows", {"table": "users"})]
    assert not calling.done()

    team.approve(name)
    assert calling.result()["results"] == [{"text": "deleted from users", "isError": False}]
    record = team.record(name)
    assert (phase(record), record["spec"]["decision"]["by"]) == ("Used", team.approver)

    again = team.start(invoke, "call", "db__delete_rows", json.dumps(ARGUMENTS), *agent_of(team))
    (second,) = team.pending(1)
    assert second != name
    deny_with_kubectl(team, second, "Once is enough.")
    assert "Their reason: Once is enough." in again.result().stderr
    assert team.received()[1:] == [("delete_rows", ARGUMENTS)]

    logged = team.kubectl("logs", "agent", "-c", "pillion-proxy")
    (line,) = (json.loads(it) for it in logged.splitlines() if name in it and "outcome" in it)
    assert (line["outcome"], line["decided_by"]) == ("success", team.approver)


def test_every_route_is_held_and_a_denial_or_a_timeout_leaves_the_server_untouched(team):
    undecided = {"route": "default", "tool": "drop_table", "arguments": {"table": "users"}}
    timed_out, refused = team.start_calls(undecided, deletion("audit")).result()
    assert refused["text"].endswith("a rule refused the call, so it was not sent. Keep it.")
    assert timed_out["isError"]
    assert "was not sent: nobody decided within 2 s" in timed_out["text"]

    calling = team.start_calls(*(deletion(route, route) for route in ROUTES))
    names = {shown["table"]: name for name, shown in team.pending(len(ROUTES)).items()}
    for route, name in names.items():
        assert team.decide("deny", name, "--reason", f"Not by {route}.").exit_code == 0
    for route, result in zip(ROUTES, calling.result(), strict=True):
        assert result["isError"]
        assert result["text"].endswith(f"Their reason: Not by {route}.")
        if "plain" not in route:
            assert names[route] in result["notices"][0]

    direct = "import httpx2; print(httpx2.post('http://db:8000/mcp', json={}).status_code)"
    assert team.kubectl.python("agent", direct) == 401
    assert team.received() == []


@pytest.mark.long
def test_an_approval_sends_the_call_on_every_route(team):
    calling = team.start_calls(*(deletion(route, route) for route in ROUTES))
    for number, (name, shown) in enumerate(team.pending(len(ROUTES)).items()):
        assert len(team.received()) == number
        team.approve(name)
        team.receives(number + 1)
        assert team.received()[-1] == ("delete_rows", shown)
    assert [each["text"] for each in calling.result()] == [f"deleted from {it}" for it in ROUTES]


@pytest.mark.long
def test_a_client_that_gives_up_ends_its_request_unless_it_repeats_the_call(team):
    giving_up = (deletion(route, route, patience=1) for route in ("legacy", "modern", "sse"))
    assert all("gaveUp" in result for result in team.start_calls(*giving_up).result())
    names = {shown["table"]: name for name, shown in team.pending(3).items()}
    repeating = team.start_calls(deletion("legacy"))
    for route in ("modern", "sse"):
        team.reaches(names[route], "Cancelled")
        assert team.decide("approve", names[route]).exit_code == 1
    assert [*team.pending(1)] == [names["legacy"]]

    team.approve(names["legacy"])
    (result,) = repeating.result()
    assert len(result["notices"]) > 2
    assert team.received() == [("delete_rows", {"table": "legacy"})]


@pytest.mark.long
def test_a_deleted_pod_ends_its_request(team):
    team.kubectl.apply(agent_pod("leaving", annotations={"pillion.dev/wait-for": "db"}))
    team.kubectl.wait_ready("leaving")
    team.start_calls(deletion("users"), pod="leaving")
    (name,) = team.pending(1)
    team.kubectl("delete", "pod", "leaving", "--force", "--grace-period=0")
    team.reaches(name, "Cancelled")
    assert team.decide("approve", name).exit_code == 1
    assert team.received() == []


def agent_of(team):
    return "-n", team.kubectl.namespace, "--pod", "agent"


def deny_with_kubectl(team, name, reason):
    decision = {"verdict": "Denied", "by": team.approver, "reason": reason}
    team.oncall.patch("toolapproval", name, {"spec": {"decision": decision}})
