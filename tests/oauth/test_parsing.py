"""The pure parts: challenges, URLs and the token Secret's values."""

import base64
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.oauth.errors import ApiError
from pillion_controller.oauth.login_api.admission import REQUESTS_PER_SECOND, Throttle
from pillion_controller.tokens import record
from pillion_controller.tokens.record import Grant
from pillion_controller.tokens.secret import TokenSecret
from pillion_core.client.http import challenge
from pillion_kube.login import urls
from pillion_kube.resources.authorization import TokenSecretRef

ADDRESS = "https://notes.test/mcp"


@pytest.mark.parametrize(
    ("values", "places", "scopes"),
    [
        (['Bearer resource_metadata="A", scope="x y"'], "A", "x y"),
        (['bearer  Resource_Metadata = "A" , SCOPE = x'], "A", "x"),
        (['Basic realm="a, Bearer scope=no", scope=no, Bearer scope="x"'], "", "x"),
        (["Negotiate YWJj==", 'DPoP resource_metadata="A"', "Bearer scope=x"], "A", "x"),
        (['Bearer resource_metadata="A", resource_metadata="B"'] * 2, "A B", ""),
        (['Bearer error_description="say \\"scope=no\\"" resource_metadata=A'], "A", ""),
        (['resource_metadata="A'], "A", ""),
        (["Bearer", ""], "", ""),
    ],
)
def test_challenges_as_servers_write_them(values, places, scopes):
    parsed = challenge.parse(values)
    assert parsed.metadata_urls == tuple(places.split())
    assert parsed.scopes == tuple(scopes.split())


@given(st.text(min_size=1).map(str.strip).filter(bool), st.text())
def test_a_quoted_value_comes_back_whatever_stands_beside_it(place, realm):
    def quoted(text):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    header = f"Basic realm={quoted(realm)}, Bearer resource_metadata={quoted(place)}"
    assert challenge.parse([header]) == challenge.Challenge((place,))


def test_scopes_stay_words_in_a_command():
    flags = challenge.parse(['Bearer scope="a;b $(c) it\'s"']).scope_flags
    words = shlex.shlex(flags, posix=True, punctuation_chars=True)
    assert list(words) == ["--scope", "a;b", "--scope", "$(c)", "--scope", "it's"]


def test_a_challenge_is_bounded():
    many = [f'Bearer resource_metadata="{n}"' for n in range(100_000)]
    assert len(challenge.parse(many).metadata_urls) == challenge.MAX_METADATA_URLS
    assert not challenge.parse([" " * challenge.MAX_CHARACTERS, "Bearer scope=x"]).scopes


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


def secret(**values):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}
    body = {"metadata": {"name": "tokens"}, "data": data}
    return TokenSecret(TokenSecretRef(name="tokens"), "team", body)


@pytest.mark.parametrize("typed", ["abc", "abc\r\n", "\ufeff abc ", "Bearer abc", "bearer  abc"])
def test_a_token_as_people_paste_it(typed):
    assert secret(access_token=typed).bearer(ADDRESS) == "abc"


def test_a_token_with_a_line_break_is_refused_by_its_key():
    broken = secret(access_token="top\nsecret")
    assert broken.bearer(ADDRESS) is None
    assert '"access_token"' in broken.obstacle(ADDRESS)
    assert "top" not in broken.obstacle(ADDRESS)


@pytest.mark.parametrize(
    "typed", ["1970-01-01T01:00:00Z", "1970-01-01t02:00:00.000+01:00\n", "1970-01-01 01:00:00"]
)
def test_an_expiry_as_people_type_it(typed):
    assert secret(expires_at=typed).expires_at == 3600


@pytest.mark.parametrize(("expires_at", "due_at"), [(1600, 1300), (None, 2800), (1000, 1001)])
def test_a_token_is_due_halfway_through_its_life(expires_at, due_at):
    assert secret().with_tokens("a", "r", expires_at, Grant((), "", 1000)).due_at() == due_at


def test_a_record_of_this_release_stays_readable_and_unknown_ones_withhold_the_token():
    known = ",".join(f'"{record.fingerprint(text)}"' for text in ("abc", "other"))
    grant = f'{{"tokens":[{known}],"address":"x","issuedAt":1,"resource":"{ADDRESS}","new":1}}'
    stored = f'{{"version":1,"grant":{grant}}}'

    def bearer(text, address=ADDRESS):
        return secret(access_token="abc", **{"access_token.pillion": text}).bearer(address)

    assert bearer(stored) == "abc"
    assert bearer(stored, "https://other.test/mcp") is None
    assert bearer(stored.replace('"version":1', '"version":2')) is None
    assert bearer(stored[:-5]) is None


def test_one_peer_cannot_use_up_the_rate_of_others():
    throttle = Throttle()
    for _ in range(REQUESTS_PER_SECOND):
        throttle.admit("pod", 1.0)
    with pytest.raises(ApiError, match="requests in a second"):
        throttle.admit("pod", 1.9)
    throttle.admit("user", 1.9)
    throttle.admit("pod", 2.0)
