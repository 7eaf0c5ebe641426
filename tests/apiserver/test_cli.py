"""The links that are too costly to break on the shared node, and reviews that race a server."""

import pytest
import yaml

from pillion_cli.cluster import access
from pillion_core.mcp.digest import digest
from pillion_kube.client import api
from pillion_kube.pins import record as records
from tests.cli.breaking import replaced
from tests.cli.invoking import data, invoke, problems
from tests.support.kube import manifests
from tests.support.waiting import wait_until

AGENTS, SERVERS = "agents.ark.mckinsey.com", "mcpservers.ark.mckinsey.com"


def test_check_names_a_missing_webhook(namespace):
    assert "no MutatingWebhookConfiguration" in problems("-n", namespace.namespace)["webhook"]


def test_check_names_a_missing_crd_and_one_that_is_not_ours(kubectl):
    with replaced(kubectl, "crd", AGENTS, "/spec/versions/0/served", False):
        assert "has no agents" in wait_until(lambda: problems().get("crds"))
    wait_until(lambda: "crds" not in problems())
    schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    with replaced(kubectl, "crd", SERVERS, schema, anything):
        assert "Ark's" in problems()["crds"]


def test_the_certificate_is_checked_against_the_kubeconfigs_tls_server_name(cluster, tmp_path):
    def status(name):
        body = yaml.safe_load(cluster.kubeconfig.read_text())
        body["clusters"][0]["cluster"]["tls-server-name"] = name
        (tmp_path / "config").write_text(yaml.safe_dump(body))
        return invoke("status", "--kubeconfig", tmp_path / "config")

    assert status("kubernetes.default.svc").exit_code == 0
    assert "not valid for 'other.test'" in status("other.test").stderr


def test_long_lists_are_read_whole_and_names_complete(namespace, monkeypatch):
    monkeypatch.setattr(api, "_PAGE_SIZE", 2)
    namespace.apply(*(manifests.mcp_server(name) for name in "abcde"))
    assert [row["name"] for row in data("status", "-n", namespace.namespace)["servers"]] == [
        *"abcde"
    ]
    words = {"COMP_WORDS": f"pillion diff -n {namespace.namespace} c", "COMP_CWORD": "4"}
    completed = invoke(prog_name="pillion", env={"_PILLION_COMPLETE": "bash_complete", **words})
    assert completed.stdout == "plain,c\n"


def tool(description, name="search"):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}}


class Pinned:
    """A pinned MCPServer whose listings are recorded here, so that each race has one order."""

    def __init__(self, namespace):
        self._namespace = namespace
        namespace.apply(manifests.mcp_server("docs", pillion={"tools": {"pin": True}}))

    @property
    def record(self):
        stored = self._namespace.get("configmap", "pillion-pins-docs")
        return stored and records.load(stored)

    def lists(self, *tools):
        metadata = {"name": "pillion-pins-docs", "labels": {records.LABEL: "true"}}
        content = records.content(records.observe(self.record, tools))
        self._namespace.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content}
        )

    def __call__(self, command, *arguments, **options):
        return invoke(command, "docs", *arguments, "-n", self._namespace.namespace, **options)


@pytest.fixture
def docs(namespace, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    docs = Pinned(namespace)
    assert "not been discovered" in docs("diff").stderr
    docs.lists(tool("First."))
    return docs


def test_approve_accepts_what_was_shown_and_not_what_came_after(docs):
    docs.lists(tool("Shown."))
    assert docs("diff", "--exit-code").exit_code == 3
    docs.lists(tool("Swapped."), tool("Unseen.", "extra"))
    result = docs("approve")
    assert result.exit_code == 0
    assert "again since it was shown" in result.stderr
    assert docs.record.approved == {"search": digest(tool("Shown."))}
    assert set(docs.record.pending) == {"search", "extra"}
    # The receipt is spent.
    assert "have not been shown" in docs("approve", input="y\n").stderr
    assert '-   "description": "Shown.",\n+   "description": "Swapped.",' in docs("diff").stdout


def test_one_tool_is_approved_and_the_other_waits(docs):
    docs.lists(tool("Second."), tool("New.", "extra"))
    assert "extra: new" in docs("diff").stdout
    assert "no tool 'extar' (waiting: extra, search)" in docs("approve", "extar").stderr
    docs("approve", "extra")
    assert list(docs.record.pending) == ["search"]
    docs("approve")
    assert docs("diff", "--exit-code").exit_code == 0


def test_an_old_receipt_cannot_undo_a_colleagues_approval(docs, tmp_path):
    docs.lists(tool("Second."))
    docs("diff")
    docs.lists(tool("Third."))
    colleague = {"env": {"XDG_STATE_HOME": str(tmp_path / "colleague")}}
    assert docs("approve", "--digest", digest(tool("Second.")), **colleague).exit_code == 1
    assert docs("approve", "--digest", digest(tool("Third.")), **colleague).exit_code == 0
    assert "another version" in docs("approve").stderr
    assert docs.record.approved == {"search": digest(tool("Third."))}


def test_a_write_between_approves_read_and_its_own_is_kept(docs, monkeypatch):
    docs.lists(tool("Shown."))
    docs("diff")
    patch = access.Cluster.patch

    def after_the_controller(*arguments):
        monkeypatch.setattr(access.Cluster, "patch", patch)
        docs.lists(tool("Shown."), tool("New.", "extra"))
        return patch(*arguments)

    monkeypatch.setattr(access.Cluster, "patch", after_the_controller)
    assert docs("approve").exit_code == 0
    assert docs.record.approved == {"search": digest(tool("Shown."))}
    assert list(docs.record.pending) == ["extra"]
