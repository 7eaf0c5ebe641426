import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pillion_cli import kube
from pillion_cli.diagnosis import control_plane, namespace
from tests.cli.invoking import invoke, problems
from tests.support.processes import free_port, require_tool


def kubeconfig(path, name, user=None, **context):
    server = {"server": f"https://127.0.0.1:{free_port()}"}
    body = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": user or {"token": f"{name}-token"}}],
    }
    path.write_text(yaml.safe_dump(body))
    return str(path)


@pytest.fixture
def two_files(tmp_path, monkeypatch):
    files = (
        kubeconfig(tmp_path / "a", "work", namespace="team-a"),
        kubeconfig(tmp_path / "b", "home"),
    )
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    return files


def test_files_contexts_and_namespaces_rank_as_in_kubectl(two_files):
    def chosen(**flags):
        cluster = kube.connect(**flags)
        return cluster.namespace, cluster.credentials()["Authorization"]

    assert chosen() == ("team-a", "Bearer work-token")
    assert chosen(namespace="team-b") == ("team-b", "Bearer work-token")
    assert chosen(context="home") == ("default", "Bearer home-token")
    assert chosen(kubeconfig=two_files[1]) == ("default", "Bearer home-token")


def test_an_exec_plugin_gives_the_token(tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "t"}}}}'
    plugin = {"exec": {"apiVersion": version, "command": "echo", "args": [answer]}}
    cluster = kube.connect(kubeconfig=kubeconfig(tmp_path / "a", "cloud", plugin))
    assert cluster.credentials() == {"Authorization": "Bearer t"}


def test_a_wrong_context_lists_the_right_ones(two_files):
    assert (
        "no context 'wrok'; --context takes: work, home"
        in invoke("status", "--context=wrok").stderr
    )


@pytest.mark.parametrize("text", ["", "a list", "- 1", "users: [{token: hunter2", "contexts: [1]"])
def test_a_broken_kubeconfig_is_one_line_that_quotes_none_of_it(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    result = invoke("status", "--kubeconfig", tmp_path / "broken")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "kubeconfig" in result.stderr and "hunter2" not in result.stderr


def test_no_kubeconfig_and_no_cluster_are_named(tmp_path):
    assert "no kubeconfig at" in invoke("status").stderr
    found = problems("--kubeconfig", kubeconfig(tmp_path / "a", "work"))
    assert list(found) == ["kubernetes"]
    assert "cannot reach the cluster" in found["kubernetes"]


@pytest.mark.parametrize(
    ("version", "result"),
    [("v1.32.9", "failure"), ("v1.9.0", "failure"), ("v1.33.0-eks-1a2b", "ok"), ("v1.100.1", "ok")],
)
def test_check_knows_which_kubernetes_is_too_old(version, result):
    cluster = SimpleNamespace(request=lambda *_: {"gitVersion": version})
    assert [note.result for note in control_plane.version(cluster)] == [result]


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("http://docs:8000/mcp", ("here", "docs")),
        ("http://docs.tools/mcp", ("tools", "docs")),
        ("http://Docs.tools.svc.cluster.local./mcp", ("tools", "docs")),
        ("https://mcp.example.com/mcp", None),
        ("http://127.0.0.1/mcp", None),
        ("<redacted>", None),
        ("http://[", None),
    ],
)
def test_an_address_leads_to_its_service(url, service):
    assert namespace.service_of(url, "here") == service


@given(st.text())
def test_a_name_cannot_lead_to_another_path(name):
    try:
        location = kube.path("pods", "team-a", name)
    except kube.KubeError:
        return
    assert location.split("/") == ["", "api", "v1", "namespaces", "team-a", "pods", name]
    assert name.strip(".") and not set(name) & set("?#%")


def test_bash_completes_commands_flags_and_contexts(two_files):
    script = """
        eval "$(pillion completion bash)"
        for line in "ch" "status --all" "status --context w" "tools --pod x"; do
            COMP_WORDS=(pillion $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _pillion_completion pillion; echo "${COMPREPLY[*]}"
        done
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [require_tool("bash"), "-c", script],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["check", "--all-namespaces", "work", ""]
    assert "Traceback" not in done.stderr
