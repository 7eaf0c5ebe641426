"""`pillion console` in a real browser, on a real cluster."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from tests.cli.invoking import invoke
from tests.cluster.approval.team import deletion
from tests.console.browser import button, chromium, page, row, tab, visit  # noqa: F401
from tests.support.kube import manifests
from tests.support.processes import PILLION, Process
from tests.support.waiting import wait_until


@contextlib.contextmanager
def console(kubectl):
    """The address of a console that has this kubectl's rights and namespace."""
    where = "-n", kubectl.namespace, "--kubeconfig", kubectl.kubeconfig
    with Process(*PILLION, "console", "--no-open", *where) as command:
        yield wait_until(lambda: re.search(r"(http://\S+/)\n", command.output))[1]


@pytest.fixture
def docs(team):
    """A pinned server, with one tool denied."""
    kubectl, policy = team.kubectl, {"tools": {"pin": True, "deny": ["add_*"]}}
    kubectl.apply(*manifests.sample_server("docs", "--description-file=/tmp/description"))
    kubectl.wait_ready("docs")
    kubectl.apply(manifests.mcp_server("docs", pollInterval="1s", pillion=policy))
    yield
    kubectl("delete", "mcpserver,pod,service", "docs")
    kubectl("delete", "configmap", "pillion-pins-docs")


@pytest.mark.long
@pytest.mark.timeout(480, func_only=True)
def test_a_person_sees_tries_decides_and_accepts_with_their_own_rights(page, team, docs):  # noqa: F811
    here, bodies = team.kubectl.namespace, []
    page.expected_errors += ["status of 403", "ERR_CONNECTION", "ERR_INCOMPLETE"]
    with console(team.kubectl) as url:
        visit(page, url, "pods")
        expect(row(page, "other")).to_contain_text("All servers")
        page.get_by_role("link", name="agent", exact=True).click()
        expect(row(page, "docs__search")).to_be_visible()
        expect(row(page, "add_note")).to_contain_text("deny")

        page.get_by_role("link", name="Try db__count_rows").click()
        page.get_by_label(re.compile("^table")).fill("users")
        button(page, "Call").click()
        expect(page.get_by_text("users has 3 rows").first).to_be_visible()
        visit(page, url, "calls")
        expect(row(page, "count_rows").first).to_contain_text("agent")

        # A destructive tool is confirmed first, and then the pod's own gate holds it.
        visit(page, url, f"pods/{here}/agent/try/db__delete_rows")
        page.get_by_label(re.compile("^table")).fill("orders")
        button(page, "Call").click()
        button(page, "Call it").click()
        button(page, "Deny").click()
        expect(page.get_by_text(re.compile("^Error in"))).to_be_visible()
        assert team.received() == [("count_rows", {"table": "users"})]

        visit(page, url, "changes")
        team.kubectl.exec("docs", "tee", "/tmp/description", container="server", input="<b>\u200b")
        page.get_by_role("link", name="Review: docs").click()
        expect(page.locator("main")).to_contain_text('"description": "<b>\\u200b"')
        button(page, "Accept search").click()
        expect(page.locator("main")).to_contain_text("Accepted")
        assert "Nothing" in invoke("diff", "docs", "-n", here).stdout

        visit(page, url, "check")
        expect(page.locator("main")).to_contain_text(re.compile("passed", re.IGNORECASE))
        for path in ("overview", "calls", f"servers/{here}/db", f"pods/{here}/agent"):
            bodies.append(page.evaluate("path => fetch(path).then(r => r.text())", f"api/{path}"))
        assert "X-Api-Key" in bodies[2]
        assert "key-of-the-database" not in "".join(bodies)

    with console(team.oncall) as url:
        visit(page, url, "servers")
        expect(page.locator("main")).to_contain_text("You may not list mcpservers")
        visit(page, url, f"pods/{here}/agent")
        expect(page.locator("main")).to_contain_text('cannot get resource "pods"')

        visit(page, url, "approvals")
        calling = team.start_calls(deletion("users"))
        page.get_by_role("link", name="Decide: delete_rows").click()
        expect(page.locator("main")).to_contain_text('"table": "users"')
        button(page, "Approve").click()
        assert calling.result()[0]["text"] == "deleted from users"
        expect(page.locator("main")).to_contain_text(f"Approved by {team.approver}")
        page.goto("about:blank")
