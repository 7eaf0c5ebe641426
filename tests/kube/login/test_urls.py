"""Which URLs a login may use, and what a resource covers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_kube.login import urls

ADDRESS = "https://notes.test/mcp"


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("https://login.test/token?tenant=1", None),
        ("http://notes.test:80/token", None),
        ("http://login.test/token", "not HTTPS"),
        ("http://notes.test:81/token", "not HTTPS"),
        ("https://localhost/token", "loopback"),
        ("http://[::1]/token", "loopback"),
        ("https://notes.test@login.test/", "not a plain"),
        ("https://notes.test\\.login.test/", "not a plain"),
        ("https://login.test/a/%2e%2e/b", "not a plain"),
        ("https://l\u043egin.test/", "not a plain"),
        ("javascript:alert(1)", "not a plain"),
        ("file:///etc/hosts", "not a plain"),
    ],
)
def test_which_urls_a_server_may_choose(url, problem):
    found = urls.problem(url, ["http://notes.test"], allow_loopback=False)
    assert found is None if problem is None else problem in found


@pytest.mark.parametrize(
    ("resource", "address", "covered"),
    [
        ("https://notes.test/mcp/", "https://NOTES.test:443/mcp?key=1", True),
        ("https://notes.test", ADDRESS, True),
        (ADDRESS, f"{ADDRESS}/readonly", True),
        (ADDRESS, f"{ADDRESS}2", False),
        (ADDRESS, f"{ADDRESS}/../other", False),
        (ADDRESS, "http://notes.test/mcp", False),
        ("https://notes.test", "https://notes.test.other.test/mcp", False),
        ("urn:notes", ADDRESS, False),
    ],
)
def test_what_a_resource_covers(resource, address, covered):
    assert urls.covers(resource, address) is covered


@given(st.text(), st.sampled_from(["", "https://", "http://[", "https://notes.test"]))
def test_no_text_that_passes_for_a_url_is_outside_the_address(text, start):
    url = start + text
    if urls.covers(url, ADDRESS):
        assert urls.origin(url) == "https://notes.test"
    if urls.problem(url, [], allow_loopback=False) is None:
        assert urls.origin(url).startswith("https://")
