"""Providers for the exchange and workload modes: the real one's settings, and a scripted one."""

import asyncio
import itertools
import time
from pathlib import Path

import jwt
from aiohttp import web

from pillion_controller.broker.exchange.flows import JWT_BEARER, TOKEN_EXCHANGE
from pillion_core import workload
from tests.oidc.provider import Oidc, client, new_key
from tests.support.processes import free_port

CLUSTER = "https://cluster.test"
ACCOUNT = "system:serviceaccount:team:writer"
CLUSTER_KEY = new_key()


def public(key):
    kid, private = key
    return jwt.algorithms.RSAAlgorithm.to_jwk(private.public_key(), True) | {"kid": kid}


def granting(name, secret=None, **fields):
    """A client that may use both grants. One with no secret is public, unless `fields` differ."""
    usual = client(name, secret) | {"grant_types": [TOKEN_EXCHANGE, JWT_BEARER]}
    if secret is None:
        del usual["client_secret"]
        usual["token_endpoint_auth_method"] = "none"
    return usual | fields


def real(*clients, trusted=None, **settings):
    """oidc-provider with both grants. `trusted` has the public keys of other issuers."""
    extension = Path(__file__).with_name("grants.mjs")
    return Oidc(clients=clients, extension=extension, trusted=trusted or {}, **settings)


def project(folder, audience, **claims):
    """Writes a ServiceAccount's token where the kubelet would."""
    usual = {"iss": CLUSTER, "sub": ACCOUNT, "aud": [audience], "exp": int(time.time()) + 600}
    token = jwt.encode(usual | claims, CLUSTER_KEY[1], "RS256", {"kid": CLUSTER_KEY[0]})
    (folder / workload.file_name(audience)).write_text(token)
    return token


def refusal(error, status=400, **fields):
    return web.json_response({"error": error, **fields}, status=status)


class Endpoint:
    """An issuer for faults, in the test's own loop. `forms` has each token request that it got.

    `answer` takes the form and gives a web response, or fields to lay over a usual token's.
    """

    def __init__(self):
        self._port = free_port()
        self.issuer = f"http://127.0.0.1:{self._port}"
        self.url = f"{self.issuer}/token"
        self.metadata = {"issuer": self.issuer, "token_endpoint": self.url}
        self.forms, self.headers = [], []
        self.answer = lambda form: {}
        # Requests wait while it is cleared.
        self.is_open = asyncio.Event()
        self.is_open.set()
        self._numbers = itertools.count(1)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._describe)
        app.router.add_post("/token", self._token)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _describe(self, request):
        return web.json_response(self.metadata)

    async def _token(self, request):
        self.forms.append(form := dict(await request.post()))
        self.headers.append(request.headers)
        await self.is_open.wait()
        if isinstance(answer := self.answer(form), web.Response):
            return answer
        usual = {"access_token": f"token-{next(self._numbers)}", "token_type": "Bearer"}
        return web.json_response(usual | {"expires_in": 600} | answer)
