"""`status`, `tools`, `call` and `check` on a real cluster, whole and with each link broken."""

import base64
import json
from datetime import timedelta

import pytest

from pillion_kube.client import api
from tests.cli.breaking import replaced
from tests.cli.invoking import data, invoke, problems
from tests.support.kube import manifests
from tests.support.kube.certificates import Authority
from tests.support.kube.kubectl import condition
from tests.support.processes import pillion
from tests.support.waiting import wait_until

KEY = "key-that-is-never-printed"


def available(server):
    return condition(server, "Available").get("status") == "True"


@pytest.fixture(scope="module")
def team(new_module_namespace):
    team = new_module_namespace()
    pod = manifests.agent_pod(
        labels={"app": "agent"}, annotations={"pillion.dev/proxy-port": "7500"}
    )
    team.apply(
        *manifests.sample_server("docs", env={"SAMPLE_API_KEY": KEY}),
        manifests.secret("docs", {"key": KEY}),
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "agent"},
            "spec": {
                "selector": {"matchLabels": {"app": "agent"}},
                "template": {"metadata": pod["metadata"], "spec": pod["spec"]},
            },
        },
    )
    team.wait_ready("docs")
    headers = {"X-Api-Key": manifests.from_secret("docs", "key")}
    team.apply(manifests.mcp_server("docs", headers=headers))
    team("rollout", "status", "deployment/agent")
    team.wait_for("mcpserver", "docs", available)
    wait_until(lambda: "docs__search" in invoke("tools", *agent(team)).stdout, interval=0.3)
    until_failing(team)
    return team


@pytest.fixture(scope="module")
def lost(new_module_namespace):
    """A namespace whose one pod names an Agent that does not exist."""
    space = new_module_namespace()
    space.wait_for("secret", "pillion-config")
    space.apply(manifests.agent_pod("lost", annotations={"pillion.dev/agent": "nobody"}))
    space.wait_ready("lost")
    return space


def agent(team):
    return "-n", team.namespace, "--pod", "deploy/agent"


def unscheduled(name, **options):
    """Admitted like any pod, and costs the node nothing."""
    return manifests.agent_pod(name, nodeSelector={"no": "node"}, **options)


def test_a_healthy_chain_passes_even_strictly(team):
    done = pillion("check", *agent(team), "--strict")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    checks = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok")]
    assert checks == [
        *("kubernetes", "crds", "webhook", "certificate", "controller"),
        *("namespace", "admission", "config", "server", "workload", "pod", "exposure"),
    ]
    assert KEY not in done.stdout
    assert "\x1b" not in done.stdout


def test_status_shows_servers_and_pods(team, lost):
    status = data("status", "-n", team.namespace)
    (server,) = status["servers"]
    assert (server["name"], server["available"], server["tools"]) == ("docs", "True", 3)
    states = {pod["name"].split("-")[0]: pod["sidecar"] for pod in status["pods"]}
    assert states == {"agent": "injected", "docs": "skipped"}
    rows = [line.split() for line in invoke("status", "-A").stdout.splitlines()]
    assert [team.namespace, "docs", "True", "-", "3", "-"] in rows
    assert [lost.namespace, "lost", "injected", "agent=nobody"] in rows


def test_tools_and_call_see_what_each_pod_sees(team, lost):
    called = invoke("call", "docs__search", '{"query": "pods"}', *agent(team))
    assert (called.exit_code, called.stdout) == (0, "docs results for pods\n")
    in_lost = "-n", lost.namespace, "--pod", "lost"
    view = data("tools", *in_lost)
    assert view["tools"] == []
    assert "nobody" in view["problems"][0]
    assert invoke("call", "docs__search", '{"query": "pods"}', *in_lost).exit_code == 1
    assert "has no sidecar" in invoke("tools", "-n", team.namespace, "--pod", "docs").stderr


def test_a_user_with_few_rights_is_told_what_was_not_checked(team, cluster):
    team("create", "serviceaccount", "viewer")
    resources = "--resource=pods,namespaces,services,deployments,mcpservers,agents"
    team("create", "role", "viewer", "--verb=get,list", resources)
    team(
        "create",
        "rolebinding",
        "viewer",
        "--role=viewer",
        f"--serviceaccount={team.namespace}:viewer",
    )
    viewer = "--kubeconfig", cluster.kubeconfig_for(team.namespace, "viewer")
    unchecked = problems(*agent(team), *viewer, result="unknown")
    assert {"webhook", "admission", "config", "pod"} <= unchecked.keys()
    assert "pods/portforward" in unchecked["pod"]
    assert problems(*agent(team), *viewer) == {}
    assert invoke("check", "--strict", *agent(team), *viewer).exit_code == 1
    assert "Old sidecars are not marked" in invoke("status", "-n", team.namespace, *viewer).stdout


