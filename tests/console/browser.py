"""The fixtures `chromium`, `tab` and `page`, which a test module imports together.

Playwright keeps an event loop running in this thread, so the browser lasts for one module only,
and that module has no async test.
"""

import contextlib
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import PILLION, Process, require_tool
from tests.support.waiting import wait_until

TIMEOUT_MS = 60_000
# The browser can resolve no name, so it reaches nothing but this machine.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@pytest.fixture(scope="module")
def chromium():
    """A browser context."""
    program = require_tool("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        context = browser.new_context(viewport={"width": 1200, "height": 800})
        context.set_default_timeout(TIMEOUT_MS)
        yield context
        browser.close()


@pytest.fixture(scope="module")
def tab(chromium):
    """One tab for the module, because a new one costs more than most tests."""
    return chromium.new_page()


@pytest.fixture
def page(tab):
    """Fails its test on an exception, a logged error, a CSP violation or a foreign request.

    Chromium logs each violation, and each request that fails. A test that expects such a failure
    adds a pattern for it, such as "status of 403", to `page.expected_errors`.
    """
    problems, tab.expected_errors = [], []

    def logged(message):
        if message.type in ("error", "warning"):
            problems.append(message.text)

    def requested(request):
        own = urlsplit(request.frame.url).netloc
        if not request.is_navigation_request() and own not in ("", urlsplit(request.url).netloc):
            problems.append(f"a request left the origin: {request.url}")

    def thrown(error):
        problems.append(error.stack or error.message)

    listeners = {"console": logged, "request": requested, "pageerror": thrown}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.mouse.move(0, 0)
    unexpected = [
        problem
        for problem in problems
        if not any(re.search(pattern, problem) for pattern in tab.expected_errors)
    ]
    assert not unexpected


@contextlib.contextmanager
def running_console(*arguments, **options):
    """Runs `pillion ARGUMENTS --no-open`, and yields the address that it prints."""

    def address():
        assert process.popen.poll() is None, process.output
        return re.search(r"The console is at (\S+)\n", process.output)

    with Process(*PILLION, *arguments, "--no-open", **options) as process:
        try:
            yield wait_until(address, "the console's address", timeout=110)[1]
        finally:
            # It may have proxies of its own to stop.
            process.popen.terminate()
            process.popen.wait()


def visit(page, url, place=""):
    """Opens a page of the console at `url` afresh, and waits until it has loaded its content."""
    if page.url.startswith(url):
        page.evaluate("location.hash = '#/nowhere'")
        expect(page.locator("h1")).to_have_text("No such page")
    page.goto(f"{url}#/{place}")
    expect(page.locator("h1")).not_to_have_text("No such page")
    expect(page.locator(".skeleton")).to_have_count(0)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, text):
    return page.locator("tbody tr", has_text=text)
