"""What the broker seals opens only where, and for as long as, it was meant to."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.broker import servers
from pillion_controller.broker.logins import record, sealing
from pillion_controller.broker.logins.links import Link, Links
from pillion_controller.broker.logins.pages import Consent
from pillion_kube.resources.tool_approval import UserName
from pillion_kube.resources.user_login import UserLogin

KEY = bytes(32)
LINK = Link(("team", "notes"), "uid", "https://127.0.0.1", "ada")


def draft(subject, uid="uid", name="notes"):
    server = servers.resource(("team", name), uid, "https://127.0.0.1/mcp", {})
    return record.draft(server, UserName(issuer="https://127.0.0.1", subject=subject))


@given(st.binary(max_size=64), st.text(max_size=64))
def test_only_the_same_key_and_purpose_open_a_sealed_value(content, other):
    text = sealing.seal(KEY, "one", content)
    assert sealing.unseal(KEY, "one", text) == content and text != sealing.seal(KEY, "one", content)
    assert sealing.unseal(KEY, "two", text) is sealing.unseal(b"k" * 32, "one", text) is None
    assert sealing.unseal(KEY, "one", other) is sealing.unseal(KEY, "one", text[:-2]) is None


def test_a_link_expires_and_is_no_cookie():
    links = Links(SimpleNamespace(key=KEY), "")
    assert links.unseal(links.seal(LINK, 5), Link) == LINK
    assert links.unseal(links.seal(LINK, -1), Link) is None
    assert links.unseal(links.seal(LINK, 5), Consent) is None


def test_tokens_that_are_copied_into_another_record_do_not_open():
    secret = record.opened(KEY, draft("ada")).edit({"access_token": "adas"})
    sealed = {"sealed": record.closed(KEY, None, secret)["sealed"]}
    assert record.opened(KEY, draft("ada") | sealed).access == "adas"
    for other in (draft("bob"), draft("ada", uid="the-next")):
        assert record.is_unreadable(record.opened(KEY, other | sealed))


@given(st.text(min_size=1), st.sampled_from(["a", "a" * 29 + ".b", "a-" * 126 + "a"]))
def test_every_user_of_every_server_has_a_valid_record(subject, server):
    assert UserLogin.parse(draft(subject, name=server)).spec.user.subject == subject
