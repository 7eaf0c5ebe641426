"""What the API server lets each user do to a ToolApproval."""

import json

from tests.apiserver.broker.parts import BROKER_USER

ADMIN = {"user": "root", "group": "system:masters"}


def test_a_decision_takes_the_right_and_bears_the_deciders_own_name(team, pod):
    name = pod.open()["id"]
    team.bind("admin", "User", "eve")
    assert "cannot patch" in team.try_deciding(name, user="eve", group="others").text
    assert "cannot patch" in team.try_deciding(name, user=BROKER_USER, group="others").text
    assert "your own user name: ada" in team.try_deciding(name, by="grace").text
    assert "your own user name: root" in team.try_deciding(name, by="ada", **ADMIN).text
    assert pod.wait(name, 0)["phase"] == "Pending"


def test_a_pods_own_account_cannot_decide_whatever_its_rights(team, pod):
    name, account = pod.open()["id"], f"system:serviceaccount:{team.name}:default"
    team.bind("cluster-admin", "User", account)
    assert "the pod that asks may not" in team.try_deciding(name, user=account).text
    deleted = team.api.delete(f"{team.records}/{name}", headers={"Impersonate-User": account})
    assert "the pod that asks may not" in deleted.text


def test_not_even_an_administrator_edits_a_request_or_changes_a_decision(team, pod):
    name = pod.open()["id"]
    for field, value in {"arguments": "{}", "agent": "other", "onTimeout": "proceed"}.items():
        edited = team.patch(name, {"spec": {"request": {field: value}}}, **ADMIN)
        assert "the request cannot be edited" in edited.text

    team.decide(name, "Denied", reason="No.")
    for decision in (None, {"verdict": "Approved"}, {"by": "root"}, {"reason": "Yes."}):
        assert "is final" in team.patch(name, {"spec": {"decision": decision}}, **ADMIN).text
    assert team.patch(name, {"metadata": {"labels": {"seen": "yes"}}}).is_success


def test_only_the_broker_creates_a_record_or_writes_its_status(team, pod):
    name = pod.open()["id"]
    copy = team.record(name) | {"metadata": {"name": "copy"}}
    assert "Only Pillion's broker" in team.api.post(team.records, json=copy).text
    cancelled = {"status": {"phase": "Cancelled"}}
    assert "Only Pillion's broker" in team.patch(f"{name}/status", cancelled, **ADMIN).text
    team.patch(name, cancelled, **ADMIN)
    assert pod.wait(name, 0)["phase"] == "Pending"


def test_the_broker_itself_can_neither_approve_nor_revive_a_used_approval(team, pod):
    name = pod.open()["id"]
    copy = team.record(name) | {"metadata": {"name": "copy"}}
    copy["spec"]["decision"] = {"verdict": "Approved", "by": "ada"}
    created = team.api.post(team.records, json=copy, headers={"Impersonate-User": BROKER_USER})
    assert "cannot have a decision" in created.text

    def set_status(**status):
        return team.patch(f"{name}/status", {"status": status}, BROKER_USER, "others").text

    assert "must agree with the decision" in set_status(phase="Approved")
    team.decide(name)
    pod.claim(name)
    for status in ({"phase": "Approved"}, {"phase": None}, {"claim": "another"}):
        assert "stays as it ended" in set_status(**status)


def test_kubectl_lists_and_decides(team, pod):
    name = pod.open()["id"]
    me = team.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
    change = json.dumps({"spec": {"decision": {"verdict": "Approved", "by": me}}})
    team.kubectl("patch", "toolapproval", name, "--type=merge", "-p", change)
    assert pod.wait(name)["decidedBy"] == "admin"

    headings, row = map(str.split, team.kubectl("get", "toolapprovals").splitlines())
    assert headings == ["NAME", "PHASE", "POD", "SERVER", "TOOL", "BY", "AGE"]
    assert row[:-1] == [name, "Approved", "agent", "files", "delete", "admin"]
