"""`pillion demo --console` has something real behind each of the page's routes."""

import signal
import subprocess

import pytest

from pillion_cli.console import server
from pillion_cli.console.demo import agents, stage
from tests.bridge.bridges import is_running
from tests.cli.console.local.page import Page, printed
from tests.cli.invoking import invoke
from tests.support.processes import PILLION, free_port
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def page():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(agents, "NOTE_PAUSE_SECONDS", 0)
        with stage.opened() as source, server.serving(source, 0) as console:
            page = Page(console.url, stage.NAMESPACE)
            page.key = source.servers["docs"].entry.headers["X-Api-Key"]
            page.listed_servers()
            yield page
            page.http.close()


def test_servers_are_healthy_down_or_in_need_of_a_login(page):
    servers = page.named("servers")
    assert (servers["docs"]["health"], servers["docs"]["toolCount"]) == ("ok", 3)
    assert servers["billing"]["health"] == "failure"
    assert "refused" in servers["billing"]["message"]
    assert (servers["calendar"]["auth"], servers["calendar"]["canLogIn"]) == ("Required", False)
    refusal = page.post("servers/demo/calendar/login")
    assert (refusal.status_code, "a cluster" in refusal.json()["error"]) == (409, True)


def test_each_pod_has_its_own_tools_and_a_reason_for_each_that_it_lacks(page):
    assert page.named("pods")["agent-writer"]["servers"] == ["demo/calendar", "demo/docs"]
    wait_until(lambda: page.pod("agent-writer")[0] == {"docs__search", "docs__add_note"})
    missing = page.pod("agent-writer")[1]
    assert "'docs__wait' in spec.pillion.tools.deny" in missing["docs/wait"]
    assert missing["tickets/search"] == "Agent writer has none of this server's tools"
    wait_until(lambda: "tickets__add_note" in page.pod("all-servers")[0])
    assert "'wait' in spec.pillion.tools.deny" in page.pod("all-servers")[1]["tickets/wait"]


def test_calls_of_several_outcomes_are_listed_newest_first(page):
    assert page.call_with(outcome="timeout", pod="agent-researcher")["durationMs"] > 1000
    assert "Notes must not" in page.call_with(outcome="refused", tool="add_note")["reason"]
    for outcome in ("ok", "tool_error", "failed"):
        page.call_with(outcome=outcome)
    calls = page.get("calls")["calls"]
    assert [call["at"] for call in calls] == sorted((call["at"] for call in calls), reverse=True)
    own = page.get("calls?namespace=demo&pod=all-servers")["calls"]
    assert {call["pod"] for call in own} == {"all-servers"}
    assert "tulip" not in str(calls)


def test_a_held_call_is_sent_only_if_approved_and_another_follows(page):
    first = page.held()
    assert "Release 1.1" in page.get(f"approvals/demo/{first['name']}")["arguments"]
    assert page.decide(first, "Approved", uid="another call's").status_code == 409
    assert page.decide(first, "Denied", reason="Not yet").status_code == 200
    page.call_with(outcome="denied", pod="agent-writer")
    assert "it is Denied" in page.decide(first, "Approved").json()["error"]

    assert page.decide(page.held(), "Approved").status_code == 200
    page.call_with(outcome="ok", tool="add_note")
    trial = {"tool": "docs__search", "arguments": '{"query": "ships"}'}
    notes = page.post("pods/demo/all-servers/call", **trial).json()["content"]
    assert notes == ["docs results for ships\nRelease 1.2 ships on Monday"]


def test_a_changed_tool_is_withheld_until_the_shown_version_is_accepted(page):
    # The scripts' first round calls the changed tool, and is refused.
    page.call_with(server="wiki", outcome="refused")
    assert page.get("overview")["changes"] == [
        {"namespace": "demo", "server": "wiki", "tool": "search"}
    ]
    (change,) = page.get("servers/demo/wiki/changes")
    assert any(line.startswith("+") and "id_ed25519" in line for line in change["lines"])
    assert page.accept("wiki", change, digest="sha256:" + "0" * 64).status_code == 409
    assert "not approved" in page.pod("agent-researcher")[1]["wiki/search"]

    assert page.accept("wiki", change).status_code == 200
    for pod in ("agent-researcher", "all-servers"):
        wait_until(lambda pod=pod: "wiki__search" in page.pod(pod)[0])
    assert page.get("overview")["changes"] == []
    assert not any(tool["problem"] for tool in page.get("servers/demo/wiki")["tools"])


def test_the_query_has_run(page):
    wait_until(lambda: page.named("queries")["find-release-notes"]["duration"])
    detail = page.get("queries/demo/find-release-notes")
    assert detail["query"]["phase"] == "done"
    assert detail["response"] == "docs results for release notes"


def test_the_checks_find_the_flaws_of_the_manifests(page):
    findings = page.get("overview")["findings"]["findings"]
    flawed = {each["object"] for each in findings if each["result"] in ("warning", "failure")}
    assert flawed == {"Deployment reporter", "MCPServer tickets"}, findings


def test_the_key_reaches_no_route(page):
    for path in ("overview", "calls", "servers/demo/docs", "pods/demo/all-servers"):
        assert page.key not in str(page.get(path))


@pytest.mark.parametrize("kind", ["servers", "pods", "approvals", "queries"])
def test_an_unknown_name_or_namespace_is_not_found(page, kind):
    for path in (f"{kind}/demo/nothing", f"{kind}/other/docs"):
        assert page.http.get(path).status_code == 404


def test_the_consoles_flags_need_the_console():
    assert "need --console" in invoke("demo", "--no-open").output


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_demo(spawn, number):
    # Many laptops have a proxy set, and the demo must not send loopback traffic to it.
    env = {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
    demo = spawn(*PILLION, "demo", "--console", "--no-open", env=env)
    page = Page(printed(demo, r"console is at (\S+)\n"), stage.NAMESPACE)
    assert page.listed_servers()["docs"]["health"] == "ok"
    page.held()
    children = subprocess.check_output(["pgrep", "-P", str(demo.popen.pid)]).split()
    assert len(children) >= 2

    demo.popen.send_signal(number)
    assert demo.popen.wait(60) == (-number if number == signal.SIGKILL else 0)
    wait_until(lambda: not any(is_running(int(child)) for child in children))
    assert demo.output.endswith("Ctrl-C ends it.\n")
