"""The connections of one process, and which of them go through an egress proxy."""

import asyncio
import contextlib
import os
from collections import defaultdict
from ipaddress import ip_address, ip_network
from weakref import WeakValueDictionary

from yarl import URL

from pillion_core.client.http.dialing import Dialer, Guard, Route
from pillion_core.client.http.lingering import Lingering
from pillion_core.client.http.pool import Pool
from pillion_core.mcp.redaction import Redactor
from pillion_core.memory import Budget


def proxy_for(url: str) -> str | None:
    """The egress proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for `url`."""
    target = URL(url)
    # A name may be in any letter case. Lower case sorts last, and so it wins, as is the custom.
    variables = {name.lower(): value for name, value in sorted(os.environ.items())}
    proxy = variables.get(f"{target.scheme}_proxy", "").strip()
    host = (target.host or "").rstrip(".")
    if not proxy or host.endswith((".svc", ".cluster.local")):
        return None
    # No proxy can reach the pod's own loopback, where servers speak plain HTTP.
    local = ["localhost", "127.0.0.0/8", "::1"] if target.scheme == "http" else []
    rules = [*variables.get("no_proxy", "").lower().replace(",", " ").split(), *local]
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
        self.lingering = Lingering()
        # By host and port, for the credentials that all of a pod's callers share.
        self.redactors: defaultdict[tuple[str | None, int | None], Redactor] = defaultdict(Redactor)
        self._guard = guard
        # A pool lives as long as a client or an open socket refers to it.
        self._pools: WeakValueDictionary[Route, Pool] = WeakValueDictionary()

    async def __aenter__(self) -> "Network":
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in [*self._pools.values()]:
            pool.close()
        # A transport closes its socket on the loop's next turn.
        await asyncio.sleep(0)

    def pool(self, route: Route) -> Pool:
        if (pool := self._pools.get(route)) is None:
            pool = self._pools[route] = Pool(Dialer(route, self._guard))
        return pool
