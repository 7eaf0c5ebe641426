"""What the sidecar presents in the workload mode, and what it makes of each answer."""

import pytest
from aiohttp import web

from pillion_core import workload
from pillion_core.client.http.network import Network
from pillion_core.config import Identity, ServerConfig
from pillion_runtime.proxy.identity.workload import WorkloadTokens
from pillion_runtime.proxy.user import NoToken
from tests.grants import providers


@pytest.fixture
async def fetch(endpoint, tmp_path):
    async with Network() as network:
        source = WorkloadTokens(network, tmp_path)

        async def fetch(audience="notes", **fields):
            identity = Identity("workload", audience, token_endpoint=endpoint.url, **fields)
            server = ServerConfig("notes", headers={"X-Gateway-Key": "shared"}, identity=identity)
            return await source.fetch(server, None)

        yield fetch


async def failure(fetch, *arguments, **fields):
    with pytest.raises(NoToken) as caught:
        await fetch(*arguments, **fields)
    return str(caught.value)


async def test_the_grant_has_the_newest_token_and_none_of_the_servers_headers(
    fetch, endpoint, tmp_path
):
    for number in (1, 2):
        proof = providers.project(tmp_path, "notes", jti=str(number))
        assert await fetch(scopes=("a", "b"), resource="r") == (f"token-{number}", 540)
        assert endpoint.forms[-1] == {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "assertion": proof,
            "scope": "a b",
            "resource": "r",
        }
    assert "X-Gateway-Key" not in endpoint.headers[0]


async def test_entra_gets_the_token_as_the_clients_assertion(fetch, endpoint, tmp_path):
    proof = providers.project(tmp_path, "notes")
    await fetch(flow="clientAssertion", client_id="app", scopes=("api://notes/.default",))
    assert endpoint.forms == [
        {
            "grant_type": "client_credentials",
            "client_id": "app",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": proof,
            "scope": "api://notes/.default",
        }
    ]


@pytest.mark.parametrize("flow", ["jwtBearer", "direct"])
@pytest.mark.parametrize(
    ("audience", "claims", "cause"),
    [
        ("notes", {"aud": ["pillion-broker"]}, "for that audience alone"),
        ("notes", {"aud": ["notes", providers.CLUSTER]}, "for that audience alone"),
        # The API server takes a token from a Secret, which has no audience.
        ("notes", {"aud": None}, "for that audience alone"),
        ("notes", {"padding": "a" * 20_000}, "for that audience alone"),
        ("pillion-broker", {}, "the broker's"),
        ("https://kubernetes.default.svc", {}, "API server's"),
        (providers.CLUSTER, {}, "API server's"),
    ],
)
async def test_a_token_that_the_api_server_or_the_broker_may_accept_is_never_presented(
    fetch, endpoint, tmp_path, flow, audience, claims, cause
):
    providers.project(tmp_path, audience, **claims)
    assert cause in await failure(fetch, audience, flow=flow)
    assert endpoint.forms == []


@pytest.mark.parametrize("content", [b"", b"a.b.c", b"\xff\xfe", b"e30.W10.e30"])
async def test_a_file_that_holds_no_token_is_named(fetch, tmp_path, content):
    (tmp_path / workload.file_name("notes")).write_bytes(content)
    assert "file for notes is not a token" in await failure(fetch)


async def test_a_refusal_is_not_tried_again_until_the_request_differs(fetch, endpoint, tmp_path):
    proof = providers.project(tmp_path, "notes")
    endpoint.answer = lambda form: providers.refusal(
        proof, 401, error_description=f"AADSTS700213: {proof}"
    )
    told = "its provider refused this pod's token (it gave no reason), with AADSTS700213"
    assert [await failure(fetch), await failure(fetch)] == [told, told]
    assert len(endpoint.forms) == 1
    endpoint.answer = lambda form: {}
    assert await fetch(scopes=("fixed",))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: providers.refusal("temporarily_unavailable", 503), "HTTP 503"),
        (lambda: web.Response(status=404, text="<html>"), "HTTP 404"),
        (lambda: web.Response(status=307, headers={"Location": "/token"}), "redirected more than"),
        (lambda: web.Response(text="[]"), "no usable bearer token"),
        (lambda: {"access_token": 7}, "no usable bearer token"),
        (lambda: {"access_token": "a\r\nX-Injected: 1"}, "no usable bearer token"),
        (lambda: {"padding": "a" * 2_000_000}, "no usable bearer token"),
        (lambda: {"token_type": "DPoP"}, "no usable bearer token"),
    ],
)
async def test_a_fault_of_the_provider_fails_one_fetch(fetch, endpoint, tmp_path, answer, cause):
    providers.project(tmp_path, "notes")
    endpoint.answer = lambda form: answer()
    assert cause in await failure(fetch)
    endpoint.answer = lambda form: {}
    assert await fetch()
