"""The pod's servers under the current config, and the clients that listen to them."""

import asyncio
import contextlib
from collections.abc import Iterable

from pillion_core import config, log
from pillion_core.client.http.network import Network
from pillion_core.mcp import names, protocol, wire
from pillion_core.mcp.wire import RpcError
from pillion_core.text import visible
from pillion_runtime.proxy import overrides, selection
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.client import Client, Inbound
from pillion_runtime.proxy.limits import Limiter
from pillion_runtime.proxy.overrides import OverrideRefused
from pillion_runtime.proxy.selection import Grant, Plan
from pillion_runtime.proxy.service import Service
from pillion_runtime.proxy.settings import Settings

CONFIG_WAIT_SECONDS = 2.0


class Hub:
    def __init__(self, settings: Settings, network: Network) -> None:
        self.settings = settings
        self.network = network
        # None while there is no config that may be served.
        self.plan: Plan | None = None
        self.why_no_plan = "no config has arrived yet; is the controller running?"
        # The servers that are not withheld, in order of name.
        self.services: dict[str, Service] = {}
        self.listeners: set[Client] = set()
        # The server whose result last linked to each URI.
        self.linked_resources: dict[str, str] = {}
        self._by_prefix: dict[str, list[str]] = {}
        self._limiters: dict[str, Limiter] = {}
        self._planned = asyncio.Event()
        if not settings.selection.needs_config:
            self.apply(config.Config(config.VERSION))

    def apply(self, loaded: config.Config) -> None:
        self.plan = selection.plan(loaded, self.settings.selection)
        self._planned.set()
        for problem in self.plan.problems:
            log.warning("tools withheld", reason=problem)
        for name, grant in self.plan.grants.items():
            if grant.server.withheld:
                log.warning("server withheld", server=name, reason=grant.server.withheld)
        self._serve(self.plan.grants)

    def serve_nothing(self) -> None:
        if self.settings.selection.needs_config:
            self.plan = None
            self._planned.clear()
            self._serve({})

    async def await_plan(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CONFIG_WAIT_SECONDS):
                await self._planned.wait()

    async def admit(self, inbound: Inbound) -> None:
        """Refuses a request that comes before the config, or whose overrides it does not allow."""
        if self.plan is None:
            await self.await_plan()
        if self.plan is None:
            raise RpcError(wire.INTERNAL_ERROR, f"The proxy has no servers: {self.why_no_plan}")
        for name, given in inbound.overrides.items():
            if name not in self.plan.grants:
                raise OverrideRefused(f"this pod has no server named {visible(name, limit=80)}")
            if name in self.services:
                overrides.check_allowed(self.services[name].grant.server, given)

    def has_route(self, name: str) -> bool:
        return self.plan is None or name in self.plan.grants

    def in_scope(self, client: Client) -> list[Service]:
        if client.route is None:
            return list(self.services.values())
        return [self.services[client.route]] if client.route in self.services else []

    def owners(self, client: Client, name: str) -> list[str]:
        """The servers that a tool's or a prompt's name may belong to, withheld ones included."""
        if client.route is not None:
            return [client.route]
        found: list[str] = []
        end = name.find(names.SEPARATOR, 0, names.LONGEST_LIMIT)
        while end >= 0:
            found += self._by_prefix.get(name[: end + len(names.SEPARATOR)], ())
            end = name.find(names.SEPARATOR, end + 1, names.LONGEST_LIMIT)
        return found

    def release(self, client: Client) -> None:
        """Ends what the servers hold for a client that has gone."""
        client.has_ended = True
        self.listeners.discard(client)
        for backend in self.backends(client):
            backend.release(client)

    def backends(self, client: Client) -> Iterable[Backend]:
        return (backend for service in self.in_scope(client) for backend in service.backends)

    def close(self) -> None:
        self._serve({})

    def _serve(self, grants: dict[str, Grant]) -> None:
        limit = self.settings.max_name_length
        before, self.services, self._by_prefix = self.services, {}, {}
        # A server that is withheld for a while keeps its counts.
        self._limiters = {name: self._limiters.get(name) or Limiter() for name in grants}
        changed = set()
        for name, grant in grants.items():
            for prefix in {name + names.SEPARATOR, names.prefix(name, limit)}:
                self._by_prefix.setdefault(prefix, []).append(name)
            if grant.server.withheld:
                continue
            service = before.get(name)
            if service is None or service.grant.server.source != grant.server.source:
                service = Service(grant, self._limiters[name], self.network, limit, self._announce)
                changed.add(name)
            elif (service := before.pop(name)).grant != grant:
                if _offer(service.grant) != _offer(grant):
                    changed.add(name)
                service.reconfigure(grant)
            self.services[name] = service
        for service in before.values():
            service.close()
        changed.update(before)
        for client in self.listeners:
            if changed and (client.route is None or client.route in changed):
                for notice in protocol.LIST_CHANGED:
                    client.notify(notice, {})

    def _announce(self, backend: Backend, capability: str, only: Client | None) -> None:
        name = backend.grant.server.name
        if backend.grant.is_restricted and capability != "tools":
            return
        # The shared backend is the only one that is watched, so its news is every run's.
        is_shared = only is None and not backend.overrides
        for other in (
            self.services[name].backends[1:] if is_shared and name in self.services else ()
        ):
            other.doubt(capability)
        for client in [only] if only else self.listeners:
            same_run = is_shared or client.overrides.get(name) == backend.overrides
            if only or (client.route in (None, name) and same_run):
                client.notify(f"notifications/{capability}/list_changed", {})


def _offer(grant: Grant) -> object:
    """What decides the lists, apart from the server's own answers."""
    return grant.server.url, grant.server.tools, grant.server.overrides.require, grant.tools
