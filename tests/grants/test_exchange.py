"""Each flow of the exchange, against oidc-provider."""

import asyncio

import pytest

from pillion_controller.broker.exchange.exchanges import Exchanges
from tests.grants.exchanging import client, refusal, secret, server, user

ID_JAG = {"flow": "idJag", "idpClient": client("company")}


def signed_in(oidc, name="ada", claims=None, **trust):
    return user(oidc.issuer, name, oidc.jwt(name, **claims or {}), **trust)


def owner(oidc, exchanged):
    found = oidc.inspect(exchanged.access_token)
    return found["sub"], found["aud"], found["client_id"]


async def test_each_user_gets_one_token_of_their_own_however_many_calls_ask(
    company, company_server
):
    notes, exchanges = await server(company_server.url, **client("company")), Exchanges()
    users = [signed_in(company, name) for name in ("ada", "bob")] * 20
    tokens = await asyncio.gather(*(exchanges.token(notes, each) for each in users))
    later = await exchanges.token(notes, signed_in(company, "ada", {"jti": "a newer JWT"}))
    assert set(tokens[::2]) == {later}
    assert len(set(tokens)) == 2
    assert owner(company, tokens[0]) == ("ada", company_server.url, "at-company")
    assert owner(company, tokens[1]) == ("bob", company_server.url, "at-company")
    assert not company_server.seen


async def test_the_client_may_prove_itself_with_a_key(company, company_server, signing_pem):
    signing = {"privateKeyJWT": {"secretKeyRef": secret("pem"), "algorithm": "RS256"}}
    oauth = {"clientID": "signer", "clientAuthentication": signing, "exchange": {"audience": "a"}}
    notes = await server(company_server.url, signing_pem, **oauth)
    assert owner(company, await Exchanges().token(notes, signed_in(company))) == (
        "ada",
        "a",
        "signer",
    )


async def test_another_issuer_is_sent_the_jwt_only_if_the_operator_lists_it(
    company, vendor, vendor_server
):
    notes = await server(vendor_server.url, **client("vendor"))
    refused = await refusal(Exchanges(), notes, signed_in(company))
    assert refused.code == "denied"
    assert f"{vendor.issuer} may not be sent JWTs" in refused.message
    token = await Exchanges().token(notes, signed_in(company, exchange_at=(vendor.issuer,)))
    assert owner(vendor, token) == ("ada", vendor_server.url, "at-vendor")


async def test_an_id_jag_carries_the_user_to_an_issuer_that_may_not_see_the_jwt(
    company, vendor, vendor_server
):
    notes = await server(vendor_server.url, **client("vendor"), exchange=ID_JAG)
    token = await Exchanges().token(notes, signed_in(company))
    assert owner(vendor, token) == ("ada", vendor_server.url, "at-vendor")
    assert vendor.inspect(token.access_token)["scope"] == "notes"


@pytest.mark.parametrize(
    ("oauth", "claims", "cause"),
    [
        (client("company"), {"suspended": True}, "invalid_grant"),
        (client("company") | {"clientSecretRef": secret("vendor")}, {}, "ID and secret"),
        (client("company") | {"clientSecretRef": secret("absent")}, {}, 'key "absent"'),
        (client("company") | {"sendResource": False}, {}, "invalid_target"),
    ],
)
async def test_a_refusal_is_final_and_names_its_cause(
    company, company_server, oauth, claims, cause
):
    notes = await server(company_server.url, **oauth)
    refused = await refusal(Exchanges(), notes, signed_in(company, claims=claims))
    assert refused.code == "denied"
    assert cause in refused.message


async def test_the_mcpservers_own_ca_cannot_vouch_for_the_users_issuer(company, company_server):
    notes = await server(company_server.url, **client("company"))
    refused = await refusal(Exchanges(), notes, signed_in(company, ca=""))
    assert "certificate" in refused.message
    assert refused.message.endswith("its ca in the chart's broker.userIssuers")
