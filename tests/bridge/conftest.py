import contextlib
import itertools

import httpx2
import pytest

from tests.bridge.bridges import FAULTY, Bridge, Client
from tests.interop.eras import LEGACY, MODERN


@pytest.fixture
def bridge():
    """Starts a Bridge that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Bridge(*arguments, **options))


@pytest.fixture
def faulty(bridge, tmp_path):
    """Starts a bridge to the faulty server, which keeps a journal."""
    numbers = itertools.count()

    def start(*flags, habits=(), variables=None, **options):
        variables = {"JOURNAL": tmp_path / f"journal-{next(numbers)}", **(variables or {})}
        return bridge((*FAULTY, *habits), *flags, variables=variables, **options)

    return start


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(verify=False, timeout=60) as client:
        yield client


@pytest.fixture
def connect(http):
    """A client of that bridge, with its session open if its era has sessions."""

    async def opened(bridge, version=LEGACY, **handshake):
        client = Client(http, bridge.url, version)
        if version != MODERN:
            response = await client.initialize(**handshake)
            assert "Mcp-Session-Id" in client.headers, response.text
        return client

    return opened
