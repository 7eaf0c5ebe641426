"""Connections to servers: pooling, private CAs, egress proxies and the address guard."""

import asyncio
import contextlib
import socket
import urllib.request
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohttp
from yarl import URL

from pillion_core import __version__
from pillion_core.memory import FREE_BYTES, Budget
from pillion_core.server_errors import AddressRefused

Guard = Callable[[IPv4Address | IPv6Address], None]

# A request that meets the server closing an idle connection has an unknown outcome, so let go
# first: uvicorn and Node close after 5 s, and the load balancers behind TLS after a minute.
_IDLE_SECONDS = {"http": 4.0, "https": 30.0}


def proxy_for(url: str) -> str | None:
    """The egress proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for `url`."""
    target = URL(url)
    proxies = urllib.request.getproxies_environment()
    proxy, host = proxies.get(target.scheme, "").strip(), (target.host or "").rstrip(".")
    if not proxy or host.endswith((".svc", ".cluster.local")):
        return None
    # No proxy can reach the pod's own loopback, where servers speak plain HTTP.
    local = ["localhost", "127.0.0.0/8", "::1"] if target.scheme == "http" else []
    rules = [*proxies.get("no", "").lower().replace(",", " ").split(), *local]
    if any(_exempts(rule, host, target.port) for rule in rules):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(rule: str, host: str, port: int | None) -> bool:
    with contextlib.suppress(ValueError):
        return ip_address(host) in ip_network(rule, strict=False)
    suffix = "." + rule.lstrip("*.")
    return rule == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix)


class Network:
    """The connection pools of one process or probe. Use it with `async with`."""

    def __init__(self, guard: Guard | None = None) -> None:
        self.budget = Budget()
        # What the guard last said. The connector reports it only as a failure to connect.
        self.refusal: AddressRefused | None = None
        self._guard = guard
        self._sessions: dict[tuple[str, bool], aiohttp.ClientSession] = {}

    async def __aenter__(self) -> "Network":
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._sessions.values():
            await session.close()

    async def session(self, url: URL, proxy: str | None) -> aiohttp.ClientSession:
        """A session that reaches `url` only at addresses that the guard allows."""
        if proxy and self._guard:
            await self._check_name(url, self._guard)
        key = (url.scheme, self._guard is not None and not proxy)
        if key not in self._sessions:
            connector = aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=_IDLE_SECONDS[url.scheme],
                socket_factory=self._guarded_socket if key[1] else None,
            )
            self._sessions[key] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"pillion/{__version__}"},
                read_bufsize=FREE_BYTES,
                max_field_size=32 << 10,
            )
        return self._sessions[key]

    def _guarded_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (host, *_) = address
        try:
            if self._guard:
                self._guard(ip_address(host))
        except AddressRefused as refusal:
            self.refusal = refusal
            raise PermissionError from None
        return socket.socket(family, kind, protocol)

    @staticmethod
    async def _check_name(url: URL, guard: Guard) -> None:
        # Behind an egress proxy, outside names often resolve only there.
        with contextlib.suppress(socket.gaierror):
            loop = asyncio.get_running_loop()
            for *_, (host, *_) in await loop.getaddrinfo(
                url.raw_host, url.port, type=socket.SOCK_STREAM
            ):
                guard(ip_address(host))
