"""An MCP server that takes only DPoP-bound tokens of an `Oidc`, and checks proofs with joserfc."""

import asyncio
import base64
import hashlib
import secrets

from joserfc import jwk, jwt
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from pillion_runtime.samples.app import build
from tests.oidc.server import Protected


class Demanding(Protected):
    """It wants a nonce in each proof. `served` has the proof of each request that it let in."""

    def __init__(self, oidc):
        super().__init__(oidc)
        self.nonce = secrets.token_urlsafe()
        self.served = []
        self.has_metadata = True

    def _application(self):
        tools = build("notes", host="0.0.0.0")
        metadata = {"resource": self.url, "authorization_servers": [self._oidc.issuer]}

        async def application(scope, receive, send):
            answer = tools
            if scope["type"] == "http" and "oauth-protected-resource" in scope["path"]:
                answer = JSONResponse(metadata if self.has_metadata else {})
            elif scope["type"] == "http" and (error := await self._error(Request(scope))):
                challenge = f'DPoP algs="ES256", scope="notes", error="{error}"'
                answer = Response(
                    "", 401, {"WWW-Authenticate": challenge, "DPoP-Nonce": self.nonce}
                )
            await answer(scope, receive, send)

        return application

    async def _error(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        found = await asyncio.to_thread(self._oidc.inspect, token) if scheme == "DPoP" else {}
        if not found.get("active") or found["aud"] != self.url:
            return "invalid_token"
        proof = jwt.decode(request.headers["DPoP"], lambda it: jwk.import_key(it.headers()["jwk"]))
        key, claims = jwk.import_key(proof.header["jwk"]), proof.claims
        digest = base64.urlsafe_b64encode(hashlib.sha256(token.encode()).digest()).rstrip(b"=")
        if (
            key.is_private
            or key.thumbprint() != found["cnf"]["jkt"]
            or proof.header["typ"] != "dpop+jwt"
            or (claims["htm"], claims["htu"]) != (request.method, self.url)
            or claims["ath"] != digest.decode()
            or claims["jti"] in {each["jti"] for each in self.served}
        ):
            return "invalid_dpop_proof"
        if claims.get("nonce") != self.nonce:
            return "use_dpop_nonce"
        self.served.append(claims)
        return None
