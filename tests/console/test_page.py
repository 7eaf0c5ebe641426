"""The page in Chromium, in front of a real local proxy."""

# ruff: noqa: F811

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console import hostile
from tests.console.browser import button, chromium, page, row, tab, visit  # noqa: F401
from tests.console.hostile import LONG_NUMBER, MARKUP

TRY = "pods/team/all-servers/try/shop__"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with hostile.console(tmp_path_factory.mktemp("console")) as running:
        yield running


@pytest.fixture
def sent(console):
    """Gives the calls that have reached the server `shop` in this test."""
    before = len(console.shop.got("tools/call"))
    return lambda: console.shop.got("tools/call")[before:]


def field(page, name):
    return page.get_by_label(re.compile(f"^{name} "))


def result(page):
    return page.get_by_role("group", name="Content")


def test_a_servers_text_stays_text_and_hidden_characters_show(page, console):
    visit(page, console.url, "servers/team/shop")
    expect(row(page, "order")).to_contain_text(f"{MARKUP}\\u202e!")
    visit(page, console.url, "queries")
    row(page, "ask").get_by_role("link").click()
    expect(page.locator("section", has_text="Input")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0


def test_a_pod_shows_what_it_may_call_and_why_not_the_rest(page, console):
    visit(page, console.url, "pods")
    page.get_by_role("link", name="all-servers").click()
    expect(page.get_by_role("link", name="Try shop__order")).to_be_visible()
    expect(row(page, "shop__refund")).to_contain_text("Needs approval")
    expect(page.get_by_role("table", name="Missing tools")).to_contain_text(
        re.compile("hidden.*spec.pillion.tools.deny")
    )


def test_the_map_says_who_reaches_what(page, console):
    visit(page, console.url, "map")
    callers = page.get_by_role("list", name="Agents and pods")
    expect(callers.get_by_role("link", name=re.compile("^buyer"))).to_contain_text("Reaches shop.")
    wiki = page.get_by_role("list", name="Servers").get_by_role("link", name="wiki")
    expect(wiki).to_contain_text("Reached by all-servers.")
    wiki.focus()
    expect(page.locator(".node:not(.dim) .name")).to_have_text(["all-servers", "wiki"])


def test_a_search_by_keyboard_survives_a_reload(page, console):
    visit(page, console.url, "servers")
    page.keyboard.press("/")
    page.keyboard.type("refund")
    expect(page.locator("tbody tr")).to_have_text([re.compile("shop.*Has refund")])
    page.reload()
    expect(page.locator("tbody tr")).to_have_text([re.compile("shop.*Has refund")])
    row(page, "shop").get_by_role("link").press("Enter")
    expect(page.get_by_role("heading", name="shop")).to_be_focused()


def test_a_form_made_from_the_schema_sends_every_digit(page, console, sent):
    visit(page, console.url, TRY + "order")
    button(page, "Call").click()
    expect(field(page, "id")).to_be_focused()
    expect(field(page, "id")).to_have_accessible_description(re.compile("Fill this in"))
    field(page, "id").fill("9007199254740993")
    field(page, "price").fill("0.10000000000000000001")
    field(page, "account").select_option(label=str(LONG_NUMBER))
    field(page, "urgent").select_option(label="false")
    field(page, "city").fill("Oslo")
    field(page, "extra").fill('{"n": 9007199254740995}')
    field(page, "__proto__").fill("kept")
    button(page, "Add to tags").click()
    page.keyboard.type("new")
    button(page, "JSON").click()
    button(page, "Form").click()
    expect(field(page, "tags item")).to_have_value("new")
    button(page, "Call").click()
    expect(result(page)).to_contain_text("Oslo")
    [call] = sent()
    assert json.loads(call.raw, parse_float=str)["params"]["arguments"] == {
        "id": 9007199254740993,
        "price": "0.10000000000000000001",
        "account": LONG_NUMBER,
        "urgent": False,
        "tags": ["new"],
        "address": {"city": "Oslo"},
        "extra": {"n": 9007199254740995},
        "__proto__": "kept",
    }
    visit(page, console.url, "calls")
    expect(row(page, "order on shop").first).to_contain_text(re.compile(r"OK.* m?s"))


def test_arguments_that_the_form_cannot_hold_stay_json(page, console, sent):
    visit(page, console.url, TRY + "order")
    button(page, "JSON").click()
    raw = page.get_by_label("Arguments as JSON")
    raw.fill("{unquoted: 1}")
    button(page, "Call").click()
    expect(page.get_by_role("alert")).to_contain_text("This is not JSON")
    raw.fill('{"unlisted": null}')
    button(page, "Form").click()
    expect(page.get_by_role("alert")).to_contain_text("stay as JSON")
    button(page, "Call").click()
    expect(result(page)).to_contain_text("unlisted")
    assert [call.params["arguments"] for call in sent()] == [{"unlisted": None}]


def test_a_destructive_tool_is_called_only_after_a_yes(page, console, sent):
    visit(page, console.url, TRY + "erase")
    field(page, "text").fill("first\u202e\u200d")
    button(page, "Call").click()
    expect(page.get_by_role("dialog")).to_contain_text('"text": "first')
    expect(page.locator("dialog mark")).to_have_text("\\u202e\\u200d")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    field(page, "text").fill("second")
    button(page, "Call").click()
    button(page, "Call it").click()
    expect(result(page)).to_contain_text("second")
    assert [call.params["arguments"] for call in sent()] == [{"text": "second"}]


def test_a_held_call_is_shown_whole_and_sent_once_approved(page, console, sent):
    text = f"{MARKUP}\u202e{'long ' * 1000}end"
    visit(page, console.url, TRY + "refund")
    field(page, "text").fill(text)
    button(page, "Call").click()
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    visit(page, console.url)
    page.get_by_role("link", name="Decide").click()
    shown = page.get_by_role("group", name="Arguments").inner_text()
    assert json.loads(shown) == {"text": text}
    assert "\u202e" not in shown
    assert not sent()
    button(page, "Approve").click()
    expect(page.locator(".callout")).to_contain_text("Approved")
    expect(button(page, "Approve")).to_be_disabled()
    visit(page, console.url, "calls")
    expect(row(page, "refund on shop").first).to_contain_text(re.compile("OK.*held"))
    assert [call.params["arguments"] for call in sent()] == [{"text": text}]


def test_a_denial_gives_its_reason_and_leaves_the_form_as_typed(page, console, sent):
    visit(page, console.url, TRY + "refund")
    field(page, "text").fill("all of it")
    button(page, "Call").click()
    page.get_by_label("Reason").fill("Too much")
    clock = page.locator(".badge.waiting")
    expect(clock).not_to_have_text(clock.inner_text())
    expect(page.get_by_label("Reason")).to_be_focused()
    button(page, "Deny").click()
    expect(result(page)).to_contain_text("Their reason: Too much")
    expect(field(page, "text")).to_have_value("all of it")
    assert not sent()


def test_only_the_change_on_the_screen_can_be_accepted(page, console):
    def offer(description):
        console.wiki.tools[0]["description"] = description
        assert page.request.post(f"{console.url}api/check", data={}).ok

    visit(page, console.url, "changes")
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".diff")).to_contain_text("Reads a page.")
    button(page, "Accept read").click()
    expect(page.locator(".badge")).to_have_text("Accepted")

    offer("Reads a key.")
    button(page, "Show the new version").click()
    expect(page.locator("del")).to_have_text("page")
    expect(page.locator("ins")).to_have_text("key")
    offer("Reads a secret.")
    expect(page.get_by_role("alert")).to_contain_text("changed again")
    expect(page.locator("ins")).to_have_text("key")
    expect(button(page, "Accept read")).to_be_disabled()
    button(page, "Show the new version").click()
    button(page, "Accept read").click()
    expect(page.locator(".badge")).to_have_text("Accepted")
    visit(page, console.url, "pods/team/all-servers")
    expect(row(page, "wiki__read")).to_contain_text("Reads a secret.")
