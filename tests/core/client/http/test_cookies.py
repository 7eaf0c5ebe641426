"""A session's cookies."""

from hypothesis import given
from hypothesis import strategies as st

from pillion_core import headers
from pillion_core.client.http.cookies import MAX_COOKIES, Cookies


def test_a_cookie_is_replaced_or_removed_but_never_takes_the_place_of_a_configured_one():
    cookies = Cookies()
    cookies.take(["a=1; Path=/", "b=1", "c=1", "sid=theirs", "d=1; Max-Age=60"])
    cookies.take(["a=2", "b=; Max-Age=0", "c=; expires=Thu, 01 Jan 1970 00:00:00 GMT"])
    assert cookies.header("sid=mine") == "sid=mine; d=1; a=2"


@given(st.lists(st.text() | st.text("ab=; \r\n-9").map("a=1; Max-Age={}".format), max_size=50))
def test_any_set_cookie_leaves_a_header_that_can_be_sent(values):
    cookies = Cookies()
    cookies.take(values)
    assert headers.problem("Cookie", cookies.header("")) is None
    assert len(cookies.held) <= MAX_COOKIES