def test_check_names_a_missing_label_and_then_the_pod_from_before_it(new_namespace):
    space = new_namespace(None)
    space.apply(unscheduled("early"))
    found = problems("-n", space.namespace)
    assert list(found) == ["namespace"]
    # The fix is a command, and it works.
    space(*found["namespace"].partition("kubectl")[2].split())
    space.wait_for("secret", "pillion-config")
    assert list(problems("-n", space.namespace)) == ["pod"]
    assert "early has no sidecar" in problems("-n", space.namespace, "--pod", "early")["pod"]
    assert data("status", "-n", space.namespace)["pods"][0]["sidecar"] == "missing"


def test_check_names_a_namespace_that_is_absent_or_excluded(chart):
    assert "does not exist" in problems("-n", "no-such-namespace")["namespace"]
    assert "leaves this namespace out" in problems("-n", "kube-system")["namespace"]


def test_check_names_a_config_that_is_someone_elses(new_namespace):
    space = new_namespace(None)
    space.apply(manifests.secret("pillion-config", {"mine": "yes"}))
    space("label", "namespace", space.namespace, "pillion.dev/inject=enabled")
    found = problems("-n", space.namespace)
    assert list(found) == ["config"]
    assert "not Pillion's" in found["config"]


def test_check_names_each_broken_server_agent_and_import(team, new_namespace):
    space = new_namespace(annotations={"pillion.dev/import": f"{team.namespace}/docs"})
    writer = {"apiVersion": "ark.mckinsey.com/v1alpha1", "kind": "Agent"}
    writer |= {"metadata": {"name": "writer"}, "spec": {"tools": [{"type": "mcp", "name": "gone"}]}}
    keyless = manifests.mcp_server("keyless", url=f"http://docs.{team.namespace}.svc:8000/mcp")
    space.apply(manifests.mcp_server("nowhere"), keyless, writer)
    for kind, name in ("mcpserver", "nowhere"), ("mcpserver", "keyless"), ("agent", "writer"):
        space.wait_for(kind, name, lambda it: condition(it, "Available").get("status") == "False")
    found = problems("-n", space.namespace)
    assert list(found) == ["server", "agent"]
    keyless, nowhere, imported = found["server"].splitlines()
    assert keyless.startswith("keyless") and "401" in keyless
    assert nowhere.startswith("nowhere") and "AddressResolutionFailed" in nowhere
    assert "shareWith" in imported
    assert "gone" in found["agent"]


def test_check_names_what_is_wrong_with_one_pod(lost, namespace):
    found = problems("-n", lost.namespace, "--pod", "lost")
    assert list(found) == ["workload", "pod"]
    assert "nobody" in found["workload"] and "nobody" in found["pod"]
    namespace.apply(unscheduled("stuck"))
    assert "not running" in problems("-n", namespace.namespace, "--pod", "stuck")["pod"]
    assert "not found" in problems("-n", namespace.namespace, "--pod", "absent")["pod"]


def test_only_the_pod_can_tell_that_a_server_on_its_loopback_is_down(team):
    team.apply(manifests.mcp_server("beside", url="http://127.0.0.1:8999/mcp"))
    try:
        found = wait_until(lambda: problems(*agent(team)).get("pod"), interval=0.3)
        assert "server beside is unreachable" in found
        assert "beside" in problems("-n", team.namespace, result="unknown")["server"]
    finally:
        team("delete", "mcpserver", "beside")
    wait_until(lambda: not problems(*agent(team)), interval=0.3)


def test_check_covers_all_labelled_namespaces(team, new_namespace):
    labelled, misspelt, plain = (
        new_namespace("opt-in"),
        new_namespace("Enabled"),
        new_namespace(None),
    )
    checks = json.loads(invoke("check", "-A", "-o", "json").stdout)["checks"]
    results = {each["namespace"]: each["result"] for each in checks if each["check"] == "namespace"}
    spaces = team, labelled, misspelt, plain
    assert [results.get(space.namespace) for space in spaces] == ["ok", "ok", "failure", None]


