import pytest

from pillion_core.conventions import USER_HEADER, USER_META
from tests.support.scripted import text
from tests.support.user_broker import UserBroker

PER_USER = {"identity": {"mode": "perUser"}}


def by_header(jwt):
    return {USER_HEADER: jwt}


def by_meta(jwt):
    return {USER_META: jwt}


def token_of(call):
    return call.http.headers.get("Authorization", "").removeprefix("Bearer ")


def user_of(call):
    """The subject in a token of the scripted broker's."""
    return token_of(call).split(".")[1]


async def whoami(call):
    return text(user_of(call))


@pytest.fixture
async def broker():
    async with UserBroker().running() as running:
        yield running


@pytest.fixture
def start(rig, broker):
    async def start(*entries):
        proxy = await rig.proxy(list(entries), broker.flag, env=broker.env)
        broker.be_trusted_beside(proxy.config)
        return proxy

    return start


@pytest.fixture
def per_user(rig, start):
    """A server named "one" whose tools answer with the token's user, and a proxy for it."""

    async def per_user(era="legacy", offers=("echo",), **fields):
        server = await rig.server(era, offers)
        server.always["tools/call"] = whoami
        return server, await start(server.entry(**PER_USER | fields))

    return per_user
