"""One HTTP request, from its text to its response. A failure says whether it had been sent."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable, Mapping

from yarl import URL

from pillion_core import __version__, server_list
from pillion_core.client.http import addresses, network, tls
from pillion_core.client.http.dialing import Route, TunnelRefused
from pillion_core.client.http.response import Response
from pillion_core.client.http.sockets import HttpSocket, HungUp
from pillion_core.config import ServerConfig
from pillion_core.server_errors import ConnectFailed, ConnectionRefused, NotRun, ServerError

_CONTROLS = bytes([*range(9), *range(10, 32), 127])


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
        proxy = None if server.socket or direct else network.proxy_for(server.url)
        self._place = "its address" if server.secret_url else f"{url.host}:{url.port}"
        if server.socket:
            self._place = "its container"
        elif proxy:
            self._place += " through the egress proxy"
        if proxy and not server_list.is_http_url(proxy):
            raise NotRun(f"cannot connect to {self._place}: the proxy's URL is not an HTTP URL")
        route = Route(url.origin(), server.socket, URL(proxy) if proxy else None, None)
        if url.scheme == "https" or (route.proxy and route.proxy.scheme == "https"):
            route = route._replace(tls=direct or tls.context(server.ca))
        self._route, self._pool = route, net.pool(route)
        self._connect_seconds = server.timeout
        # Each line is sent unless a request's own headers hold what stands before it.
        self._usual_lines = (
            (b"\nhost:", f"Host: {url.host_port_subcomponent}\r\n".encode()),
            (b"\nuser-agent:", f"User-Agent: pillion/{__version__}\r\n".encode()),
            (b"\naccept:", b"Accept: */*\r\n"),
        )
        # Plain HTTP is not tunnelled: the egress proxy reads each request, and gets the whole URL.
        is_forwarded = route.proxy and url.scheme == "http"
        self._prefix = f"http://{url.host_port_subcomponent}" if is_forwarded else ""
        self._proxy_login = route.proxy_login.encode() if is_forwarded else b""

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        before_send: Callable[[], None] | None,
    ) -> Response:
        """`before_send` runs once a connection is at hand. If it raises, nothing is sent."""
        head, idle = self._head(method, url, headers, body), self._pool.take()
        while True:
            used = idle or await self._connect()
            try:
                if before_send:
                    before_send()
            except BaseException:
                self._pool.keep(used)
                raise
            response = used.send(head, body or b"", url)
            try:
                return await response
            except HungUp:
                # The server may have just closed an idle socket. Only a POST can act twice.
                if method == "POST" or not idle:
                    raise
                idle = None
            except asyncio.CancelledError:
                used.abandon(response)
                raise

    def _head(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None) -> bytes:
        text = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        lines = text.encode(errors="ignore")
        if len(lines) - len(lines.translate(None, _CONTROLS)) != 2 * len(headers):
            raise NotRun("a header has a line break or another control character inside")
        given = b"\n" + lines.lower()
        return b"%b HTTP/1.1\r\n%b%b%b%b\r\n" % (
            f"{method} {self._prefix}{url.raw_path_qs}".encode(),
            b"".join([line for name, line in self._usual_lines if name not in given]),
            self._proxy_login,
            lines,
            b"Content-Length: %d\r\n" % len(body or b"") if body or method == "POST" else b"",
        )

    async def _connect(self) -> HttpSocket:
        limit = asyncio.timeout(self._connect_seconds)
        try:
            async with limit:
                return await self._pool.connect()
        except OSError as error:
            cannot = f"cannot connect to {self._place}"
            if limit.expired():
                raise ConnectFailed(f"{cannot} within {self._connect_seconds:g} s") from None
            if isinstance(error, ssl.SSLCertVerificationError):
                raise self._untrusted(error.verify_message) from None
            fact, route = f"{cannot}: {_reason(error)}", self._route
            if error.errno == errno.ECONNREFUSED and not (route.proxy or route.unix_socket):
                raise ConnectionRefused(fact, refusal_causes(route.origin)) from None
            raise ConnectFailed(fact) from None

    def _untrusted(self, reason: str) -> ServerError:
        # The library's reason for a mismatch quotes the host, which may be a secret.
        return NotRun(
            f"the certificate of {self._place} is not trusted "
            f"({'it is for another name' if 'mismatch' in reason else reason}); "
            "a private CA goes in spec.pillion.tls.ca"
        )


def refusal_causes(origin: URL) -> str:
    """As much as the address alone tells of why a connection to it is refused."""
    if addresses.is_loopback(str(origin)):
        return (
            "a loopback address means this very pod or machine, where nothing listens on that port"
        )
    rest = "the port is wrong, or the server listens only on a loopback address"
    if (origin.host or "").rstrip(".").endswith((".svc", ".cluster.local")):
        return f"its Service has no ready endpoints, {rest}"
    return f"the server is down, {rest}"


def _reason(error: OSError) -> str:
    """The kind of failure. The library's own messages quote addresses."""
    if isinstance(error, TunnelRefused):
        return str(error)
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    return os.strerror(error.errno).lower() if error.errno else "the connection failed"
