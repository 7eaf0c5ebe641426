"""A token Secret's values, as people type them and as releases stored them."""

import base64

import pytest

from pillion_controller.tokens import record
from pillion_controller.tokens.record import Grant
from pillion_controller.tokens.secret import TokenSecret
from pillion_kube.resources.parts.authorization import TokenSecretRef

ADDRESS = "https://notes.test/mcp"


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
