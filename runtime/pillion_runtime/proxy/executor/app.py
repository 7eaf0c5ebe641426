"""An executor's loopback port: sends each request to its run, to its Agent, or to the pod's own."""

import re
from collections.abc import Iterator

from pillion_core import conventions, executor_api, query_api
from pillion_core.config import Config
from pillion_core.text import visible
from pillion_runtime.proxy.endpoints.app import App, allow
from pillion_runtime.proxy.executor.queries import Queries
from pillion_runtime.proxy.executor.tenant import Tenant
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

_AGENT = re.compile(r"(/agents/([^/]+))(/.*)?", re.DOTALL)
_RUN_HEADER = conventions.RUN_HEADER.lower().encode()


class ExecutorApp(App):
    """Owns the Agents that have been asked for, and the pod's Queries."""

    def __init__(self, registry: ServerRegistry, config_file: ConfigFile) -> None:
        super().__init__(registry, config_file)
        self._agents: dict[str, Tenant] = {}
        self._queries = Queries(registry, config_file)
        registry.followers += self._follow, self._queries.follow

    @property
    def session_count(self) -> int:
        return super().session_count + sum(each.app.session_count for each in self._tenants())

    def servers(self) -> list[Server]:
        return super().servers() + [s for each in self._tenants() for s in each.app.servers()]

    async def drain(self) -> None:
        await super().drain()
        await self._queries.hand_back()
        for tenant in self._agents.values():
            tenant.close()

    async def route(self, http: Http) -> None:
        path = http.path
        if path in (executor_api.TAKE_PATH, executor_api.SETTLE_PATH):
            allow(http.method, ("POST",))
            is_take = path == executor_api.TAKE_PATH
            await (self._queries.take if is_take else self._queries.settle)(http)
            return
        name = None
        if match := _AGENT.fullmatch(path):
            http.root_path, name, rest = match.groups()
            http.path = "/agent" if rest in (None, "/") else rest
        if (identifier := http.header(_RUN_HEADER)) is not None:
            await self._of_run(identifier, name).app.route(http)
        elif name is not None:
            await (await self._of_agent(name)).app.route(http)
        else:
            await super().route(http)

    def _of_run(self, identifier: str, name: str | None) -> Tenant:
        run = self._queries.runs.get(identifier)
        if run is None or run.ended.done():
            raise HttpError(410, f"The run in {conventions.RUN_HEADER} has ended, or never was")
        if name not in (None, run.tenant.registry.scope.selection.agent):
            raise HttpError(403, f"The run in {conventions.RUN_HEADER} is not that Agent's")
        return run.tenant

    async def _of_agent(self, name: str) -> Tenant:
        pod, shown = self._registry, visible(name, limit=80)
        listed = pod.scope.selection.agents
        if name not in listed and query_api.EVERY not in listed:
            annotation = conventions.AGENTS_ANNOTATION
            raise HttpError(404, f"This pod's annotation {annotation} does not name {shown}")
        if pod.config is None:
            await pod.await_plan()
        if pod.config is None:
            raise HttpError(503, f"The sidecar has no Agents: {pod.why_no_plan}")
        if name not in self._agents:
            if not _has(pod.config, name):
                raise HttpError(404, f"This namespace has no Agent named {shown}")
            self._agents[name] = Tenant(pod, self._config_file, name)
            self._agents[name].registry.apply(pod.config)
        return self._agents[name]

    def _follow(self, config: Config | None) -> None:
        for name, tenant in [*self._agents.items()]:
            if config and _has(config, name):
                tenant.registry.apply(config)
            else:
                self._agents.pop(name).close()

    def _tenants(self) -> Iterator[Tenant]:
        yield from self._agents.values()
        yield from (run.tenant for run in self._queries.runs.values())


def _has(config: Config, name: str) -> bool:
    return any(agent.name == name for agent in config.agents)
