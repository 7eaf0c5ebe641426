"""Reading a server's WWW-Authenticate challenges."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.client.http import challenge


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
    ("values", "demands_dpop", "wants_nonce"),
    [
        (["DPoP"], True, False),
        (['dpop algs="ES256 PS256", error=use_dpop_nonce'], True, True),
        (['DPoP algs="ES256", Bearer'], False, False),
        (["Bearer", 'DPoP error="use_dpop_nonce"'], False, True),
        (['Bearer error="use_dpop_nonce", error_description="see, DPoP"'], False, False),
    ],
)
def test_dpop_is_demanded_only_where_bearer_is_not_offered(values, demands_dpop, wants_nonce):
    parsed = challenge.parse(values)
    assert (parsed.demands_dpop, parsed.wants_nonce) == (demands_dpop, wants_nonce)
