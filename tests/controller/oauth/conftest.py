import pytest

from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import World


@pytest.fixture
def remote():
    with Remote().running() as running:
        yield running


@pytest.fixture
def world(remote):
    """Has the MCPServer `notes` for the remote server, with the token Secret `tokens`."""
    world = World()
    world.apply(remote.url)
    return world


@pytest.fixture
async def logged_in(world):
    await world.login()
    assert (await world.probe()).authorization.state == "Authorized"
    return world
