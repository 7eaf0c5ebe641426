"""What the commands share with kubectl: kubeconfigs, names and completion."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import test_utils, web
from hypothesis import given
from hypothesis import strategies as st

from pillion_cli.checks import services
from pillion_cli.cluster import access
from pillion_cli.cluster.diagnosis import control_plane
from pillion_kube.client.api import KubeError
from pillion_kube.resources.kinds import POD
from tests.cli.invoking import invoke, problems
from tests.support.kube.kubeconfigs import kubeconfig, use_two_files
from tests.support.processes import free_port, require_tool


@pytest.fixture
def two_files(tmp_path, monkeypatch):
    return use_two_files(tmp_path, monkeypatch)


def test_files_contexts_and_namespaces_rank_as_in_kubectl(two_files):
    def chosen(**flags):
        cluster = access.Cluster(**flags)
        return cluster.namespace, cluster.target.credentials()["Authorization"]

    assert chosen() == ("team-a", "Bearer work-token")
    assert chosen(namespace="team-b") == ("team-b", "Bearer work-token")
    assert chosen(context="home") == ("default", "Bearer home-token")
    assert chosen(kubeconfig=two_files[1]) == ("default", "Bearer home-token")


def test_a_wrong_context_lists_the_right_ones(two_files):
    assert (
        "no context 'wrok'; --context takes: work, home"
        in invoke("status", "--context=wrok").stderr
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a list",
        "- 1",
        "users: [{token: hunter2",
        "contexts: [1]",
        "users: [{user: {token: hunter2}}, {name: b}]",
    ],
)
def test_a_broken_kubeconfig_is_one_line_that_quotes_none_of_it(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    result = invoke("status", "--kubeconfig", tmp_path / "broken")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "kubeconfig" in result.stderr and "hunter2" not in result.stderr


def test_a_password_in_an_address_is_not_printed(tmp_path):
    url = f"http://me:hunter2@127.0.0.1:{free_port()}"
    file = kubeconfig(tmp_path / "a", "work", cluster={"server": url})
    for result in (invoke("status", "--kubeconfig", file), invoke("tools", "--url", url)):
        assert "http://127.0.0.1:" in result.stderr and "hunter2" not in result.stderr


async def test_a_server_that_is_not_kubernetes_is_named(tmp_path):
    async def answer(request):
        return web.json_response({"status": "ok"})

    async with test_utils.RawTestServer(answer) as server:
        file = kubeconfig(tmp_path / "a", "work", cluster={"server": str(server.make_url(""))})
        listed = await asyncio.to_thread(invoke, "status", "--kubeconfig", file)
        found = await asyncio.to_thread(problems, "--kubeconfig", file)
    assert "not as Kubernetes does" in listed.stderr
    assert "not as Kubernetes does" in found["kubernetes"]


def test_a_proxy_address_that_cannot_be_looked_up_is_one_line():
    assert "must look like" in invoke("tools", "--url", "http://a..b").stderr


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
    assert services.named_by(url, "here") == service


@given(st.text())
def test_a_name_cannot_lead_to_another_path(name):
    try:
        location = access.path(POD, "team-a", name)
    except KubeError:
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
