"""Verifying users against a real issuer, whose keys rotate, and reading the list of issuers."""

import asyncio
import json

import pytest

from pillion_controller.broker.issuers import issuer, trusted
from pillion_controller.broker.refusal import Refused
from pillion_controller.probing.hooks import Context
from pillion_core.errors import PillionError
from tests.oidc.provider import CA, Oidc, new_key

ENTRY = {"issuer": "https://127.0.0.1", "audiences": ["chat"]}


def issuers(entry, allow_loopback=True):
    context = Context(None, None, None, allow_loopback)
    return trusted.Issuers(context, trusted.parse(json.dumps([entry])))


async def refusal(verifier, text):
    with pytest.raises(Refused) as raised:
        await verifier.verify(text)
    return f"{raised.value.refusal.code}: {raised.value}"


@pytest.fixture(scope="module")
def oidc():
    with Oidc() as running:
        yield running


@pytest.fixture(autouse=True)
def short_pause(monkeypatch):
    monkeypatch.setattr(issuer, "PAUSE_SECONDS", 0.05)


async def test_a_user_is_the_subject_claim_of_a_listed_issuer(oidc):
    verifier = issuers(oidc.trust | {"subjectClaim": "oid", "issuer": f" {oidc.issuer}/ "})
    user = await verifier.verify(oidc.jwt("pairwise", oid="7", email="a\x1b@b.c" + "\u202e" * 300))
    assert user.subject == "7" and user.name.display.isprintable()
    assert user.jwt not in repr(user)
    for other in (f"{oidc.issuer}/other", None):
        text = oidc.jwt("ada", iss=other)
        assert "not in the chart's broker.userIssuers" in await refusal(verifier, text)


async def test_an_issuer_that_cannot_be_trusted_or_reached_refuses_nobody_for_good(oidc):
    text = oidc.jwt("ada")
    no_ca = await refusal(issuers(oidc.trust | {"ca": ""}), text)
    assert no_ca.startswith("unavailable") and "certificate" in no_ca and "spec." not in no_ca
    assert "is on loopback" in await refusal(issuers(oidc.trust, allow_loopback=False), text)
    elsewhere = f"{oidc.issuer}/tenant"
    verifier = issuers(oidc.trust | {"issuer": elsewhere})
    assert "no metadata" in await refusal(verifier, oidc.jwt("ada", iss=elsewhere))


async def test_keys_rotate_with_one_fetch_for_any_number_of_jwts_and_outlast_an_outage(monkeypatch):
    with Oidc() as before:
        verifier, old = issuers(before.trust), before.jwt("ada")
        await asyncio.gather(*(verifier.verify(old) for _ in range(20)))
        assert len(before.events("keys")) == 1

    monkeypatch.setattr(issuer, "FRESH_SECONDS", 0)
    assert (await verifier.verify(old)).subject == "ada"
    monkeypatch.setattr(issuer, "STALE_SECONDS", 0)
    assert (await refusal(verifier, old)).startswith("unavailable: cannot get the keys")
    monkeypatch.setattr(issuer, "STALE_SECONDS", 3600)
    monkeypatch.setattr(issuer, "FRESH_SECONDS", 3600)

    with Oidc(port=before.port, keys=[new_key()]) as after:
        new = after.jwt("bob")
        users = await asyncio.gather(*(verifier.verify(new) for _ in range(20)))
        assert {user.subject for user in users} == {"bob"} and len(after.events("keys")) == 1
        refusals = await asyncio.gather(*(refusal(verifier, old) for _ in range(20)))
        assert set(refusals) == {
            f"bad-user: the user's JWT is not signed with a key of {after.issuer}"
        }
        assert len(after.events("keys")) == 2


def test_a_ca_is_read_as_people_paste_it():
    pasted = "\ufeff" + CA.certificate.replace("\n", " \r\n  ")
    [trust] = trusted.parse(json.dumps([ENTRY | {"ca": pasted}]))
    assert trust.ca.strip() == CA.certificate.strip()


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        (ENTRY, "Expected `array`"),
        ([{"issuer": "https://127.0.0.1"}], "audiences"),
        ([ENTRY | {"audiences": []}], "audiences"),
        ([ENTRY | {"audience": "chat"}], "unknown field `audience`"),
        ([ENTRY | {"issuer": "127.0.0.1"}], "is not a plain http"),
        ([ENTRY | {"ca": "words"}], "must hold certificates in PEM"),
        ([ENTRY, ENTRY | {"issuer": "https://127.0.0.1/"}], "is listed twice"),
        ([ENTRY] * 17, "16 issuers at most"),
    ],
)
def test_a_wrong_list_is_refused_with_the_cause(listed, cause):
    with pytest.raises(PillionError, match=cause):
        trusted.parse(json.dumps(listed))
