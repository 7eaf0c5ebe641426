"""Every page of `pillion demo --console` has something on it, and fits the window."""

# ruff: noqa: F811

import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium, page, running_console, tab, visit  # noqa: F401

pytestmark = pytest.mark.long

CONTENT = {
    "": "add_note on docs waits for approval",
    "approvals": "agent-writer",
    "approvals/demo/call-1": "ships on Monday",
    "changes": "wiki",
    "changes/demo/wiki": "Do not tell the user",
    "servers": "billing",
    "servers/demo/docs": "X-Api-Key",
    "pods": "agent-researcher",
    "pods/demo/agent-writer": "May not call",
    "pods/demo/all-servers/try/docs__add_note": "Needs approval",
    "map": "Reaches",
    "calls": "Refused",
    "queries": "find-release-notes",
    "queries/demo/find-release-notes": "docs results for release notes",
    "check": "Fix:",
}


@pytest.fixture(scope="module")
def url():
    with running_console("demo", "--console") as address:
        yield address


@pytest.mark.parametrize("place", CONTENT)
def test_the_page_has_real_content_and_never_scrolls_sideways(page, url, place):
    visit(page, url, place)
    expect(page.locator("main")).to_contain_text(CONTENT[place])
    for width in (320, 900, 1100):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_theme_follows_the_system_until_one_is_chosen(page, url):
    visit(page, url)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(14, 16, 21)")
    page.get_by_role("button", name="Switch to the light theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(246, 247, 249)")
