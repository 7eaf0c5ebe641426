"""A real Chromium, in which people sign in at an `Oidc` and consent."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from playwright.sync_api import sync_playwright

from tests.support.processes import require_tool


class Page(NamedTuple):
    status: int
    text: str
    # The redirects that led to it, and last its own URL.
    trail: list[str]


class Browser:
    """A context manager. It can reach 127.0.0.1 and `hosts`, and nothing else."""

    def __init__(self, *hosts):
        self._hosts, self._program = ("127.0.0.1", *hosts), require_tool("chromium")
        self._profiles = {}
        # Playwright keeps an event loop running in its thread, which would stop a test's own.
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self):
        self._started = self._thread.submit(self._start)
        return self

    def __exit__(self, *_):
        self._thread.submit(self._stop).result()
        self._thread.shutdown()

    def visit(self, url, user, profile=None, stop_at=None, deny_at=None):
        """Opens the URL and fills in every form as `user`, whose cookies are in `profile`.

        It stops at a form whose URL starts with `stop_at`, and says no at one with `deny_at`.
        """
        order = url, user, profile or user, stop_at or (), deny_at or ()
        return self._thread.submit(self._visit, *order).result()

    def log_in(self, link, user):
        page = self.visit(link, user)
        assert "Logged in" in page.text, page

    def _start(self):
        self._playwright = sync_playwright().start()
        rules = ", ".join(["MAP * ~NOTFOUND", *(f"EXCLUDE {host}" for host in self._hosts)])
        flags = [f"--host-resolver-rules={rules}", "--no-proxy-server", "--disable-quic"]
        return self._playwright.chromium.launch(executable_path=self._program, args=flags)

    def _stop(self):
        self._started.result().close()
        self._playwright.stop()

    def _visit(self, url, user, profile, stop_at, deny_at):
        if profile not in self._profiles:
            self._profiles[profile] = self._started.result().new_page(ignore_https_errors=True)
        page = self._profiles[profile]
        response = page.goto(url)
        while page.locator("form").count() and not page.url.startswith(stop_at):
            if page.locator("input").count():
                page.fill("input", user)
            button = "Deny" if page.url.startswith(deny_at) else "Allow"
            with page.expect_navigation() as navigation:
                page.dispatch_event(f"text={button}", "click")
            response = navigation.value
        trail, step = [], response.request
        while step:
            trail.insert(0, step.url)
            step = step.redirected_from
        return Page(response.status, page.inner_text("body"), trail)
