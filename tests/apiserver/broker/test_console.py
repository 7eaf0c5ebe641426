"""Deciding a held call in the console, as someone who may do nothing else."""

from tests.console.client import on_cluster


def test_an_approver_with_no_other_right_decides_exactly_the_call_that_was_shown(
    cluster, team, pod
):
    with on_cluster(team.name, cluster.kubeconfig_of("CN=reviewer,O=approvers")) as console:
        console.section("approvals", lambda found: found == [])
        name = pod.open('{"to": "a\u200b", "n": 1e400}')["id"]
        (waiting,) = console.section("approvals")
        assert (waiting["name"], waiting["phase"], waiting["tool"]) == (name, "Pending", "delete")
        path = f"approvals/{team.name}/{name}"
        assert console.read(path)["arguments"] == '{\n  "to": "a\\u200b",\n  "n": 1e400\n}'

        stale = console.act(path, 409, uid="of-an-earlier-call", verdict="Approved")
        assert "nothing was decided" in stale["error"]
        assert "decision" not in team.record(name)["spec"]
        console.act(path, uid=waiting["uid"], verdict="Approved")
        assert pod.claim(name)["decidedBy"] == "reviewer"
        again = console.act(path, 409, uid=waiting["uid"], verdict="Denied")
        assert "already approved by reviewer" in again["error"]
        console.section("approvals", lambda found: found[0]["phase"] == "Used")

        *refused, controller = console.section("notices", lambda found: len(found) == 7)
        lacking = {name for each in refused for name in each["sections"]}
        assert {each["kind"] for each in refused} == {"forbidden"}
        assert "Cannot tell whether the controller" in controller["message"]
        assert lacking == {"namespaces", "servers", "changes", "agents", "pods", "queries"}
        assert console.section("servers", lambda found: found == []) == []
        assert "cannot get" in console.read(f"pods/{team.name}/agent", 403)["error"]
        assert "may not list" in console.read("calls")["problems"][0]
