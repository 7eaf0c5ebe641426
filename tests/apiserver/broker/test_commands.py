"""`pillion approvals`, and what `pillion check` says of approvals."""

import signal

import pytest

from pillion_core import config
from tests.apiserver.broker.parts import AUTHORITY
from tests.cli.breaking import replaced
from tests.cli.invoking import data, invoke, problems
from tests.support.kube import manifests
from tests.support.processes import PILLION, Process
from tests.support.waiting import wait_until


@pytest.fixture
def as_user(cluster, team):
    """Gives the flags of someone whose certificate has that subject."""
    return lambda subject: ("-n", team.name, "--kubeconfig", cluster.kubeconfig_of(subject))


def test_an_approver_lists_reads_and_approves_a_call(team, pod, as_user):
    ada, long = as_user("CN=ada,O=approvers"), "x" * 60_000
    assert "No call waits" in invoke("approvals", "list", *ada).stdout
    name = pod.open(f'{{"to": "a\u200b\\u001b[2J", "text": "{long}", "n": 1e400}}')["id"]

    _, row = map(str.split, invoke("approvals", "list", *ada).stdout.splitlines())
    assert row[:5] == [name, "Pending", "agent", "files", "delete"]
    shown = invoke("approvals", "show", f"toolapproval.pillion.dev/{name}", *ada).stdout
    assert f'{{\n  "to": "a\\u200b\\u001b[2J",\n  "text": "{long}",\n  "n": 1e400\n}}' in shown
    [suggested] = (line.split()[1:] for line in shown.splitlines() if "approvals approve" in line)
    assert invoke(*suggested).stdout == f"Approved {name}: delete on files, from pod agent.\n"
    assert pod.claim(name)["decidedBy"] == "ada"

    assert "--all shows" in invoke("approvals", "list", *ada).stdout
    [listed] = data("approvals", "list", "--all", *ada)["approvals"]
    assert listed == data("approvals", "show", name, *ada)
    assert (listed["phase"], listed["decision"]["by"]) == ("Used", "ada")
    assert f"{team.name}   {name}" in invoke("approvals", "list", "-A", "--all").stdout


def test_a_denial_is_final_and_each_refusal_says_why(team, pod, as_user):
    def refusal(*arguments):
        done = invoke("approvals", *arguments)
        assert done.exit_code != 0
        return done.stderr

    ada, name, ended = as_user("CN=ada,O=approvers"), pod.open()["id"], pod.open('{"a": 1}')["id"]
    assert "pillion-approver" in refusal("deny", name, *as_user("CN=eve"))
    assert "1000 characters" in refusal("deny", name, "--reason", "x" * 1001, *ada)
    assert "approvals list -A" in refusal("approve", "absent", *ada)
    assert "not a Kubernetes name" in refusal("show", "", *ada)
    pod.withdraw(ended)
    assert "can no longer be decided. The call was cancelled" in refusal("approve", ended, *ada)

    assert invoke("approvals", "deny", name, "--reason", " Not\x1b now. ", *ada).exit_code == 0
    assert pod.wait(name)["reason"] == "Not\x1b now."
    assert "Not\\x1b now." in invoke("approvals", "show", name, *ada).stdout
    assert "already denied by ada" in refusal("approve", name, *ada)


def test_a_watch_prints_each_request_and_each_outcome_once(team, pod, as_user):
    def rows():
        return [tuple(line.split()[:2]) for line in watch.output.splitlines()]

    pod.withdraw(pod.open('{"a": 0}')["id"])
    first = pod.open('{"a": 1}')["id"]
    with Process(*PILLION, "approvals", "list", "--watch", *as_user("CN=ada,O=approvers")) as watch:
        wait_until(lambda: (first, "Pending") in rows(), "the list")
        second = pod.open('{"a": 2}')["id"]
        team.decide(first)
        pod.claim(first)
        wait_until(lambda: (first, "Used") in rows(), "the outcome")
        watch.popen.send_signal(signal.SIGINT)
        assert watch.popen.wait() == 0
        expected = (first, "Pending"), (second, "Pending"), (first, "Approved"), (first, "Used")
        assert rows() == [("NAME", "PHASE"), *expected]


def test_check_warns_of_an_agents_account_that_could_approve(team, pod):
    assert "approval" not in problems("-n", team.name, result="warning")
    team.bind("pillion-approver", "Group", f"system:serviceaccounts:{team.name}")
    warned = problems("-n", team.name, result="warning")["approval"]
    assert "ServiceAccount default (agent) may decide ToolApprovals" in warned


def write_gated_config(team):
    policy = config.ToolPolicy(gates=(config.Gate(),))
    entry = config.ToolRef("files", "delete", gate=config.Gate())
    agents = [config.Agent("writer", narrowed=(entry,)), config.Agent("reader")]
    rendered = config.build([config.ServerConfig("files", url="http://a", tools=policy)], agents)
    files = {"config.json": config.dumps(rendered).decode(), "broker-ca.crt": AUTHORITY.certificate}
    team.create(f"{team.core}/secrets", manifests.secret("pillion-config", files))


def test_check_names_gates_with_no_broker_and_pods_that_are_older_than_it(team, pod, kubectl):
    def warned():
        return problems("-n", team.name, result="warning").get("approval", "")

    write_gated_config(team)
    gated = {"tools": {"approval": [{}]}}
    server = manifests.mcp_server("gated", url="http://127.0.0.1:1/mcp", pillion=gated)
    team.create(f"/apis/{server['apiVersion']}/namespaces/{team.name}/mcpservers", server)
    assert "older than the broker, so their calls that need approval are refused: agent" in warned()
    with replaced(kubectl, "crd", "toolapprovals.pillion.dev", "/spec/versions/0/served", False):
        wait_until(lambda: "older than" not in warned())
        assert "needs the broker, and with none calls" in problems("-n", team.name)["approval"]
        assert "set the chart's broker.enabled" in invoke("approvals", "list").stderr
        assert "set the chart's broker.enabled" in invoke("approvals", "list", "-w").stderr
    wait_until(lambda: "id" in pod.open(), "the broker")