def test_check_sees_a_certificate_run_out_and_a_lease_go_stale(team, monkeypatch):
    """The cluster's clock is moved, as the commands see it."""
    later = timedelta(days=3650)
    read = api.parsedate_to_datetime
    monkeypatch.setattr(api, "parsedate_to_datetime", lambda date: read(date) + later)
    assert "it expires on" in problems("-n", team.namespace, result="warning")["certificate"]
    assert "no replica holds the Lease" in problems("-n", team.namespace)["controller"]


def test_an_old_sidecar_is_marked(team, chart):
    settings = json.dumps({"image": "localhost/pillion-runtime:next"})
    with replaced(chart.kubectl, "configmap", "pillion-webhook", "/data/settings.json", settings):
        pods = data("status", "-n", team.namespace)["pods"]
        assert "old sidecar" in problems("-n", team.namespace, result="warning")["pod"]
    assert sorted(pod["sidecar"] for pod in pods) == ["outdated", "skipped"]


def test_check_warns_of_each_way_round_the_sidecar(namespace):
    server, service = manifests.sample_server("docs")
    del server["metadata"]["labels"]["pillion.dev/inject"]
    server["spec"]["nodeSelector"] = {"no": "node"}
    headers = {"X-Api-Key": manifests.from_secret("docs", "key")}
    secret = manifests.secret("docs", {"key": KEY})
    namespace.apply(server, service, secret, manifests.mcp_server("docs", headers=headers))
    rights = {
        "reader": ("--verb=get", "--resource=secrets", "--resource-name=docs"),
        "debugger": ("--verb=create", "--resource=pods/exec,mcpservers"),
        "tokenless": ("--verb=list", "--resource=secrets"),
    }
    for name, rule in rights.items():
        namespace("create", "serviceaccount", name)
        namespace("create", "role", name, *rule)
        account = f"--serviceaccount={namespace.namespace}:{name}"
        namespace("create", "rolebinding", name, f"--role={name}", account)
        mounted = name != "tokenless"
        namespace.apply(
            unscheduled(name, serviceAccountName=name, automountServiceAccountToken=mounted)
        )
    sniffer = unscheduled("sniffer")
    del sniffer["spec"]["containers"][0]["securityContext"]
    namespace.apply(sniffer)
    namespace.wait_for("mcpserver", "docs", lambda it: it.get("status", {}).get("resolvedAddress"))
    wait_until(lambda: KEY in str(namespace.secret("pillion-config")))

    injected, raw, debugger, reader = problems("-n", namespace.namespace, result="warning")[
        "exposure"
    ].splitlines()
    assert "docs runs in an injected pod" in injected
    assert "NET_RAW lets sniffer" in raw
    assert "debugger (debugger) may exec into pods, write MCPServers," in debugger
    assert "reader (reader) may read Secrets," in reader


def test_check_names_a_certificate_that_the_api_server_does_not_trust(team, chart):
    webhooks = chart.kubectl.get("mutatingwebhookconfiguration", "pillion")["webhooks"]
    for entry in webhooks:
        entry["clientConfig"]["caBundle"] = base64.b64encode(
            Authority().certificate.encode()
        ).decode()
    with replaced(chart.kubectl, "mutatingwebhookconfiguration", "pillion", "/webhooks", webhooks):
        found = until_failing(team, "certificate", "admission")
    assert "would not trust" in found["certificate"]
    until_failing(team)


def test_check_names_a_webhook_with_no_pods(team, chart):
    pointer = "/spec/selector"
    with replaced(chart.kubectl, "service", "pillion-webhook", pointer, {"no": "pod"}):
        found = wait_until(lambda: problems("-n", team.namespace).get("webhook"))
    assert "no ready pod, so new pods are refused" in found
    until_failing(team)


def test_check_names_a_controller_that_is_gone_and_the_config_that_it_owes(
    team, chart, new_namespace
):
    with replaced(chart.kubectl, "deployment", "pillion-controller", "/spec/replicas", 0):
        selector = "--selector=app.kubernetes.io/component=controller"
        wait_until(lambda: not chart.kubectl.items("pods", selector), interval=0.3)
        space = new_namespace()
        assert "is missing" in until_failing(space, "controller", "config")["config"]
    until_failing(space)


def until_failing(space, *checks):
    """Waits until exactly these checks fail, and returns what they say."""

    def matching():
        found = problems("-n", space.namespace)
        return tuple(found) == checks and [found]

    return wait_until(matching, f"only {checks} to fail", interval=0.3)[0]
