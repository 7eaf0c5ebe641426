"""What the broker hands to the exchange: a resolved MCPServer and a verified user."""

import time

import pytest

from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.user import Trust, User
from pillion_controller.oauth.subject import Subject
from tests.controller.oauth.world import World
from tests.oidc.provider import AUDIENCE, CA


def secret(key):
    return {"name": "clients", "key": key}


def client(name):
    return {"clientID": f"at-{name}", "clientSecretRef": secret(name)}


async def server(url, pem="", **oauth):
    world = World()
    world.put_secret("clients", company="company-secret", vendor="vendor-secret", pem=pem)
    world.apply(url, authorization=None, oauth={"mode": "exchange", **oauth}, ca=CA.certificate)
    return Subject(world.context, *await world.resolve())


def user(issuer, name="ada", jwt=None, **trust):
    entry = Trust(issuer, (AUDIENCE,), **{"ca": CA.certificate} | trust)
    return User(issuer, name, {}, time.time() + 600, jwt or f"the.jwt-of.{name}", entry)


async def refusal(exchanges, *arguments):
    with pytest.raises(Refused) as caught:
        await exchanges.token(*arguments)
    return caught.value.refusal
