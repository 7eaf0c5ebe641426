"""The exchange against a scripted issuer: Entra's rules, faults, and what is kept."""

import asyncio
import time

import jwt
import pytest
from aiohttp import web

from pillion_controller.broker.exchange import exchanges as module
from pillion_controller.broker.exchange.exchanges import Exchanges
from pillion_controller.broker.exchange.flows import ID_JAG, JWT_BEARER, TOKEN_TYPE
from pillion_core.user_api import digest
from tests.grants import providers
from tests.grants.exchanging import client, refusal, server, user
from tests.oidc.provider import AUDIENCE
from tests.support.waiting import eventually

ON_BEHALF_OF = {"exchange": {"flow": "onBehalfOf"}, "scopes": ["api://notes/.default"]}
BY_ID_JAG = {"flow": "idJag", "idpClient": {"clientID": "public"}}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
async def other():
    async with providers.Endpoint() as scripted:
        yield scripted


@pytest.fixture
async def notes(endpoint):
    """A server that publishes no metadata of its own."""
    return await server(f"{endpoint.issuer}/mcp", **client("company"))


async def test_the_request_is_that_of_rfc_8693(endpoint):
    settings = {"audience": "notes", "subjectTokenType": "jwt"}
    address = f"{endpoint.issuer}/mcp"
    notes = await server(f"{address}?page=1", clientID="a", scopes=["x", "y"], exchange=settings)
    await Exchanges().token(notes, ada := user(endpoint.issuer))
    assert endpoint.forms == [
        {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": ada.jwt,
            "subject_token_type": f"{TOKEN_TYPE}jwt",
            "requested_token_type": f"{TOKEN_TYPE}access_token",
            "audience": "notes",
            "resource": address,
            "scope": "x y",
            "client_id": "a",
        }
    ]


async def test_on_behalf_of_sends_what_entra_takes_and_no_resource(endpoint):
    endpoint.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    endpoint.answer = lambda form: {"expires_in": "3599", "refresh_token": "unused"}
    notes = await server(f"{endpoint.issuer}/mcp", **client("company"), **ON_BEHALF_OF)
    token = await Exchanges().token(notes, ada := user(endpoint.issuer))
    assert 3000 < token.usable_until - time.time() < 3599
    assert endpoint.forms == [
        {
            "grant_type": JWT_BEARER,
            "assertion": ada.jwt,
            "requested_token_use": "on_behalf_of",
            "scope": "api://notes/.default",
            "client_id": "at-company",
            "client_secret": "company-secret",
        }
    ]


async def test_entras_challenge_is_told_by_its_number_and_without_its_prose(endpoint, capfd):
    endpoint.answer = lambda form: providers.refusal(
        "interaction_required", error_description=f"AADSTS50079: {form['assertion']}", claims="{}"
    )
    notes = await server(f"{endpoint.issuer}/mcp", **client("company"), **ON_BEHALF_OF)
    refused = await refusal(Exchanges(), notes, ada := user(endpoint.issuer))
    assert "with AADSTS50079; the user must sign in again" in refused.message
    assert ada.jwt not in refused.message + str(capfd.readouterr())


@pytest.mark.parametrize("flow", [{}, ON_BEHALF_OF])
@pytest.mark.parametrize("is_named", [True, False])
async def test_an_mcpserver_cannot_have_the_jwt_sent_to_an_issuer_of_its_own(
    endpoint, other, flow, is_named
):
    oauth = {"issuer": other.issuer} if is_named else {}
    notes = await server(f"{other.issuer}/mcp", clientID="a", **oauth, **flow)
    assert "exchangeAt" in (await refusal(Exchanges(), notes, user(endpoint.issuer))).message
    assert other.forms == endpoint.forms == []


async def test_metadata_that_only_claims_the_issuers_name_gets_no_jwt(endpoint, other):
    other.metadata["issuer"] = endpoint.issuer
    notes = await server(f"{other.issuer}/mcp", clientID="a", issuer=endpoint.issuer)
    endpoint.metadata = {}
    assert (await refusal(Exchanges(), notes, user(endpoint.issuer))).code == "unavailable"
    assert other.forms == []


async def test_the_jwt_does_not_follow_a_redirect(endpoint, other, notes):
    endpoint.answer = lambda form: web.Response(status=307, headers={"Location": other.url})
    assert "another origin" in (await refusal(Exchanges(), notes, user(endpoint.issuer))).message
    assert other.forms == []


@pytest.mark.parametrize("is_the_same", [True, False])
async def test_no_server_gets_a_token_that_would_name_the_user_to_pillion(
    endpoint, notes, is_the_same
):
    alike = jwt.encode({"iss": "another name", "aud": ["notes", AUDIENCE]}, "k" * 32)
    endpoint.answer = lambda form: {"access_token": form["subject_token"] if is_the_same else alike}
    refused = await refusal(Exchanges(), notes, user(endpoint.issuer))
    assert "as proof of the user" in refused.message


