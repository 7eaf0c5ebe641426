"""What the controller keeps for a stdio server, with the chart's rights and no node to run it."""

import copy
import json

import pytest

from tests.apiserver.controller import Controller, rendered, wait_for_config, wait_for_reason
from tests.controller.objects import core
from tests.support.kube.kubectl import Kubectl, condition
from tests.support.kube.manifests import (
    MAY_RUN,
    RESTRICTED,
    from_secret,
    mcp_server,
    secret,
    stdio_server,
)
from tests.support.processes import pillion
from tests.support.waiting import wait_until

TOKEN = "token-90b2aa-not-for-logs"
NAME = "pillion-run-notes"
KINDS = ("secret", "service", "deployment")


@pytest.fixture(scope="module", autouse=True)
def controller(controller_kubeconfig):
    with Controller(controller_kubeconfig, "--runner={}", "--log-level=debug") as started:
        yield started
        assert TOKEN not in started.output
        assert '"level":"error"' not in started.output


@pytest.fixture
def team(new_namespace):
    team = new_namespace(labels=MAY_RUN | RESTRICTED)
    team.apply(secret("notes", {"token": f"{TOKEN}\n"}))
    return team


def notes(**run):
    source = {} if "image" in run else {"npm": "notes@1.0.0"}
    return stdio_server("notes", env={"TOKEN": from_secret("notes", "token")}, **source | run)


def available(team, reason, name="notes"):
    return condition(wait_for_reason(team, "mcpserver", name, reason), "Available")


def existing(team):
    return [kind for kind in KINDS if team.get(kind, NAME)]


def wait_for_objects(team, *kinds):
    wait_until(lambda: existing(team) == list(kinds), f"only {kinds}", interval=0.2)


def template(team):
    return team.wait_for("deployment", NAME)["spec"]["template"]


def wait_for_roll(team, before):
    return team.wait_for("deployment", NAME, lambda it: it["spec"]["template"] != before)


def entry(team, test=lambda found: True):
    config = wait_for_config(team, lambda it: it["servers"] and test(it["servers"]["notes"]))
    return config["servers"]["notes"]


@pytest.mark.parametrize("source", [{}, {"image": "localhost/notes:1"}])
def test_a_service_is_keyed_and_its_pod_passes_restricted_with_no_token(team, source):
    team.apply(notes(args=["--token=$(TOKEN)"], **source))
    assert available(team, "Starting")["status"] == "Unknown"
    [pod] = wait_until(lambda: team.items("pods"), "a pod", interval=0.2)
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    assert pod["metadata"]["labels"]["pillion.dev/inject"] == "disabled"

    stored = team.secret(NAME)
    assert json.loads(stored["service.json"])["args"] == [f"--token={TOKEN}"]
    found = entry(team, lambda it: "withheld" not in it)
    assert found["url"] == f"http://{NAME}.{team.namespace}.svc:8080/mcp"
    assert found["headers"] == {"Authorization": f"Bearer {stored['key']}"}
    assert TOKEN not in json.dumps(rendered(team))
    visible = team("get", "deployments,pods,services,mcpservers,events", "-oyaml")
    assert TOKEN not in visible and stored["key"] not in visible


def test_an_edit_or_a_rotation_replaces_the_pod_and_keeps_the_key(team):
    volumes = [{"mountPath": "/etc/notes", "configMap": {"name": "notes"}}]
    team.apply(core("ConfigMap", "notes", data={"a": "1"}), notes(volumes=volumes))
    before, key = template(team), team.secret(NAME)["key"]
    for change in (
        secret("notes", {"token": "rotated"}),
        core("ConfigMap", "notes", data={"a": "2"}),
        notes(volumes=volumes, args=["--more"]),
    ):
        team.apply(change)
        before = wait_for_roll(team, before)["spec"]["template"]
    assert team.secret(NAME)["key"] == key

    team.patch("mcpserver", "notes", {"spec": {"pillion": {"tools": {"deny": ["a"]}}}})
    available(team, "Starting")
    assert template(team) == before


