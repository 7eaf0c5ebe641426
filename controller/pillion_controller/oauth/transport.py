"""HTTP to the URLs that a server or its provider chose.

Requests use the same client as probes, so the address guard, the private CA and the egress proxy
apply, and redirects stay within an origin. They carry none of the MCPServer's headers.
"""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import msgspec

from pillion_controller.oauth.errors import Unavailable
from pillion_controller.oauth.subject import Subject
from pillion_core import config, server_errors
from pillion_core.client.http.dpop import Prover
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response

MAX_BODY_BYTES = 256 << 10
CONNECT_SECONDS = 8.0
GET_SECONDS = 10.0

_FORM_TYPES = ("application/x-www-form-urlencoded", "text/plain")
_JSON = {"Accept": "application/json"}
_SENT_HEADERS = ("accept", "authorization", "content-type")


async def send(
    subject: Subject,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    prover: Prover | None = None,
) -> httpx2.Response:
    if problem := subject.url_problem(url):
        raise Unavailable(problem)
    target = subject.target
    peer = config.ServerConfig(
        target.name, url=url, secret_url=target.secret_url, ca=target.ca, timeout=CONNECT_SECONDS
    )
    try:
        async with Network(subject.context.guard) as network:
            origin = Origin(network, peer, {})
            proof = {"DPoP": prover.proof(method, origin.url)} if prover else {}
            with await origin.send(method, {**headers, **proof}, body) as response:
                answer = await _read(response)
    except server_errors.OutcomeUnknown as error:
        raise Unavailable(f"{subject.show(url)}: {error.cause}") from None
    except server_errors.ServerError as error:
        raise Unavailable(f"{subject.show(url)}: {error}") from None
    if prover:
        prover.take_nonce(response)
    if response.media_type in _FORM_TYPES and b"{" not in answer:
        # The SDK reads only JSON.
        answer = msgspec.json.encode(dict(parse_qsl(answer.decode("ascii", "replace").strip())))
    retry_after = (response.header("Retry-After") or "").encode("ascii", "replace")
    return httpx2.Response(response.status, headers={b"Retry-After": retry_after}, content=answer)


async def _read(response: Response) -> bytes:
    content = await response.up_to(MAX_BODY_BYTES)
    if len(content) <= MAX_BODY_BYTES:
        return content
    if response.status < 400:
        raise server_errors.OutcomeUnknown(f"it sent over {MAX_BODY_BYTES >> 10} KiB")
    # Drop an oversized error page, since its status is enough.
    return b""


async def fetch_document(subject: Subject, url: str) -> dict[str, Any]:
    """The JSON object at a URL, which is empty if there is none."""
    try:
        async with asyncio.timeout(GET_SECONDS):
            response = await send(subject, "GET", url, _JSON)
    except TimeoutError:
        raise Unavailable(f"{subject.show(url)} did not answer in {GET_SECONDS:g} s") from None
    if response.is_server_error or response.status_code == 429:
        raise Unavailable(f"{subject.show(url)} answered HTTP {response.status_code}")
    try:
        text = response.content.decode("utf-8-sig") if response.is_success else "{}"
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}


class Transport(httpx2.AsyncBaseTransport):
    """Carries the SDK's requests."""

    def __init__(self, subject: Subject, prover: Prover | None = None) -> None:
        self._subject, self._prover = subject, prover

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _SENT_HEADERS if name in request.headers}
        body = await request.aread()
        return await send(
            self._subject, request.method, str(request.url), headers, body, self._prover
        )
