"""`python -m benchmarks.console`: what the console's page costs a browser, small and large.

The figure is the CPU time of Chromium's main thread, which is what makes a page feel slow.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from benchmarks.report import publish, table
from pillion_cli.console.server import serving
from tests.console.browser import FLAGS
from tests.console.made_up import MadeUp, fleet
from tests.support.processes import require_tool

ROUNDS = 5
SIZES = (10, 1000)
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def steps(page: Page, url: str, source: MadeUp) -> Iterator[tuple[str, Callable[[], None], str]]:
    """What is done, and the selector that shows that it has happened."""

    def run(script: str) -> Callable[[], None]:
        return partial(page.evaluate, script)

    first, *rest = source.shown.servers
    changed = replace(first, message=f"{first.message}!")
    yield "Load the overview", partial(page.goto, url), ".tile .badge"
    yield "Open the servers", run("location.hash = '#/servers'"), "[aria-label=Servers] td"
    update = partial(source.change, servers=(changed, *rest))
    yield "Show a change to one server", update, f"text='{changed.message}'"
    page.focus("input")
    search = partial(page.keyboard.insert_text, "tool_7_")
    yield "Search every tool", search, "text=Has tool_7_0"
    yield "Open the map", run("location.hash = '#/map'"), ".graph"


def measure(page: Page, servers: int) -> dict[str, float]:
    times, source = defaultdict(list), MadeUp(**fleet(servers))
    with serving(source) as console:
        page.goto(console.url)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_ms() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1000 * next(each["value"] for each in metrics if each["name"] == "ThreadTime")

        for _ in range(ROUNDS):
            # It stays on the origin, and so in the process whose clock is read.
            page.goto(f"{console.url}icon.svg")
            for name, act, selector in steps(page, console.url, source):
                before = busy_ms()
                act()
                page.wait_for_selector(selector, state="attached")
                page.evaluate(_PAINTED)
                times[name].append(busy_ms() - before)
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_tool("chromium"), args=FLAGS)
        found = [measure(browser.new_page(), size) for size in SIZES]
    rows = [[name, *(f"{each[name]:.0f} ms" for each in found)] for name in found[0]]
    block = table(["Step", *(f"{size:,} servers" for size in SIZES)], rows)
    print(block)
    publish("console", dict(zip(map(str, SIZES), found, strict=True)), {"console": block})


if __name__ == "__main__":
    main()