def test_what_is_changed_or_deleted_by_hand_comes_back_and_a_restart_stays(team):
    team.apply(notes())
    before, key = template(team), team.secret(NAME)["key"]
    team("rollout", "restart", f"deployment/{NAME}")
    team("scale", f"deployment/{NAME}", "--replicas=3")
    restored = team.wait_for("deployment", NAME, lambda it: it["spec"]["replicas"] == 1)
    assert "restartedAt" in json.dumps(restored["spec"]["template"])
    team.patch("service", NAME, {"spec": {"type": "NodePort", "selector": {"app": "other"}}})
    service = team.wait_for("service", NAME, lambda it: it["spec"]["type"] == "ClusterIP")
    assert service["spec"]["selector"] == {"pillion.dev/server": "notes"}

    team("delete", ",".join(KINDS), NAME, "--wait=false")
    wait_for_objects(team, *KINDS)
    wait_for_roll(team, before)
    entry(team, lambda it: "headers" in it and key not in it["headers"]["Authorization"])


def test_a_settled_server_costs_no_writes(team, controller):
    team.apply(notes(resources={"limits": {"memory": "1.5Gi", "cpu": 1}}))
    available(team, "Starting")
    wait_until(lambda: team.items("pods"), "a pod", interval=0.2)
    writes = controller.metric("api_writes_total", kind="Deployment")
    for round in range(3):
        team.patch("mcpserver", "notes", {"spec": {"description": str(round)}})
        available(team, "Starting")
    assert controller.metric("api_writes_total", kind="Deployment") == writes > 0


def test_nothing_is_left_of_a_server_that_is_deleted_or_no_longer_run(team):
    for undo in (
        lambda: team("delete", "mcpserver", "notes"),
        lambda: team.apply(mcp_server("notes")),
    ):
        team.apply(notes())
        wait_for_objects(team, *KINDS)
        undo()
        wait_for_objects(team)


def test_a_missing_label_is_named_with_its_fix_and_losing_it_ends_the_server(team):
    team.apply(notes())
    wait_for_objects(team, *KINDS)
    team("label", "namespace", team.namespace, "pillion.dev/run-")
    found = available(team, "NamespaceNotLabelled")
    wait_for_objects(team)
    assert "pillion.dev/run=enabled" in entry(team, lambda it: "withheld" in it)["withheld"]
    team(*found["message"].partition("run: kubectl ")[2].split())
    available(team, "Starting")


def test_deleting_a_credential_ends_the_server_and_removes_its_copy(team):
    team.apply(notes())
    wait_for_objects(team, *KINDS)
    team("delete", "secret", "notes")
    assert 'env TOKEN: Secret "notes" is not in' in available(team, "SettingsUnresolved")["message"]
    wait_for_objects(team)


@pytest.mark.parametrize(
    "create",
    [
        ["secret", "generic", NAME, "--from-literal=key=" + "a" * 64],
        ["service", "clusterip", NAME, "--tcp=8080"],
        ["deployment", NAME, "--image=localhost/theirs", "--replicas=0"],
    ],
    ids=KINDS,
)
def test_somebody_elses_object_is_never_taken_over(team, create):
    kind = create[0]
    team("create", *create)
    team("label", kind, NAME, "pillion.dev/server=notes")
    before = team.wait_for(kind, NAME, lambda it: kind != "deployment" or it["status"])
    team.apply(notes())
    assert f'"{NAME}" is not owned' in available(team, "NameTaken")["message"]
    assert "withheld" in entry(team)
    team("delete", "mcpserver", "notes")
    team.apply(notes())
    available(team, "NameTaken")
    assert existing(team) == [kind]
    assert {**team.get(kind, NAME), "status": None, "metadata": None} == {
        **before,
        "status": None,
        "metadata": None,
    }
    team("delete", kind, NAME)
    available(team, "Starting")


def test_a_pod_that_the_cluster_refuses_shows_in_the_condition(team):
    team("create", "quota", "none", "--hard=pods=0")
    team.wait_for("quota", "none", lambda it: it.get("status"))
    team.apply(notes())
    assert "exceeded quota" in available(team, "PodRefused")["message"]


