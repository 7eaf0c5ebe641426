"""The mode `workload`: tokens that name the pod's ServiceAccount, with no stored secret."""

import asyncio
import re
import time
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from pillion_core import headers, token_answers
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.config import Identity, ServerConfig
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_runtime.proxy.identity import workload_proof
from pillion_runtime.proxy.identity.tokens import Token
from pillion_runtime.proxy.user import NoToken

ANSWER_SECONDS = 20.0
MAX_ANSWER_BYTES = 256 << 10
# The kubelet replaces a token two minutes before it ends, give or take its own period.
REREAD_SECONDS = 15.0
# For this long, the provider is not asked again with what it has refused.
REFUSAL_SECONDS = 30.0

_HEADERS = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
_MUST_TRUST = "it must trust this cluster's issuer, this ServiceAccount and the token's audience"


class _Refusal(NamedTuple):
    """What the provider last said no to, and why."""

    request: tuple[Identity, str]
    until: float
    message: str


class WorkloadTokens:
    """Gets one server's tokens, and owns its provider's last refusal."""

    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self._folder = network, folder
        self._refusal: _Refusal | None = None

    async def fetch(self, server: ServerConfig, rejected: str | None) -> Token:
        identity = server.identity
        assert identity
        proof = workload_proof.read(self._folder, identity.audience)
        if identity.flow == "direct":
            return Token(proof, REREAD_SECONDS)
        last, request = self._refusal, (identity, proof)
        if last and last.request == request and time.monotonic() < last.until:
            raise NoToken(last.message)
        status, answer = await self._ask(server, identity.token_endpoint, _form(identity, proof))
        if status < 500 and status != 429 and "error" in answer:
            self._refusal = _Refusal(request, time.monotonic() + REFUSAL_SECONDS, _why(answer))
            raise NoToken(self._refusal.message)
        if status != 200:
            raise NoToken(f"its token endpoint answered HTTP {status}")
        return _token(answer)

    async def _ask(self, server: ServerConfig, url: str, form: bytes) -> tuple[int, dict[str, Any]]:
        # The provider gets none of the server's headers.
        provider = ServerConfig(server.name, url=url, secret_url=server.secret_url, ca=server.ca)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                origin = Origin(self._network, provider, {})
                with await origin.send("POST", _HEADERS, form) as response:
                    body = await response.up_to(MAX_ANSWER_BYTES)
        except TimeoutError:
            raise NoToken(f"its token endpoint did not answer in {ANSWER_SECONDS:g} s") from None
        except ServerError as error:
            cause = error.cause if isinstance(error, OutcomeUnknown) else error
            raise NoToken(f"its token endpoint is unavailable: {cause}") from None
        try:
            return response.status, msgspec.json.decode(body.decode("utf-8-sig"), type=dict)
        except (ValueError, RecursionError):
            return response.status, {}


def withheld(identity: Identity, folder: Path) -> str | None:
    """Why the pod has no token that may be presented. A pod's volumes never change."""
    try:
        workload_proof.read(folder, identity.audience)
    except NoToken as lack:
        return str(lack)
    return None


def _form(identity: Identity, proof: str) -> bytes:
    grant = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": proof}
    if identity.flow == "clientAssertion":
        grant = {
            "grant_type": "client_credentials",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": proof,
        }
    scope = " ".join(identity.scopes)
    optional = {"client_id": identity.client_id, "scope": scope, "resource": identity.resource}
    return urlencode(grant | {name: value for name, value in optional.items() if value}).encode()


def _token(answer: dict[str, Any]) -> Token:
    value, kind = answer.get("access_token"), str(answer.get("token_type", "bearer"))
    is_text = isinstance(value, str) and value.strip() and value.isascii()
    if (
        not is_text
        or kind.lower() != "bearer"
        or headers.problem("Authorization", f"Bearer {value}")
    ):
        raise NoToken("its token endpoint's answer holds no usable bearer token")
    return Token(str(value).strip(), token_answers.usable_seconds(answer.get("expires_in")))


def _why(answer: dict[str, Any]) -> str:
    # Some providers copy the request into `error`.
    code = str(answer["error"]) if re.fullmatch(r"[a-z_]{1,48}", str(answer["error"])) else None
    return token_answers.explained(
        f"its provider refused this pod's token ({code or 'it gave no reason'})",
        code,
        str(answer.get("error_description")),
        invalid_client=_MUST_TRUST,
        invalid_grant=_MUST_TRUST,
    )
