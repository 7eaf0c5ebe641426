"""What the controller concludes from a provider's answers."""

import functools
import ssl

import pytest
from msgspec.structs import replace

from pillion_controller.probing.models import probe
from pillion_core.client.http import addresses
from tests.controller.render.files import render
from tests.models.objects import from_secret, key_secret, model
from tests.models.provider import KEY, Provider, Reply, error
from tests.support.kube.certificates import Authority

LOCAL = functools.partial(addresses.guard, allow_loopback=True)


def target(provider, name="openai", **settings):
    body = model("a", name, settings.pop("url", provider.base_url(name)), **settings)
    return render(key_secret(), body).config.models[0]


@pytest.mark.parametrize("name", ["openai", "anthropic", "azure", "bedrock"])
async def test_one_get_tells_whether_the_key_is_accepted(provider, name):
    assert (await probe(target(provider, name), LOCAL)).status == "True"
    provider.key = "another"
    refused = await probe(target(provider, name), LOCAL)
    assert refused == (
        "False",
        "ModelProbeFailed",
        "The provider answered HTTP 401; it refused the configured key, so check apiKey",
    )
    assert [seen.method for seen in provider.seen] == ["GET", "GET"]


async def test_a_model_that_the_provider_denies_having_is_not_available(provider):
    misspelt = replace(target(provider), model="modle-1")
    assert "no such model" in (await probe(misspelt, LOCAL)).message
    provider.script = lambda seen: Reply(200, {}) if seen.path.endswith("s") else error(404, "")
    assert (await probe(misspelt, LOCAL)).status == "True"


async def test_a_gateway_with_no_list_is_told_from_a_wrong_address_without_a_prompt(provider):
    wrong = await probe(target(provider, url=f"{provider.url}/openai"), LOCAL)
    assert (wrong.status, "check its baseUrl" in wrong.message) == ("False", True)
    provider.script = lambda seen: error(404 if seen.method == "GET" else 400, "")
    assert (await probe(target(provider), LOCAL)).status == "True"
    assert [seen.body for seen in provider.seen] == [None, {}, None, {}]


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (error(403, "Missing scopes: api.model.read"), "True"),
        (error(403, KEY), "False"),
        (error(503, KEY), "False"),
        (Reply(302, {}, headers=[("Location", "/openai/v1/models")]), "False"),
        (None, "False"),
    ],
)
async def test_no_answer_is_quoted_or_followed(provider, reply, status):
    provider.script = lambda _: reply
    claim = await probe(target(provider), LOCAL)
    assert (claim.status, KEY in claim.message, len(provider.seen)) == (status, False, 1)


async def test_the_address_guard_is_asked_first(provider):
    claim = await probe(target(provider), addresses.guard)
    assert (claim.status, claim.reason, provider.seen) == ("Unknown", "NotProbed", [])


async def test_a_private_authority_is_trusted_only_if_the_model_names_it(tmp_path):
    authority, pair = Authority(), tmp_path / "pair.pem"
    pair.write_text("".join(authority.issue("CN=provider", ["127.0.0.1"])))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(pair)
    with Provider(serving) as provider:
        assert "spec.pillion.tls.ca" in (await probe(target(provider), LOCAL)).message
        spec = {"pillion": {"tls": {"ca": from_secret("ca")["valueFrom"]}}}
        body = model("a", url=provider.base_url("openai"), spec=spec)
        [trusting] = render(
            key_secret(), key_secret(authority.certificate, "ca"), body
        ).config.models
        assert (await probe(trusting, LOCAL)).status == "True"
