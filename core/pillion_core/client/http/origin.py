"""HTTP to one server. Its credentials go to the configured origin and nowhere else."""

import base64
import os
import socket
import ssl
from collections.abc import Mapping

import aiohttp
from aiohttp import ClientResponse
from yarl import URL

from pillion_core import headers as header_rules
from pillion_core import server_list
from pillion_core.client.http import network, tls
from pillion_core.config import ServerConfig
from pillion_core.mcp import wire
from pillion_core.memory import Allowance
from pillion_core.server_errors import (
    ConnectFailed,
    HttpStatus,
    OutcomeUnknown,
    ServerError,
    SessionLost,
    Unauthorized,
)
from pillion_core.text import visible

MAX_REDIRECTS = 5
POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
EVENT_STREAM = "text/event-stream"
TOO_LARGE = f"its answer is larger than the limit of {wire.MAX_MESSAGE_BYTES >> 20} MiB"
_MAX_REFUSAL_BYTES = 64 << 10
_CUT = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def credentials(server: ServerConfig, *overrides: Mapping[str, str]) -> dict[str, str]:
    """A server's headers in their order of precedence."""
    bearer = {"Authorization": f"Bearer {server.bearer}"} if server.bearer else {}
    merged = header_rules.merge(server.headers, bearer, *overrides)
    return {name: value.strip() for name, value in merged.items()}


class Origin:
    def __init__(
        self, net: network.Network, server: ServerConfig, headers: Mapping[str, str]
    ) -> None:
        if not server_list.is_http_url(server.url):
            raise ServerError("its address is not an http:// or https:// URL")
        try:
            url = URL(server.url).with_fragment(None)
            self.url = url.with_user(None)
        except ValueError:
            raise ServerError("its address is not a valid URL") from None
        self.network = net
        self.server = server
        self._basic = {}
        if url.user is not None:
            token = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            self._basic = {"Authorization": f"Basic {token}"}
        self.use_headers(headers)
        self._proxy = network.proxy_for(server.url)
        self._tls = tls.context(server.ca) if url.scheme == "https" else True
        self._timeout = aiohttp.ClientTimeout(total=None, connect=server.timeout)
        self._session: aiohttp.ClientSession | None = None

    def use_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if problem := header_rules.problem(name, value):
                raise ServerError(f"header {visible(name, limit=80)}: {problem}")
        own = {name: value for name, value in headers.items() if not header_rules.is_framing(name)}
        self._headers = header_rules.merge({"Accept-Encoding": "gzip"}, self._basic, own)

    def allowance(self) -> Allowance:
        return Allowance(self.network.budget)

    def resolve(self, base: URL, reference: str, what: str) -> URL:
        """A URL that the server chose, provided that it stays within the server's origin."""
        try:
            url = base.join(URL(reference))
            if (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port):
                return url.with_user(None)
            shown = str(url.with_user(None).with_query(None).with_fragment(None))
        except ValueError:
            raise ServerError(f"{what} is not a valid URL") from None
        echoes = any(value.split()[-1] in shown for value in self._secrets())
        where = "" if self.server.secret_url or echoes else f", {visible(shown, limit=200)}"
        raise ServerError(
            f"{what} leads to another origin{where}, and credentials are not sent there; "
            "if that is the right place, make it the server's address"
        )

    async def send(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: URL | None = None,
    ) -> ClientResponse:
        """Returns once the response's headers have arrived. The caller releases it."""
        url = url or self.url
        if self._session is None:
            self._session = await self.network.session(url, self._proxy)
        for _ in range(MAX_REDIRECTS + 1):
            try:
                response = await self._session.request(
                    method,
                    url,
                    data=body,
                    headers={**headers, **self._headers},
                    allow_redirects=False,
                    proxy=self._proxy,
                    ssl=self._tls,
                    timeout=self._timeout,
                )
            except _CUT as error:
                raise self._failure(error) from None
            except ValueError:
                raise SessionLost("it gave a session id that no header can carry") from None
            if response.status not in (301, 302, 307, 308) or "Location" not in response.headers:
                return response
            response.release()
            target = self.resolve(url, response.headers["Location"], "its redirect")
            # A mere slash is remembered, or every call would take two requests.
            if url == self.url and str(target).rstrip("/") == str(url).rstrip("/"):
                self.url = target
            url = target
        raise ServerError(f"it redirected more than {MAX_REDIRECTS} times")

    async def read(self, response: ClientResponse, allowance: Allowance) -> bytes:
        """The whole decoded body."""
        if (response.content_length or 0) > wire.MAX_MESSAGE_BYTES:
            raise ServerError(TOO_LARGE)
        chunks, size = [], 0
        while not response.content.at_eof():
            await allowance.cover(size, self.server.name)
            chunks.append(await next_chunk(response))
            size += len(chunks[-1])
            if size > wire.MAX_MESSAGE_BYTES:
                raise ServerError(TOO_LARGE)
        return b"".join(chunks)

    def _secrets(self) -> list[str]:
        return [value for value in self._headers.values() if len(value.strip()) > 4]

    def _failure(self, error: Exception) -> ServerError:
        # The library's own messages quote URLs, so only the kind of failure is taken from them.
        place = "its address" if self.server.secret_url else f"{self.url.host}:{self.url.port}"
        if self._proxy:
            place += " through the egress proxy"
        match error:
            case aiohttp.ClientConnectorError() if self.network.refusal:
                return self.network.refusal
            case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
                mismatch = "mismatch" in (reason := getattr(cause, "verify_message", "invalid"))
                return ServerError(
                    f"the certificate of {place} is not trusted "
                    f"({'it is for another name' if mismatch else reason}); "
                    "a private CA goes in spec.pillion.tls.ca"
                )
            case aiohttp.ClientConnectorError(os_error=cause):
                return ConnectFailed(f"cannot connect to {place}: {_reason(cause)}")
            case aiohttp.ConnectionTimeoutError():
                return ConnectFailed(f"cannot connect to {place} within {self.server.timeout:g} s")
            case aiohttp.ClientHttpProxyError(status=status):
                return ConnectFailed(f"cannot connect to {place}: the proxy answered HTTP {status}")
            case aiohttp.InvalidURL():
                return ServerError(f"cannot connect to {place}: the URL is not valid")
            case aiohttp.ClientResponseError():
                return OutcomeUnknown("its answer is not valid HTTP")
        return OutcomeUnknown("the connection was lost before it answered")


def _reason(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    return os.strerror(error.errno).lower() if error.errno else "the connection failed"


async def next_chunk(response: ClientResponse) -> bytes:
    """The next decoded bytes of a body, or none at its end."""
    try:
        return await response.content.readany()
    except _CUT:
        raise OutcomeUnknown("the connection was lost before its answer was whole") from None


def is_stream(response: ClientResponse) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith(EVENT_STREAM)


def is_passing(status: int) -> bool:
    """Whether a refusal of the notice stream may end by itself, or with a new token."""
    return status in (401, 429, 500, 502, 503, 504)


def status_error(response: ClientResponse, kind: type[HttpStatus] = HttpStatus) -> HttpStatus:
    return (Unauthorized if response.status == 401 else kind)(
        response.status,
        retry_after=response.headers.get("Retry-After"),
        challenges=response.headers.getall("WWW-Authenticate", ()),
    )


async def refusal_body(response: ClientResponse) -> bytes:
    """The start of an error response's body, to recognise it by. It is never shown."""
    body = b""
    try:
        while len(body) < _MAX_REFUSAL_BYTES and (chunk := await next_chunk(response)):
            body += chunk
    except OutcomeUnknown:
        pass
    return body
