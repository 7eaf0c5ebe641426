"""Connections to servers: pooling, egress proxies and the address guard."""

import asyncio
import contextlib
import socket
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import aiohttp
from yarl import URL

from pillion_core import __version__
from pillion_core.mcp.redaction import Redactor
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


class Attempt:
    """Owns the moment at which the running task's request gets its connection and leaves."""

    __slots__ = ("before_send", "is_sent")

    def __init__(self, before_send: Callable[[], None] | None) -> None:
        self.before_send = before_send
        self.is_sent = False
        _attempt.set(self)


_attempt: ContextVar[Attempt] = ContextVar("attempt")


class _Connector(aiohttp.BaseConnector):
    """Tells the running `Attempt` when connecting ends, which aiohttp's errors do not show."""

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        attempt = _attempt.get()
        try:
            if attempt.before_send:
                attempt.before_send()
        except BaseException:
            connection.release()
            raise
        attempt.is_sent = True
        return connection


class _TcpConnector(_Connector, aiohttp.TCPConnector):
    """Connects to a host and port."""


class _UnixConnector(_Connector, aiohttp.UnixConnector):
    """Connects to a Unix socket."""


class Network:
    """The connection pools of one process or probe. Use it with `async with`."""

    def __init__(self, guard: Guard | None = None) -> None:
        self.budget = Budget()
        # What the guard last said. The connector reports it only as a failure to connect.
        self.refusal: AddressRefused | None = None
        # By host and port, for the credentials that all of a pod's callers share.
        self.redactors: defaultdict[tuple[str | None, int | None], Redactor] = defaultdict(Redactor)
        self._guard = guard
        self._pools: dict[object, aiohttp.ClientSession] = {}

    async def __aenter__(self) -> "Network":
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            await pool.close()

    async def pool(self, url: URL, proxy: str | None, path: str | None) -> aiohttp.ClientSession:
        """A pool that reaches `url` at the socket `path`, or at addresses that the guard allows."""
        if proxy and self._guard:
            await self._check_name(url, self._guard)
        is_guarded = self._guard is not None and not proxy
        key = (url.scheme, is_guarded, path)
        if key not in self._pools:
            idle = _IDLE_SECONDS[url.scheme]
            factory = self._guarded_socket if is_guarded else None
            self._pools[key] = aiohttp.ClientSession(
                connector=_UnixConnector(path, limit=0, keepalive_timeout=idle)
                if path
                else _TcpConnector(limit=0, keepalive_timeout=idle, socket_factory=factory),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"pillion/{__version__}"},
                read_bufsize=FREE_BYTES,
                max_field_size=32 << 10,
            )
        return self._pools[key]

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
