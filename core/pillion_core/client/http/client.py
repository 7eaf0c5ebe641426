"""One HTTP request and its response. Whoever replaces aiohttp rewrites this and `network`."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Mapping
from typing import Self

import aiohttp
from yarl import URL

from pillion_core.client.http import network, tls
from pillion_core.config import ServerConfig
from pillion_core.server_errors import ConnectFailed, NotRun, OutcomeUnknown, ServerError

_CUT = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_LINGER_SECONDS = 0.25


class Response:
    """Owns a response whose headers have arrived. Leaving a `with` block releases it."""

    __slots__ = ("_inner", "headers", "status", "url")

    def __init__(self, inner: aiohttp.ClientResponse, url: URL) -> None:
        self.status = inner.status
        self.headers: Mapping[str, str] = inner.headers
        self.url = url
        self._inner = inner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._inner.release()

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def announced_bytes(self) -> int:
        return self._inner.content_length or 0

    @property
    def received_bytes(self) -> int:
        return self._inner.content.total_bytes

    @property
    def is_read(self) -> bool:
        return self._inner.content.at_eof()

    def every(self, header: str) -> list[str]:
        return self._inner.headers.getall(header, [])

    async def next_chunk(self) -> bytes:
        """The next decoded bytes of the body, or none at its end."""
        try:
            return await self._inner.content.readany()
        except _CUT:
            raise OutcomeUnknown("the connection was lost before its answer was whole") from None

    def close(self) -> None:
        """Hangs up."""
        self._inner.close()

    def finish(self) -> None:
        """Waits briefly for the end of an answered response, so that its connection is reused."""
        if not self._inner.content.is_eof():
            timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._inner.close)
            self._inner.content.on_eof(timer.cancel)


class HttpClient:
    """Owns the route to one host: its pool, egress proxy, TLS settings and connection timeout."""

    def __init__(
        self,
        net: network.Network,
        server: ServerConfig,
        url: URL,
        *,
        direct: ssl.SSLContext | None = None,
    ) -> None:
        """With `direct`, the host is reached through no egress proxy, and under that context."""
        self._network = net
        self._socket = server.socket
        self._proxy = None if server.socket or direct else network.proxy_for(server.url)
        self._tls = direct or (tls.context(server.ca) if url.scheme == "https" else True)
        self._timeout = aiohttp.ClientTimeout(total=None, connect=server.timeout)
        self._pool: aiohttp.ClientSession | None = None
        self._place = "its address" if server.secret_url else f"{url.host}:{url.port}"
        if server.socket:
            self._place = "its container"
        elif self._proxy:
            self._place += " through the egress proxy"

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        before_send: Callable[[], None] | None,
    ) -> Response:
        """`before_send` runs once a connection is at hand. If it raises, nothing is sent."""
        if self._pool is None:
            self._pool = await self._network.pool(url, self._proxy, self._socket)
        attempt = network.Attempt(before_send)
        try:
            inner = await self._pool.request(
                method,
                url,
                data=body,
                headers=headers,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls,
                timeout=self._timeout,
            )
        except _CUT as error:
            raise (_cut(error) if attempt.is_sent else self._not_connected(error)) from None
        finally:
            attempt.before_send = None
        return Response(inner, url)

    def _not_connected(self, error: Exception) -> ServerError:
        # The library's own messages quote URLs, so only the kind of failure is taken from them.
        cannot = f"cannot connect to {self._place}"
        match error:
            case aiohttp.ClientConnectorError() if self._network.refusal:
                return self._network.refusal
            case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
                mismatch = "mismatch" in (reason := getattr(cause, "verify_message", "invalid"))
                return NotRun(
                    f"the certificate of {self._place} is not trusted "
                    f"({'it is for another name' if mismatch else reason}); "
                    "a private CA goes in spec.pillion.tls.ca"
                )
            case aiohttp.ClientConnectorError(os_error=cause):
                return ConnectFailed(f"{cannot}: {_reason(cause)}")
            case aiohttp.ConnectionTimeoutError():
                return ConnectFailed(f"{cannot} within {self._timeout.connect or 0:g} s")
            case aiohttp.ClientHttpProxyError(status=status):
                return ConnectFailed(f"{cannot}: the proxy answered HTTP {status}")
            case aiohttp.InvalidURL():
                return NotRun(f"{cannot}: the URL is not valid")
        return ConnectFailed(f"{cannot}: the connection failed")


def _cut(error: Exception) -> OutcomeUnknown:
    if isinstance(error, aiohttp.ClientResponseError):
        return OutcomeUnknown("its answer is not valid HTTP")
    return OutcomeUnknown("the connection was lost before it answered")


def _reason(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    return os.strerror(error.errno).lower() if error.errno else "the connection failed"
