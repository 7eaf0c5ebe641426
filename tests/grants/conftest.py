"""Two real providers, which every test of this folder shares."""

import pytest
from cryptography.hazmat.primitives import serialization

from tests.grants import providers
from tests.oidc.provider import new_key
from tests.oidc.server import Protected
from tests.proxy.conftest import rig  # noqa: F401


@pytest.fixture(scope="package")
def signing_key():
    return new_key()


@pytest.fixture(scope="package")
def signing_pem(signing_key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return signing_key[1].private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture(scope="package")
def company(signing_key):
    """The users' issuer."""
    keys = {"keys": [providers.public(signing_key)]}
    signer = providers.granting("signer", token_endpoint_auth_method="private_key_jwt", jwks=keys)
    with providers.real(providers.granting("at-company", "company-secret"), signer) as oidc:
        yield oidc


@pytest.fixture(scope="package")
def vendor(company):
    """A server's own provider, which trusts the users' issuer and the cluster."""
    trusted = {
        company.issuer: [providers.public(company.keys[0])],
        providers.CLUSTER: [providers.public(providers.CLUSTER_KEY)],
    }
    clients = providers.granting("at-vendor", "vendor-secret"), providers.granting("pods")
    with providers.real(*clients, trusted=trusted) as oidc:
        yield oidc


@pytest.fixture(scope="package")
def company_server(company):
    with Protected(company).running() as server:
        yield server


@pytest.fixture(scope="package")
def vendor_server(vendor):
    with Protected(vendor).running() as server:
        yield server


@pytest.fixture
async def endpoint():
    async with providers.Endpoint() as scripted:
        yield scripted
