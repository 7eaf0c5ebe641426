"""A scripted identity provider. It signs users' JWTs, and exchanges them for servers' tokens."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.soak import work
from tests.support.processes import free_port

AUDIENCE = "soak"


class Issuer:
    """Owns the signing key. Its tokens are of the `generation` that the run has reached."""

    def __init__(self) -> None:
        self._port, self._key = free_port(), ec.generate_private_key(ec.SECP256R1())
        self.url = f"http://127.0.0.1:{self._port}"
        self.generation = self.exchanges = 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Issuer"]:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        try:
            yield self
        finally:
            await runner.cleanup()

    def jwt(self, user: str) -> str:
        claims = {"iss": self.url, "sub": user, "aud": AUDIENCE, "exp": int(time.time()) + 3 * 3600}
        return jwt.encode(claims | {"jti": secrets.token_hex(8)}, self._key, "ES256")

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
            return web.json_response({"keys": [key]})
        if request.path == "/token":
            shown = str((await request.post())["subject_token"])
            user = jwt.decode(shown, self._key.public_key(), ["ES256"], audience=AUDIENCE)["sub"]
            self.exchanges += 1
            token = work.credential(user, self.generation)
            return web.json_response({"access_token": token, "token_type": "Bearer"})
        places = {"jwks_uri": f"{self.url}/keys", "token_endpoint": f"{self.url}/token"}
        return web.json_response({"issuer": self.url, **places})
