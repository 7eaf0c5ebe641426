"""DPoP (RFC 9449): each request carries a new signed proof of the key that its token is bound to.

This loads a cryptography library, so it is imported only for a server that has such a key.
"""

import asyncio
import contextlib
import hashlib
import re
import secrets
import time
from collections.abc import Callable, Mapping

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from jwt.utils import base64url_encode
from yarl import URL

from pillion_core.client.http import challenge
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.response import Response
from pillion_core.server_errors import NotRun, OutcomeUnknown

ALGORITHM = "ES256"
# A nonce may be replaced, or used up by another call, while the request that has it is under way.
MAX_REPEATS = 3
_REFUSAL_BYTES = 64 << 10
_REFUSAL_SECONDS = 2.0
_NONCE = re.compile(r"[!#-\[\]-~]{1,1024}")
_RESPONSE_ID = re.compile(rb'"id"\s*:\s*[\d"]')


def new_key() -> str:
    """A private P-256 key, as its number in hex."""
    return f"{ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value:064x}"


class Prover:
    """Owns a key, and the latest nonce of the one server that its proofs go to."""

    def __init__(self, key: str) -> None:
        try:
            self._key = ec.derive_private_key(int(key, 16), ec.SECP256R1())
        except (ValueError, OverflowError):
            raise NotRun("its DPoP key is damaged") from None
        public = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        self._header = {"typ": "dpop+jwt", "jwk": public}
        self.nonce: str | None = None

    def proof(self, method: str, url: URL, token: str | None = None) -> str:
        claims = {
            "jti": secrets.token_urlsafe(16),
            "iat": int(time.time()),
            "htm": method,
            "htu": str(url.with_query(None).with_fragment(None)),
        }
        if token:
            claims["ath"] = base64url_encode(hashlib.sha256(token.encode()).digest()).decode()
        if self.nonce:
            claims["nonce"] = self.nonce
        return jwt.encode(claims, self._key, ALGORITHM, self._header)

    def take_nonce(self, response: Response) -> None:
        """Any response may bring the nonce for the proofs that follow."""
        if _NONCE.fullmatch(nonce := (response.header("DPoP-Nonce") or "").strip()):
            self.nonce = nonce


class ProvingClient:
    """An HttpClient that adds a proof to each request with a DPoP token, and follows nonces."""

    def __init__(self, client: HttpClient, key: str) -> None:
        self._client, self._prover = client, Prover(key)

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        before_send: Callable[[], None] | None,
    ) -> Response:
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if scheme != "DPoP":
            return await self._client.send(method, url, headers, body, before_send)
        prover, repeats = self._prover, 0
        while True:
            sent, proved = prover.nonce, {**headers, "DPoP": prover.proof(method, url, token)}
            response = await self._client.send(method, url, proved, body, before_send)
            prover.take_nonce(response)
            if not _wants_nonce(response) or prover.nonce == sent or repeats == MAX_REPEATS:
                return response
            if await _holds_answer(response) and before_send:
                raise OutcomeUnknown("it both answered the call and asked for a new DPoP nonce")
            repeats += 1


def _wants_nonce(response: Response) -> bool:
    """Whether the server turned the request away at its door, for the proof's nonce alone."""
    return (
        response.status == 401 and challenge.parse(response.every("WWW-Authenticate")).wants_nonce
    )


async def _holds_answer(response: Response) -> bool:
    """Whether the body names a request's id, which a server that has run the request would do."""
    body = bytearray()
    with response, contextlib.suppress(OutcomeUnknown, TimeoutError):
        async with asyncio.timeout(_REFUSAL_SECONDS):
            await response.up_to(_REFUSAL_BYTES, body)
    # A body that did not end, or is too long for a refusal, may name the id further on.
    is_whole = response.is_read and len(body) <= _REFUSAL_BYTES
    return not is_whole or _RESPONSE_ID.search(body) is not None
