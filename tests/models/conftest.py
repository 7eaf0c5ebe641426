import pytest

from tests.models.provider import Provider


@pytest.fixture(scope="package")
def endpoint():
    with Provider() as running:
        yield running


@pytest.fixture
def provider(endpoint):
    endpoint.reset()
    return endpoint
