"""`pillion console -f` on a client's file and manifests."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from pillion_cli.console import server
from pillion_cli.console.local.source import open_files
from pillion_cli.local import stdio_servers
from tests.bridge.bridges import FAULTY, is_running
from tests.cli.console.local.page import Page, printed
from tests.cli.invoking import invoke
from tests.support.processes import PILLION
from tests.support.waiting import wait_until

TOKEN = "token-of-the-server"
MANIFESTS = """\
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: guarded}
spec:
  pillion:
    run: {command: COMMAND}
    tools:
      pin: true
      deny: [no_such_tool]
      approval: [{tools: [count]}]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata: {name: counting}
spec: {target: {type: tool, name: guarded-count}, input: "{}"}
""".replace("COMMAND", json.dumps(list(map(str, FAULTY))))


def write_files(folder):
    command, *args = map(str, FAULTY)
    entry = {"command": command, "args": args, "env": {"API_TOKEN": TOKEN}}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"plain": entry}}))
    (folder / "more.yaml").write_text(MANIFESTS)
    return [str(folder / "mcp.json"), str(folder / "more.yaml")]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    with open_files(write_files(folder), None) as source, server.serving(source, 0) as console:
        page = Page(console.url, "default")
        page.folder, page.proxy = folder, source.proxies.endpoints["all-servers"].url
        page.listed_servers()
        yield page
        page.http.close()


def count(page, name):
    """Calls as an agent does."""
    body = {"name": f"{name}__count"}
    return httpx2.post(f"{page.proxy}/tools/call", json=body, timeout=60).json()


def failures(page):
    findings = page.get("overview")["findings"]["findings"]
    return [each["object"] for each in findings if each["result"] == "failure"]


def accept_count(page):
    for change in page.get("servers/default/guarded/changes"):
        if change["tool"] == "count":
            assert change["approvedDigest"] is None
            assert page.accept("guarded", change).status_code == 200
    wait_until(lambda: "guarded__count" in page.pod("all-servers")[0])


def test_a_stdio_server_of_a_clients_file_is_shown_and_its_calls_are_listed(page):
    assert "count" in page.named("servers")["plain"]["toolNames"]
    detail = page.get("servers/default/plain")
    assert [fact["label"] for fact in detail["facts"]] == ["Transport"]
    assert not count(page, "plain").get("isError")
    page.call_with(server="plain", tool="count", outcome="ok", pod="all-servers")
    assert TOKEN not in f"{detail} {page.get('overview')}"


def test_a_pattern_that_fits_none_of_the_listed_tools_is_a_problem(page):
    (problem,) = page.get("servers/default/guarded")["problems"]
    assert problem.startswith('deny "no_such_tool"')


def test_a_query_is_shown_and_not_run(page):
    query = page.named("queries")["counting"]
    assert (query["phase"], query["target"]) == ("pending", "tool/guarded-count")
    assert "pillion query -f" in query["message"]


def test_an_agent_cannot_decide_on_its_own_call(page):
    accept_count(page)
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(count, page, "guarded")
        call = page.held()
        # It may find the console's port, and is even given the call's uid here, but has no token.
        path = f"/api/approvals/default/{call['name']}"
        decision = {"uid": call["uid"], "verdict": "Approved"}
        assert httpx2.post(page.http.base_url.join(path), json=decision).status_code == 401
        assert httpx2.post(httpx2.URL(page.proxy).join(path), json=decision).status_code == 404
        assert page.decide(call, "Denied", reason="Not today").status_code == 200
        assert "Not today" in calling.result()["content"][0]["text"]


def test_checking_again_reads_the_files_and_says_that_they_changed(page):
    assert page.post("check").status_code == 200
    assert page.get("overview")["notices"] == []
    assert failures(page) == []
    (page.folder / "more.yaml").write_text(MANIFESTS.replace("pin: true", "pinned: true"))
    assert page.post("check").status_code == 200
    assert [notice["kind"] for notice in page.get("overview")["notices"]] == ["stale"]
    assert "MCPServer guarded" in failures(page)


@pytest.mark.long
def test_the_findings_for_manifests_are_those_of_check(tmp_path):
    manifests = write_files(tmp_path)[1]
    checks = json.loads(invoke("check", "-f", manifests, "-o", "json").stdout)["checks"]
    with open_files([manifests], None) as source:
        shown = [(each.result, each.fix) for each in source.overview().findings.findings]
    assert len(shown) > 1
    assert shown == [(each["result"], each["fix"]) for each in checks]


def test_a_cluster_cannot_be_named_beside_files():
    assert "-f uses no cluster" in invoke("console", "-f", "mcp.json", "-A").output


@pytest.mark.long
def test_ctrl_c_refuses_what_is_held_leaves_no_child_and_prints_the_accepted_pins(spawn, tmp_path):
    clients, manifests = write_files(tmp_path)
    console = spawn(*PILLION, "console", "-f", clients, "-f", manifests, "--no-open")
    page = Page(printed(console, r"console is at (\S+)\n"), "default")
    page.proxy = printed(console, r"AGENT_MCP_URL=(\S+)")
    page.listed_servers()
    accept_count(page)
    children = subprocess.check_output(["pgrep", "-P", str(console.popen.pid)]).split()
    assert len(children) == 3
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(count, page, "guarded")
        page.held()
        console.popen.send_signal(signal.SIGINT)
        assert console.popen.wait(60) == 0
        assert "was not sent" in calling.result()["content"][0]["text"]
    assert not any(is_running(int(child)) for child in children)
    assert TOKEN not in console.output

    (tmp_path / "pins.yaml").write_text(console.output.partition("your files:\n")[2])
    files = [manifests, str(tmp_path / "pins.yaml")]
    (pinned,) = stdio_servers.plan(files, None, None, {}).config.servers
    assert list(pinned.tools.pins) == ["count"]
