"""The page in states that a local proxy is never in. The server is real, and its source made up."""

# ruff: noqa: F811

import contextlib
import re

import pytest
from playwright.sync_api import expect

from pillion_cli.console import views
from pillion_cli.console.server import serving
from tests.console.browser import button, chromium, page, row, tab, visit  # noqa: F401
from tests.console.made_up import MadeUp, fleet, server
from tests.support.processes import free_port

pytestmark = pytest.mark.long


@pytest.fixture
def show(page):
    with contextlib.ExitStack() as stack:

        def opened(source, place=""):
            page.goto(f"{stack.enter_context(serving(source)).url}#/{place}")
            return source

        yield opened
        page.goto("about:blank")


def test_loading_empty_and_forbidden_are_told_apart(page, show):
    source = show(MadeUp(), "approvals")
    expect(page.locator("section")).to_contain_text("Loading")
    source.change(approvals=())
    expect(page.locator("section")).to_contain_text("No call is waiting")
    notice = views.Notice(
        kind="forbidden", sections=("approvals",), message="You may not list them.", fix="Ask."
    )
    source.change(notices=(notice,), servers=(server("docs"),), pods=(), changes=())
    expect(page.locator("main")).to_contain_text("You may not list them.Ask.")
    expect(page.locator("section")).to_contain_text("This cannot be shown")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("main")).to_contain_text("Nothing needs you in what can be read")
    page.get_by_role("navigation").get_by_role("link", name="Servers").click()
    expect(row(page, "docs")).to_contain_text("Healthy")


def test_a_stopped_console_is_announced_and_a_new_one_refuses_the_old_link(page):
    page.expected_errors += ["net::ERR_", "status of 401"]
    source, port = MadeUp(servers=(server("docs"),)), free_port()
    with serving(source, port) as console:
        visit(page, console.url, "servers")
        expect(page.locator(".pulse")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("disconnected.*is from.*Trying"))
    expect(row(page, "docs")).to_be_visible()
    with serving(source, port):
        expect(page.get_by_role("alert")).to_contain_text("no longer valid")


def test_rows_hold_still_under_the_pointer(page, show):
    source = show(MadeUp(servers=(server("docs"),)), "servers")
    link = page.get_by_role("link", name="docs")
    link.hover()
    link.focus()
    place = link.bounding_box()
    source.change(servers=(server("down", health="failure"), server("docs", message="Newer")))
    expect(row(page, "docs")).to_contain_text("Newer")
    assert link.bounding_box() == place
    page.mouse.move(0, 0)
    expect(page.locator("tbody .name")).to_have_text(["down", "docs"])
    expect(link).to_be_focused()


def test_a_login_links_only_to_a_web_page_and_reports_its_end(page, show):
    source = show(
        MadeUp(servers=(server("docs", auth="Required", can_log_in=True),)), "servers/team/docs"
    )
    link = page.get_by_role("link", name="Open the sign-in page")
    source.login_state = views.Login(state="pending", url="javascript:planted()")
    button(page, "Log in").click()
    expect(page.get_by_role("alert")).to_contain_text("not a web page")
    expect(link).to_have_count(0)
    source.login_state = views.Login(state="pending", url="http://127.0.0.1:1/authorize")
    expect(link).to_have_attribute("href", "http://127.0.0.1:1/authorize")
    source.login_state = views.Login(state="authorized")
    expect(page.locator(".callout")).to_have_text("docs is logged in.")


def test_a_fleet_is_paged_searched_and_narrowed_to_a_namespace(page, show):
    show(MadeUp(**fleet()), "servers")
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Next").click()
    expect(page.locator(".card-foot")).to_contain_text(re.compile("51.100 of 1,000"))
    page.get_by_role("searchbox").fill("tool_999_4")
    expect(page.locator("tbody .name")).to_have_text(["server-999"])
    page.get_by_label("Namespace").select_option("team-3")
    page.get_by_role("link", name="Map").click()
    expect(page.locator("h2")).to_have_text(["team-3"])
    expect(page.locator(".card-foot")).to_contain_text("150 more are not drawn")
    page.get_by_role("searchbox").fill("server-993")
    expect(page.get_by_role("list", name="Servers").locator(".name")).to_have_text(["server-993"])
