"""Label a namespace, and a plain pod calls prefixed tools with a credential that it never sees."""

import re

import pytest

from pillion_core import __version__
from tests.support.kube.agent import use_tools
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import (
    agent_pod,
    from_secret,
    mcp_server,
    sample_server,
    secret,
)
from tests.support.kube.node import RUNTIME_IMAGE
from tests.support.processes import ROOT
from tests.support.waiting import wait_until

KEY = "key-7f3a9c1e-for-docs"


@pytest.fixture(scope="module")
def team(new_module_namespace):
    team = new_module_namespace(inject=None)
    team("label", "namespace", team.namespace, "pillion.dev/inject=enabled")
    key = from_secret("docs", "api-key")
    team.apply(
        secret("docs", {"api-key": KEY}),
        *sample_server("docs", env={"SAMPLE_API_KEY": key}),
        *sample_server("wiki", "--transport=sse"),
        mcp_server("docs", headers={"X-Api-Key": key}),
        mcp_server("wiki", transport="sse"),
        mcp_server("nowhere", url="http://nowhere.invalid/mcp"),
        agent_pod(),
    )
    team.wait_ready("docs", "wiki", "agent")
    for name, status in {"docs": "True", "wiki": "True", "nowhere": "False"}.items():
        team.wait_for(
            "mcpserver",
            name,
            lambda it, want=status: condition(it, "Available").get("status") == want,
        )
    return team


def test_the_agent_lists_and_calls_both_search_tools(team):
    seen = wait_until(
        lambda: (seen := use_tools(team, "agent")) and len(seen["tools"]) == 6 and seen, "the tools"
    )
    assert {"docs__search", "wiki__search"} <= set(seen["tools"])
    called = use_tools(
        team, "agent", ("docs__search", {"query": "a"}), ("wiki__search", {"query": "b"})
    )
    assert called["results"] == [
        {"text": "docs results for a", "isError": False},
        {"text": "wiki results for b", "isError": False},
    ]


def test_the_key_is_in_the_sidecar_and_nowhere_in_the_agent_container(team):
    # The key comes on standard input, so that the search does not find its own command line.
    search = "grep -rlsFf - /proc/[0-9]*/environ $(ls -d /* | grep -vxE '/(dev|proc|sys)'); true"
    found = {
        container: team.exec("agent", "sh", "-c", search, container=container, input=KEY)
        for container in ("agent", "pillion-proxy")
    }
    assert "config.json" in found["pillion-proxy"]
    assert found["agent"] == ""
    assert KEY not in team("get", "pod", "agent", "-oyaml")


def test_the_server_really_demands_the_key(team):
    program = "import httpx2; print(httpx2.post('http://docs:8000/mcp', json={}).status_code)"
    assert team.python("agent", program) == 401


def test_kubectl_shows_two_servers_available_and_one_not(team):
    header, *rows = (line.split() for line in team("get", "mcpservers").splitlines())
    assert header[:2] == ["NAME", "AVAILABLE"]
    assert [row[:2] for row in rows] == [["docs", "True"], ["nowhere", "False"], ["wiki", "True"]]


def test_a_pod_in_an_unlabelled_namespace_is_untouched(new_namespace):
    pod = new_namespace(inject=None).create(agent_pod(), "--dry-run=server")
    assert "initContainers" not in pod["spec"]
    assert "env" not in pod["spec"]["containers"][0]
    assert "pillion.dev" not in str(pod["metadata"])


def test_the_quickstart_prints_what_its_readme_shows(chart):
    example = ROOT / "examples/quickstart"
    manifests = (example / "quickstart.yaml").read_text()
    quickstart = chart.kubectl.within("quickstart")
    quickstart.apply(manifests.replace(f"localhost/pillion-runtime:{__version__}", RUNTIME_IMAGE))
    try:
        quickstart("wait", "--for=condition=Complete", "job/agent", "--timeout=2m")
        shown = re.search(r"-c agent\n(.*?)```", (example / "README.md").read_text(), re.S)[1]
        assert quickstart("logs", "job/agent", "-c", "agent") == shown
    finally:
        print(quickstart.report())
        quickstart("delete", "namespace", "quickstart", "--wait=false")
