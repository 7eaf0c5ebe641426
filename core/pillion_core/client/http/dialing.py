"""Opens sockets: finds a host's addresses, asks the guard, and passes an egress proxy and TLS."""

import asyncio
import base64
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

import aiohappyeyeballs
from aiohappyeyeballs import AddrInfoType
from yarl import URL

from pillion_core.client.http.sockets import HttpSocket
from pillion_core.server_errors import AddressRefused, OutcomeUnknown

# Raises `AddressRefused` for an address that must not be called.
Guard = Callable[[IPv4Address | IPv6Address], None]

_ADDRESSES_SECONDS = 10.0
# How long one address may stay silent before the next is tried beside it, as in RFC 8305.
_NEXT_ADDRESS_SECONDS = 0.25


class Route(NamedTuple):
    """The way to an origin. Requests may share a socket only if all of this is equal."""

    origin: URL
    unix_socket: str | None
    proxy: URL | None
    tls: ssl.SSLContext | None

    @property
    def proxy_login(self) -> str:
        """The header line that an egress proxy gets, if its URL holds a user."""
        login = self.proxy and basic_login(self.proxy)
        return f"Proxy-Authorization: {login}\r\n" if login else ""


def basic_login(url: URL) -> str | None:
    """The user and password in a URL, as a header's value."""
    if url.user is None:
        return None
    token = base64.b64encode(f"{url.user}:{url.password or ''}".encode())
    return f"Basic {token.decode()}"


class TunnelRefused(OSError):
    """The egress proxy did not open a tunnel. The text says how."""


class Dialer:
    """Owns a route, and the addresses that its first hop had a moment ago."""

    def __init__(self, route: Route, guard: Guard | None) -> None:
        self.route = route
        self._guard = guard
        self._look_up: asyncio.Task[Sequence[AddrInfoType]] | None = None
        self._looked_up_at = 0.0

    async def dial(self) -> HttpSocket:
        """Raises `OSError` or `AddressRefused`."""
        origin, path, proxy, tls = self.route
        loop = asyncio.get_running_loop()
        if path:
            return (await loop.create_unix_connection(HttpSocket, path))[1]
        if proxy and self._guard:
            # A name with no addresses passes, since outside names often resolve only at the proxy.
            for *_, (host, *_) in await _addresses(origin):
                self._guard(ip_address(host))
        hop = proxy or origin
        addresses = await self._recent_addresses(hop)
        connected = await aiohappyeyeballs.start_connection(
            addresses if proxy else self._allowed(addresses),
            happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
        )
        is_secure = hop.scheme == "https"
        _, opened = await loop.create_connection(
            HttpSocket,
            sock=connected,
            ssl=tls if is_secure else None,
            server_hostname=_certified_name(hop) if is_secure else None,
        )
        if not proxy or origin.scheme == "http":
            return opened
        try:
            return await self._tunnel(opened)
        except BaseException:
            opened.transport.abort()
            raise

    async def _recent_addresses(self, url: URL) -> Sequence[AddrInfoType]:
        """A burst of connections shares one look-up."""
        task, now = self._look_up, time.monotonic()
        is_old = now - self._looked_up_at > _ADDRESSES_SECONDS
        if task is None or is_old or (task.done() and not task.result()):
            task = self._look_up = asyncio.create_task(_addresses(url))
            self._looked_up_at = now
        if addresses := await asyncio.shield(task):
            return addresses
        raise socket.gaierror

    def _allowed(self, addresses: Sequence[AddrInfoType]) -> Sequence[AddrInfoType]:
        if self._guard is None:
            return addresses
        allowed, refusals = [], []
        for address in addresses:
            try:
                self._guard(ip_address(address[4][0]))
                allowed.append(address)
            except AddressRefused as refusal:
                refusals.append(refusal)
        if not allowed:
            raise refusals[0]
        return allowed

    async def _tunnel(self, to_proxy: HttpSocket) -> HttpSocket:
        origin, tls = self.route.origin, self.route.tls
        assert tls
        place = f"{origin.host_subcomponent}:{origin.port}"
        head = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{self.route.proxy_login}\r\n"
        try:
            status = (await to_proxy.send(head.encode(), b"", origin)).status
        except OutcomeUnknown:
            raise TunnelRefused("the proxy gave no answer") from None
        if status != 200:
            raise TunnelRefused(f"the proxy answered HTTP {status}")
        inner = HttpSocket()
        secure = await asyncio.get_running_loop().start_tls(
            to_proxy.transport, inner, tls, server_hostname=_certified_name(origin)
        )
        if secure is None:
            raise ConnectionResetError
        inner.connection_made(secure)
        return inner


async def _addresses(url: URL) -> Sequence[AddrInfoType]:
    """No addresses if the name does not resolve."""
    try:
        loop = asyncio.get_running_loop()
        return await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []


def _certified_name(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")