@pytest.mark.parametrize(
    ("answer", "settings", "cause"),
    [
        ({}, {}, "something other than an ID-JAG"),
        ({"issued_token_type": ID_JAG, "access_token": "the.jwt-of.ada"}, {}, "proof of the user"),
        ({"issued_token_type": ID_JAG}, {"audience": "bank"}, "set spec.pillion.oauth.issuer"),
    ],
)
async def test_a_servers_issuer_gets_nothing_but_an_id_jag_of_its_own(
    endpoint, other, answer, settings, cause
):
    endpoint.answer = lambda form: answer
    notes = await server(f"{other.issuer}/mcp", clientID="a", exchange=BY_ID_JAG | settings)
    assert cause in (await refusal(Exchanges(), notes, user(endpoint.issuer))).message
    assert other.forms == []


async def test_no_endpoint_is_guessed_for_an_id_jag(endpoint, other):
    other.metadata = {}
    notes = await server(f"{other.issuer}/mcp", clientID="a", exchange=BY_ID_JAG)
    assert "no OAuth metadata" in (await refusal(Exchanges(), notes, user(endpoint.issuer))).message
    assert other.forms == endpoint.forms == []


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (lambda: web.Response(status=503), "unavailable"),
        (lambda: web.Response(status=429), "unavailable"),
        (lambda: web.Response(text="<html>", content_type="text/html"), "unavailable"),
        (lambda: {"access_token": "a" * 300_000}, "unavailable"),
        (lambda: {"access_token": "a\r\nX-Injected: 1"}, "unavailable"),
        (lambda: {"access_token": None}, "unavailable"),
        (lambda: {"access_token": "a" * 20_000}, "denied"),
        (lambda: {"token_type": "N_A"}, "denied"),
        (lambda: providers.refusal("invalid_grant", 200), "denied"),
    ],
)
async def test_an_answer_with_no_usable_token_is_a_refusal_that_ends(endpoint, notes, answer, code):
    exchanges, ada = Exchanges(clock := Clock()), user(endpoint.issuer)
    endpoint.answer = lambda form: answer()
    for _ in range(3):
        assert (await refusal(exchanges, notes, ada)).code == code
    assert len(endpoint.forms) == 1
    endpoint.answer = lambda form: {}
    clock.now += module.REFUSAL_SECONDS
    assert await exchanges.token(notes, ada)


async def test_a_refusal_does_not_hold_for_the_users_next_jwt(endpoint, notes):
    exchanges = Exchanges()
    endpoint.answer = lambda form: providers.refusal("invalid_grant")
    await refusal(exchanges, notes, user(endpoint.issuer))
    endpoint.answer = lambda form: {}
    assert await exchanges.token(notes, user(endpoint.issuer, jwt="after.a.second-factor"))


async def test_a_token_is_kept_until_near_its_end_or_until_the_server_rejects_it(endpoint, notes):
    exchanges, ada = Exchanges(clock := Clock()), user(endpoint.issuer)

    async def token(rejected=""):
        return (await exchanges.token(notes, ada, rejected and digest(rejected))).access_token

    assert await token() == "token-1"
    clock.now = 480
    assert await token() == "token-1"
    clock.now = 541
    assert await token() == "token-2"
    assert await asyncio.gather(token("token-2"), token("token-2")) == ["token-3"] * 2
    assert await token("token-2") == "token-3"


async def test_a_token_is_for_one_address_one_set_of_settings_and_one_issuers_user(
    endpoint, other, notes
):
    exchanges, ada = Exchanges(), user(endpoint.issuer)
    moved = await server(f"{endpoint.issuer}/moved", **client("company"))
    narrowed = await server(notes.address, **client("company"), scopes=["read"])
    namesake = user(other.issuer, exchange_at=(endpoint.issuer,))
    asked = [(notes, ada), (moved, ada), (narrowed, ada), (notes, namesake)]
    assert len({(await exchanges.token(*each)).access_token for each in asked}) == len(asked)


async def test_a_caller_that_gives_up_does_not_end_the_exchange_for_the_others(endpoint, notes):
    exchanges, ada = Exchanges(), user(endpoint.issuer)
    endpoint.is_open.clear()
    first, second = (asyncio.create_task(exchanges.token(notes, ada)) for _ in range(2))
    await eventually(lambda: endpoint.forms)
    first.cancel()
    endpoint.is_open.set()
    assert (await second).access_token == "token-1"


async def test_a_provider_that_hangs_is_given_up_on(endpoint, notes, monkeypatch):
    monkeypatch.setattr(module, "DEADLINE_SECONDS", 0.2)
    endpoint.is_open.clear()
    refused = await refusal(Exchanges(), notes, user(endpoint.issuer))
    assert (refused.code, "took more than" in refused.message) == ("unavailable", True)
