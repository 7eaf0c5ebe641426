"""Which settings are credentials."""

import pytest

from pillion_core import credentials
from pillion_core.config import ServerConfig

SERVER = ServerConfig("a", url="http://a/mcp", secret_headers=("X-Odd",))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("x-odd", "anything", True),
        ("AUTHORIZATION", "x", True),
        ("X_API_KEY", "x", True),
        ("PRIVATE-TOKEN", "x", True),
        ("X-Whatever", "Bearer x", True),
        ("X-Whatever", "4f9aZq8Lm2Xc7Vb1Nn", True),
        ("X-Tenant", "acme", False),
        ("X-Project-Id", "4f9aZq8Lm2Xc7Vb1Nn", False),
        ("Idempotency-Key", "x", False),
    ],
)
def test_a_header_is_a_credential_by_its_source_name_or_value(name, value, expected):
    assert credentials.is_credential(SERVER, name, value) is expected


def test_each_part_that_would_give_a_credential_away_is_a_secret():
    server = ServerConfig("a", url="http://a/mcp?region=europe&token=a%2Fb-in-query")
    sent = {"Authorization": "Basic YW5uOmh1bnRlcjI=", "Cookie": "sid=cookie-value; b=2"}
    found = credentials.secrets(server, sent)
    assert {
        "a%2Fb-in-query",
        "a/b-in-query",
        "YW5uOmh1bnRlcjI=",
        "hunter2",
        "cookie-value",
    } <= found
    assert "europe" not in found


def test_a_password_in_the_address_is_not_sent_beside_a_runs_credential():
    server = ServerConfig("a", url="http://ann:hunter2@a/mcp")
    assert credentials.for_run(server, {}, {"x-api-key": "bob"})[0].url == "http://a/mcp"