def test_a_long_or_dotted_name_still_gives_valid_objects(team):
    names = ["a.b", "a-b", "1" + "x" * 100]
    team.apply(*(stdio_server(name, npm="a") for name in names))
    for name in names:
        available(team, "Starting", name)
    assert len(team.items("services")) == len(team.items("deployments")) == 3


def test_a_bare_command_says_what_a_cluster_needs(team):
    team.apply(stdio_server("notes", command=["node", "server.js"]))
    assert "set npm, pypi or image" in available(team, "NothingToRun")["message"]
    assert not existing(team)


def test_a_server_moved_into_the_pods_keeps_only_its_settings_and_needs_no_label(team):
    team.apply(notes())
    wait_for_objects(team, *KINDS)
    team.apply(notes(placement="pod"))
    team("label", "namespace", team.namespace, "pillion.dev/run-")
    assert available(team, "NotProbed")["status"] == "Unknown"
    wait_for_objects(team, "secret")
    assert team.secret(NAME).keys() == {"pod.json"}
    assert "headers" not in entry(team, lambda it: "socket" in it)


def test_check_warns_of_a_version_that_is_not_pinned(team):
    team.apply(notes(), stdio_server("loose", pypi="loose>=1"))
    done = pillion("check", "-n", team.namespace, "-ojson")
    [found] = (it for it in json.loads(done.stdout)["checks"] if "pinned" in it["message"])
    assert (found["result"], found["object"]["name"]) == ("warning", "loose")
    assert found["fix"].endswith("pypi: loose==VERSION")


def test_the_admission_policy_holds_the_controller_to_its_own_servers(
    team, new_namespace, controller_kubeconfig
):
    team.apply(notes())
    own = {kind: team.wait_for(kind, NAME) for kind in ("deployment", "service")}
    as_controller = Kubectl(controller_kubeconfig, team.namespace)

    def attempt(kind, path="", value=None, caller=as_controller):
        body = copy.deepcopy(own[kind])
        kept = {key: body["metadata"][key] for key in ("labels", "ownerReferences")}
        body["metadata"] = {"name": "pillion-run-other", **kept}
        body["spec"] |= {"clusterIP": None, "clusterIPs": None} if kind == "service" else {}
        if path:
            *parents, last = path.replace("pod", "spec.template.spec", 1).split(".")
            place = body
            for step in parents:
                place = place[int(step) if step.isdigit() else step]
            place[last] = value
        flags = ["--dry-run=server", "--validate=false", "-f", "-"]
        return caller.run("create", *flags, input=json.dumps(body)).stderr

    assert attempt("deployment") == attempt("service") == ""
    unlabelled = as_controller.within(new_namespace().namespace)
    for kind in own:
        assert "pillion.dev/run: enabled" in attempt(kind, caller=unlabelled)
        assert "only what it keeps" in attempt(kind, "metadata.name", "api")
    node_files = [*template(team)["spec"]["volumes"], {"name": "node", "hostPath": {"path": "/"}}]
    for path, value, said in [
        ("pod.automountServiceAccountToken", True, "no API token"),
        ("pod.serviceAccountName", "admin", "no ServiceAccount"),
        ("pod.hostPID", True, "the node's namespaces"),
        ("pod.volumes", node_files, "may mount only"),
        ("pod.securityContext", {}, "no privileges"),
        ("pod.containers.0.securityContext", {}, "no privileges"),
        ("pod.containers.0.securityContext.capabilities", {"add": ["NET_RAW"]}, "no privileges"),
    ]:
        assert said in attempt("deployment", path, value), path
    assert "only inside the cluster" in attempt("service", "spec.type", "NodePort")

    team("create", "deployment", "api", "--image=localhost/theirs", "--replicas=0")
    deletion = as_controller.run("delete", "deployment", "api", "--dry-run=server")
    assert "only what it keeps" in deletion.stderr
