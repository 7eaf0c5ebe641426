"""`pillion tools` on a proxy with search and on one without."""

import pytest

from pillion_cli.local import local_proxy
from pillion_core import config
from pillion_runtime.samples import app, background
from tests.cli.invoking import data, invoke


@pytest.fixture(scope="module")
def urls():
    with background.serving(app.build("docs")) as origin:
        built = config.build([config.ServerConfig("docs", url=f"{origin}/mcp")])
        with (
            local_proxy.start(built, ["--log-level=error"]) as plain,
            local_proxy.start(built, ["--log-level=error", "--tool-search"]) as searching,
        ):
            yield [f"--url=http://127.0.0.1:{proxy.port}/mcp" for proxy in (plain, searching)]


def names(*arguments):
    return [tool["name"] for tool in data("tools", *arguments)["tools"]]


def test_it_shows_what_a_search_finds_whether_or_not_the_pod_has_search_on(urls):
    for url in urls:
        assert names(url, "--search", "adding notes")[0] == "docs__add_note"
        assert len(names(url, "--search", "docs", "--limit", "2")) == 2
        assert invoke("tools", url, "--search", "zebra \udcff").stdout == "No tool matches.\n"


def test_it_gives_the_size_of_the_list_with_search_and_without(urls):
    plain, searching = urls
    size = data("tools", plain)["size"]["listed"]
    whole = f"3 tools in {size['bytes'] / 1000:.1f} KB.\n"
    assert invoke("tools", plain).stdout.endswith(f"\nThe list has {whole}")
    shown = invoke("tools", searching).stdout
    assert "\nThe list has 2 tools in " in shown
    assert shown.endswith(f"Without search it has {whole}")
    assert names(searching) == ["pillion__search_tools", "pillion__call_tool"]
    assert names(searching, "--all") == names(plain)


@pytest.mark.parametrize("flags", [["--limit=2"], ["--all", "--search=a"]])
def test_flags_that_do_not_go_together_are_refused(flags):
    result = invoke("tools", *flags)
    assert (result.exit_code, "--search" in result.stderr) == (2, True)
